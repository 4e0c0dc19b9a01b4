"""Finds the kinds of light in which a camera's frames were taken, such as day, dusk and night."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_MAX_LIGHTS = 4
# Two groups of frames are different lights if their centres lie this far apart. That is about as far as
# twice the brightness, or as half of the edges changed.
_MIN_SEPARATION = 0.8
# A light comes again and again. Frames from fewer than this share of the periods are a passing event.
_MIN_PERIOD_SHARE = 0.4
_POWER_ITERATIONS = 8


class _Division(NamedTuple):
    """The `indices` that leave a group, and by how much that lowers its sum of squares."""

    gain: float
    indices: np.ndarray


def find_lights(points: np.ndarray, period: np.ndarray, min_frames: int) -> np.ndarray:
    """Return the light of each of n frames, numbered from 0.

    The frames are divided in two for as long as that gives lights that are distinct and recur.

    Parameters
    ----------
    points : ndarray of shape (n, d)
        What the frames look like.
    period : ndarray of shape (n,)
        The day or lot of each frame.
    min_frames : int
        The fewest frames that a light may have.
    """
    light = np.zeros(len(points), int)
    min_periods = _MIN_PERIOD_SHARE * len(np.unique(period))
    divisions = {0: _divide(points, np.arange(len(points)), period, min_frames, min_periods)}
    for new in range(1, _MAX_LIGHTS):
        old = max(divisions, key=lambda each: divisions[each].gain)
        if not divisions[old].gain:
            break
        light[divisions[old].indices] = new
        for each in old, new:
            members = np.flatnonzero(light == each)
            divisions[each] = _divide(points, members, period, min_frames, min_periods)
    return light


def _divide(
    points: np.ndarray, members: np.ndarray, period: np.ndarray, min_frames: int, min_periods: float
) -> _Division:
    """Find the best cut across the direction in which frames differ most. Without one, the gain is 0."""
    n = len(members)
    no_division = _Division(0.0, members[:0])
    if n < 2 * min_frames:
        return no_division
    position = _along_first_component(points[members])
    order = np.argsort(position)
    members = members[order]

    # A cut is tried after each frame. The positions add up to 0, so the sum above it is minus that below.
    n_below = np.arange(1, n)
    sums_below = np.cumsum(position[order])[:-1]
    separation = -sums_below / n_below - sums_below / (n - n_below)
    gain = np.square(separation) * n_below * (n - n_below) / n

    gain[np.minimum(n_below, n - n_below) < min_frames] = 0
    gain[separation < _MIN_SEPARATION] = 0
    best = int(gain.argmax())
    sides = np.split(members, [best + 1])
    recurs = all(len(np.unique(period[side])) >= min_periods for side in sides)
    if not recurs:
        return no_division
    return _Division(float(gain[best]), sides[1])


def _along_first_component(points: np.ndarray) -> np.ndarray:
    """Project points of shape (n, d) on their first principal component, found by power iteration."""
    centred = points - points.mean(0)
    direction = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(_POWER_ITERATIONS):
        direction = centred @ direction @ centred
        direction /= np.linalg.norm(direction) + 1e-12
    return centred @ direction
