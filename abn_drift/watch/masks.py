"""Painting over the areas of a frame that its feed ignores.

An area takes on the blurred colours around it. A plain patch would have edges that never move, and would
make a covered or turned camera look as if a part of its view were still in place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from ..images.files import common_form, name_of
from ..images.form import as_type
from ..images.held import DecodedFrame, LazyPicture
from ..store.history import Box
from .frames import Frame, pixels_of

_SAMPLES = 64  # The colours are sampled at about so many places along the frame's longer side.
# The widths of the blurs, in samples. A wider one counts only where the narrower ones find nothing.
_BLURS = (1.5, 6, 24)
_WEIGHT_OF_WIDER_BLUR = 0.01


def masked(frame: Frame, areas: Sequence[Box]) -> Frame:
    """Return a frame with these areas painted over, and its picture as it came as the `original`."""
    if frame.picture is None or not areas:
        return frame
    try:
        pixels = _painted(frame.picture, areas)
    except ValueError as error:
        return frame.as_unreadable(error)
    return frame._replace(
        picture=DecodedFrame(pixels, filename=name_of(frame.picture)), original=frame.picture
    )


def lazily_masked(picture: Any, areas: Sequence[Box]) -> Any:
    """Return a picture in which these areas are painted over whenever it is read."""
    if not areas:
        return picture
    return LazyPicture(
        name_of(picture), lambda: common_form([picture]).shape, lambda: _painted(picture, areas)
    )


def paint_over(pixels: np.ndarray, areas: Sequence[Box]) -> None:
    """Change an image of shape (height, width, channels) in place. Nothing of the areas' pixels is left."""
    height, width, _ = pixels.shape
    is_kept = np.ones((height, width), bool)
    windows = [_window(area, height, width) for area in areas]
    for window in windows:
        is_kept[window] = False
    step = max(max(height, width) // _SAMPLES, 1)
    colours = _spread(pixels[::step, ::step], is_kept[::step, ::step])
    for rows, columns in windows:
        patch = _interpolated(_interpolated(colours, columns, step, 1), rows, step, 0)
        pixels[rows, columns] = as_type(patch, pixels.dtype)


def _painted(picture: Any, areas: Sequence[Box]) -> np.ndarray:
    pixels = np.array(pixels_of(picture))
    paint_over(pixels, areas)
    return pixels


def _window(area: Box, height: int, width: int) -> tuple[slice, slice]:
    left, top, right, bottom = area
    return (
        slice(math.floor(top * height), math.ceil(bottom * height)),
        slice(math.floor(left * width), math.ceil(right * width)),
    )


def _spread(samples: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """Return at each place a weighted mean of the kept samples, in which the nearest count most."""
    weights = is_kept[..., None].astype(np.float32)
    weighted = np.concatenate([samples * weights, weights], axis=2, dtype=np.float32)
    total = np.zeros_like(weighted)
    for rank, blur in enumerate(_BLURS):
        total += _WEIGHT_OF_WIDER_BLUR**rank * ndimage.gaussian_filter(weighted, (blur, blur, 0))
    return total[..., :-1] / np.maximum(total[..., -1:], np.finfo(np.float32).tiny)


def _interpolated(samples: np.ndarray, part: slice, step: int, axis: int) -> np.ndarray:
    """Return the values at some pixels along an axis, given those of every `step`th pixel."""
    places = np.arange(part.start, part.stop, dtype=np.float32) / step
    before = samples.take(places.astype(int), axis, mode="clip")
    after = samples.take(places.astype(int) + 1, axis, mode="clip")
    shares = np.expand_dims(places % 1, (1 - axis, 2))
    return before + shares * (after - before)
