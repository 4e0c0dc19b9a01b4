"""The two views of a large image: shrunk to a working size, and crops at native resolution.

A saved detector knows the images that it was fitted on by digests of these views. So neither
`resize` nor `mosaic` may ever change by a single bit.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from PIL import Image

WORKING_SIDE = 128  # The longest side, in pixels, that the built-in network and pixel signals see.
CROP = 32  # The side of a native crop, in pixels.
_JPEG_BLOCK = 16  # In pixels. Crops start on this grid, so that JPEG's blocks lie alike in each.


def working_size(height: int, width: int, side: int = WORKING_SIDE) -> tuple[int, int]:
    """Shrink a height and width in proportion, until neither is over `side`."""
    factor = min(1.0, side / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))


def resize(x: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a batch so that each new pixel is the mean of the area that it covers.

    Parameters
    ----------
    x : ndarray of shape (n_images, old_height, old_width, channels)
    height, width : int

    Returns
    -------
    ndarray of shape (n_images, height, width, channels)
        It is float32, unless `x` has that size already and is returned itself.
    """
    if x.shape[1:3] == (height, width):
        return x
    if x.strides[3] < 0:
        # These are OpenCV's frames, seen as RGB. Copying them would take longer than resizing them.
        return np.ascontiguousarray(resize(x[..., ::-1], height, width)[..., ::-1])
    n_images, old_height, old_width, channels = x.shape
    lines = np.ascontiguousarray(x).reshape(n_images, old_height, -1)
    lines.flags.writeable = False  # One compiled kernel then serves every array of this dtype.
    rows, row_weights = _overlaps(old_height, height, 1)
    columns, column_weights = _overlaps(old_width, width, channels)
    resized = _average(lines, rows, row_weights, columns, column_weights)
    return resized.reshape(n_images, height, width, channels)


def stretch(
    image: np.ndarray,
    size: Sequence[int],
    resample: Any = Image.Resampling.BILINEAR,
    box: Any = None,
) -> np.ndarray:
    """Resize one image with Pillow, as a model's own pipeline does.

    Parameters
    ----------
    image : ndarray of shape (old_height, old_width, channels)
    size : (height, width)
    resample : PIL.Image.Resampling
    box : (left, top, right, bottom), optional
        The part of the image to resize, in pixels.

    Returns
    -------
    ndarray of shape (height, width, channels)
        Bytes are rounded to bytes. Any other dtype is resized as float32.
    """
    if image.shape[:2] == tuple(size) and box is None:
        return image
    dtype = np.uint8 if image.dtype == np.uint8 else np.float32
    resized = []
    for channel in image.transpose(2, 0, 1):
        plane = Image.fromarray(np.ascontiguousarray(channel, dtype))
        resized.append(np.asarray(plane.resize((size[1], size[0]), resample, box)))
    return np.dstack(resized)


def mosaic(x: np.ndarray) -> np.ndarray:
    """Cut a grid of three by three crops from each image, and set them side by side.

    Parameters
    ----------
    x : ndarray of shape (n_images, height, width, channels)
        An image that is narrower than a crop is repeated to fill it.

    Returns
    -------
    float32 ndarray of shape (n_images, 3 * CROP, 3 * CROP, channels)
    """
    for axis in (1, 2):
        if x.shape[axis] < CROP:
            x = x.take(range(CROP), axis, mode="wrap")
    strips = []
    for top in _crop_starts(x.shape[1]):
        crops = [x[:, top : top + CROP, left : left + CROP] for left in _crop_starts(x.shape[2])]
        strips.append(np.concatenate(crops, 2))
    return np.ascontiguousarray(np.concatenate(strips, 1), np.float32)


def _crop_starts(side: int) -> list[int]:
    """Place crops at a quarter, a half and three quarters of a side."""
    starts = [(side - CROP) * quarters // 4 for quarters in (1, 2, 3)]
    return [start - start % _JPEG_BLOCK for start in starts]


@lru_cache(maxsize=64)
def _overlaps(old: int, new: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the old pixels that each new pixel covers, along an axis with interleaved channels.

    Returns
    -------
    indices : uint32 ndarray of shape (max_covered, new * channels)
        The old values under each new value.
    weights : float32 ndarray of the same shape
        The share of the new pixel that each one fills. It is 0 where fewer are covered.
    """
    # On an axis of length old * new, the edges of all pixels are whole numbers.
    edges = np.arange(new + 1) * old
    starts, ends = edges[:-1], edges[1:]
    first = starts // new
    stop = (ends + new - 1) // new
    covered = first + np.arange((stop - first).max())[:, None]
    overlap = np.minimum((covered + 1) * new, ends) - np.maximum(covered * new, starts)
    indices = np.minimum(covered, stop - 1)[..., None] * channels + np.arange(channels)
    weights = (overlap.clip(0) / old).astype(np.float32).repeat(channels, 1)
    return indices.reshape(len(covered), -1).astype(np.uint32), weights


@njit(cache=True, nogil=True)
def _average(
    x: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    columns: np.ndarray,
    column_weights: np.ndarray,
) -> np.ndarray:
    """Average `x`, of shape (n_images, height, width * channels), over rows and then over columns.

    The other arguments come from `_overlaps`. The order of the sums decides the last bits of the
    result, and so must stay as it is.
    """
    out = np.zeros((len(x), rows.shape[1], columns.shape[1]), np.float32)
    line = np.empty(x.shape[2], np.float32)
    n_in_threes = len(rows) // 3 * 3
    for image in range(len(x)):
        for row in range(rows.shape[1]):
            line[:] = 0
            for k in range(0, n_in_threes, 3):  # Three rows at once keep up with the memory.
                a = x[image, rows[k, row]]
                b = x[image, rows[k + 1, row]]
                c = x[image, rows[k + 2, row]]
                u, v, w = row_weights[k, row], row_weights[k + 1, row], row_weights[k + 2, row]
                for i in range(len(line)):
                    line[i] = (
                        line[i] + u * np.float32(a[i]) + v * np.float32(b[i]) + w * np.float32(c[i])
                    )
            for k in range(n_in_threes, len(rows)):
                a, u = x[image, rows[k, row]], row_weights[k, row]
                for i in range(len(line)):
                    line[i] += u * np.float32(a[i])
            total = out[image, row]
            for k in range(len(columns)):
                indices, weights = columns[k], column_weights[k]
                for i in range(len(total)):
                    total[i] += weights[i] * line[indices[i]]
    return out
