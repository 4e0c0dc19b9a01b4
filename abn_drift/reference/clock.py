"""Finds a clock that is burnt into a camera's frames, so that the turn of its date raises no alarm."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..images.resize import resize
from ..signals.families import LAYOUT, MARKS
from ..signals.family import Family, Shape
from ..table import Table

# Frames are averaged over this many stretches. A clock's digits stand for whole stretches, while a scene
# averages out.
_STRETCHES = 24
# A line of the top or bottom third holds a clock if it changes this many times more than any in between.
_TICKING = 2
_MIN_CHANGE = 1e-3  # This is added, so that rounding in a still picture is no clock.
# On such a line, a place stands still if it changes by under this share of the most that any does.
_STILL = 0.5


def still_columns_beside_clock(raw: Table, shape: Shape) -> dict[Family, np.ndarray]:
    """Return masks of the columns that lie on a clock's lines, and stand still as a date does.

    `raw` holds a feed's signals in order. The result is empty if there is no clock.
    """
    by_line = _change_over_time(raw, MARKS, shape)["cells"].max(1)
    third = len(by_line) // 3
    in_middle = by_line[third : len(by_line) - third].max()
    has_clock = by_line > _TICKING * in_middle + _MIN_CHANGE
    if not has_clock.any():
        return {}
    has_clock = ndimage.binary_dilation(has_clock)  # The tops and feet of the digits change less.

    masks = {}
    for family in LAYOUT, MARKS:
        parts = []
        for name, change in _change_over_time(raw, family, shape).items():
            is_still = change < _STILL * change.max(-1, keepdims=True)
            if name == "rows":  # Each takes in the whole clock, which ticks.
                is_still[:] = False
            elif name != "columns":  # Every column crosses the clock's lines, but a cell may not.
                lines = has_clock.astype(float)[None, :, None, None]
                is_still &= resize(lines, len(change), 1)[0, :, 0] > 0
            parts.append(is_still.ravel())
        masks[family] = np.concatenate(parts)
    return masks


def _change_over_time(raw: Table, family: Family, shape: Shape) -> dict[str, np.ndarray]:
    """Return the standard deviation of a family's means over stretches of frames, by its parts."""
    stretches = np.array_split(family.of(raw), min(len(raw), _STRETCHES))
    return family.named(np.std([rows.mean(0) for rows in stretches], axis=0), shape)
