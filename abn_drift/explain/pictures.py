"""Draws attention maps and outlines over pictures. A picture is RGB bytes, of shape (height, width, 3)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

_MAX_PIXELATED_SIDE = 32  # Images up to this size keep their pixels, which smoothing would blur.
# The colours run between these quantiles of all the maps, so that the highs show and the rest is clear.
_COLOUR_QUANTILES = (0.3, 0.995)
_MIN_COLOUR_RANGE = 1e-6  # It keeps a flat map from dividing by zero.
_MAX_OPACITY = 0.5  # The picture stays visible under the highest attention.
# An outline is yellow with a black edge on each side, which shows on any ground and in grey print.
_YELLOW = np.array([255, 214, 0])
_OUTLINE_WIDTH = 5  # In pixels, with its edges.
_EDGE_WIDTH = 1
_RING_RADIUS = 0.13  # As a share of the picture's longer side. It leaves room round a patch.
_RING_WIDTH = 4  # In pixels, with its edges.


def enlarged(image: np.ndarray, side: int) -> np.ndarray:
    """Turn an image of shape (height, width, channels) within 0-1 into a picture with this longer side."""
    height, width, channels = image.shape
    rgb = image[..., :3] if channels >= 3 else image[..., :1].repeat(3, 2)
    longer_side = max(height, width)
    factor = side / longer_side
    size = max(round(width * factor), 1), max(round(height * factor), 1)
    is_tiny = longer_side <= _MAX_PIXELATED_SIDE
    resampling = Image.Resampling.NEAREST if is_tiny else Image.Resampling.BICUBIC
    picture = Image.fromarray(np.rint(255 * rgb).astype(np.uint8))
    return np.asarray(picture.resize(size, resampling))


def with_attention(
    pictures: Sequence[np.ndarray], maps: Sequence[np.ndarray], extent: np.ndarray
) -> list[np.ndarray]:
    """Return each picture in grey under its attention map. All the maps share one scale of colours.

    `extent` is the part of the frame that a map covers, in fractions: [[top, bottom], [left, right]].
    """
    from matplotlib import colormaps  # It is slow to import, and `watch` draws nothing.

    low, high = np.quantile(np.stack(maps), _COLOUR_QUANTILES)
    colour_range = max(high - low, _MIN_COLOUR_RANGE)
    overlays = []
    for picture, attention in zip(pictures, maps):
        heat = np.zeros(picture.shape[:2])
        (top, bottom), (left, right) = np.rint(extent * np.array(heat.shape)[:, None]).astype(int)
        covered = heat[top:bottom, left:right]
        covered[:] = ((_stretched(attention, covered.shape) - low) / colour_range).clip(0, 1)
        colour = 255 * colormaps["autumn"](heat)[..., :3]
        opacity = _MAX_OPACITY * heat[..., None]
        grey = picture.mean(2, keepdims=True)
        overlays.append(np.rint((1 - opacity) * grey + opacity * colour).astype(np.uint8))
    return overlays


def with_outline(picture: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return the picture with an outline round the largest connected part of a mask of the frame."""
    parts, _ = ndimage.label(region)
    largest = parts == np.bincount(parts[region]).argmax()
    inside = _stretched(largest, picture.shape) > 0.5
    # The padding makes the frame's edge a boundary too.
    depth = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    outlined = picture.copy()
    outlined[inside & (depth <= _OUTLINE_WIDTH)] = 0
    outlined[(depth > _EDGE_WIDTH) & (depth <= _OUTLINE_WIDTH - _EDGE_WIDTH)] = _YELLOW
    return outlined


def with_ring(picture: np.ndarray, place: tuple[float, float]) -> np.ndarray:
    """Return the picture with a ring round the place that lies so far down and right, in fractions."""
    y, x = np.multiply(place, picture.shape[:2])
    radius = _RING_RADIUS * max(picture.shape[:2])
    image = Image.fromarray(picture)
    for inset, colour in (0, (0, 0, 0)), (_EDGE_WIDTH, tuple(_YELLOW.tolist())):
        reach = radius - inset
        box = x - reach, y - reach, x + reach, y + reach
        ImageDraw.Draw(image).ellipse(box, outline=colour, width=_RING_WIDTH - 2 * inset)
    return np.asarray(image)


def _stretched(grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width = shape[:2]
    image = Image.fromarray(grid.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
