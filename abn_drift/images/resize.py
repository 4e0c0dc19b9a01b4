"""The two views of a large image: shrunk to a working size, and crops at native resolution."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from PIL import Image

WORKING_SIDE = 128
CROP = 32
_f = np.float32


def working_size(height: int, width: int, side: int = WORKING_SIDE) -> tuple[int, int]:
    """The size with the same proportions and no side over `side`."""
    factor = min(1.0, side / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))


def resize(x: np.ndarray, height: int, width: int) -> np.ndarray:
    """Stretch a channels-last batch, each new pixel the mean of the area that it covers."""
    if x.shape[1:3] == (height, width):
        return x
    if (
        x.strides[3] < 0
    ):  # OpenCV's frames as RGB. Copying those would take longer than all the rest.
        return np.ascontiguousarray(resize(x[..., ::-1], height, width)[..., ::-1])
    lines = np.ascontiguousarray(x).reshape(*x.shape[:2], -1)
    lines.flags.writeable = False  # One compiled kernel then serves every array of this type.
    out = _average(lines, *_spans(x.shape[1], height, 1), *_spans(x.shape[2], width, x.shape[3]))
    return out.reshape(len(x), height, width, x.shape[3])


def stretch(
    image: np.ndarray,
    size: Sequence[int],
    resample: Any = Image.Resampling.BILINEAR,
    box: Any = None,
) -> np.ndarray:
    """One channels-last image, or a `box` in it, as a model's pipeline resizes it. Only bytes are rounded."""
    if image.shape[:2] == tuple(size) and box is None:
        return image
    dtype = np.uint8 if image.dtype == np.uint8 else np.float32
    planes = (Image.fromarray(np.ascontiguousarray(p, dtype)) for p in image.transpose(2, 0, 1))
    return np.dstack([np.asarray(p.resize((size[1], size[0]), resample, box)) for p in planes])


@lru_cache(maxsize=64)
def _spans(old: int, new: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and the weights of the old values that each new one covers, as (most, new * channels)."""
    edges = np.arange(new + 1) * old
    first, stop = edges[:-1] // new, -(-edges[1:] // new)
    places = first + np.arange((stop - first).max())[:, None]
    overlap = np.minimum((places + 1) * new, edges[1:]) - np.maximum(places * new, edges[:-1])
    each = np.minimum(places, stop - 1)[..., None] * channels + np.arange(channels)
    weights = (overlap.clip(0) / old).astype(np.float32).repeat(channels, 1)
    return each.reshape(len(places), -1).astype(np.uint32), weights


@njit(cache=True, nogil=True)
def _average(
    x: np.ndarray, rows: np.ndarray, down: np.ndarray, columns: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """The order of its sums is fixed, since saved digests rest on every bit of them."""
    out = np.zeros((len(x), rows.shape[1], columns.shape[1]), np.float32)
    line, threes = np.empty(x.shape[2], np.float32), len(rows) // 3 * 3
    for k in range(len(x)):
        for i in range(rows.shape[1]):
            line[:] = 0
            for t in range(0, threes, 3):  # Three rows at once keep up with the memory.
                a, b, c = x[k, rows[t, i]], x[k, rows[t + 1, i]], x[k, rows[t + 2, i]]
                u, v, w = down[t, i], down[t + 1, i], down[t + 2, i]
                for p in range(len(line)):
                    line[p] = line[p] + u * _f(a[p]) + v * _f(b[p]) + w * _f(c[p])
            for t in range(threes, len(rows)):
                a, u = x[k, rows[t, i]], down[t, i]
                for p in range(len(line)):
                    line[p] += u * _f(a[p])
            total = out[k, i]
            for t in range(len(columns)):
                places, weights = columns[t], across[t]
                for q in range(len(total)):
                    total[q] += weights[q] * line[places[q]]
    return out


def mosaic(x: np.ndarray) -> np.ndarray:
    """Nine crops of each image, set in one 96x96 picture. They start on JPEG's block grid."""
    for axis in (1, 2):
        if x.shape[axis] < CROP:
            x = x.take(range(CROP), axis, mode="wrap")
    tops, lefts = ([(side - CROP) * k // 4 // 16 * 16 for k in (1, 2, 3)] for side in x.shape[1:3])
    strips = [np.concatenate([x[:, t : t + CROP, s : s + CROP] for s in lefts], 2) for t in tops]
    return np.ascontiguousarray(np.concatenate(strips, 1), np.float32)
