"""Finds the days and frames that are plainly odd among those that a feed is to be learnt from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..calibration.periods import MIN_PERIODS
from ..diagnosis.facts import is_moved, measure_facts
from ..images.times import DAY
from ..signals.families import REGISTRATION
from ..signals.family import Shape
from ..table import Table
from ..view import model
from .tampering import TamperCheck, has_faded

_MAX_ODD_SHARE = 0.4  # With more odd days than this, it cannot be told which are the healthy ones.
_FAR_MOVE = 0.05  # Of the frame's longer side. A single frame that has moved so far is corrupt.


class Oddities(NamedTuple):
    """The days and frames, among n frames, that are not to be learnt.

    Attributes
    ----------
    is_odd : bool ndarray of shape (n,)
        Whether each frame lies on an odd day, or is odd itself.
    days : dict
        From the start of each odd day, in seconds since 1970, to the kind of fault that it shows.
    frames : ndarray
        The indices of the odd frames on the other days.
    """

    is_odd: np.ndarray
    days: dict[float, str]
    frames: np.ndarray


def find_oddities(frames: Table, shape: Shape) -> Oddities:
    """Compare each day and each frame with what most of the others show. Without a fixed view, none is odd.

    `frames` are raw signals in order, with their times, and `shape` is their working shape.
    """
    day = frames["time"] // DAY
    check = TamperCheck(frames, shape, day)
    if not check.is_fixed:
        return Oddities(np.zeros(len(frames), bool), {}, np.zeros(0, int))

    odd_days = _odd_days(check, check.compared, day, shape)
    if odd_days:  # Without these days the usual range is narrower, so a second pass may find more.
        is_kept = ~np.isin(day, list(odd_days))
        check = TamperCheck(frames.take(is_kept), shape, day[is_kept])
    compared = check.run(frames).compared
    if odd_days:
        odd_days = _odd_days(check, compared, day, shape) or odd_days

    is_on_odd_day = np.isin(day, list(odd_days))
    is_corrupt = _is_corrupt(compared, check.template, shape) & ~is_on_odd_day
    starts = {each * DAY: kind for each, kind in odd_days.items()}
    return Oddities(is_on_odd_day | is_corrupt, starts, np.flatnonzero(is_corrupt))


def _odd_days(
    check: TamperCheck, compared: Table, day: np.ndarray, shape: Shape
) -> dict[float, str]:
    """Return the kind of fault that each odd day shows, or nothing if too many days seem odd.

    `compared` holds the frames as `check` has compared them, and `day` the number of each frame's day.
    """
    days = np.unique(day).tolist()
    if len(days) < MIN_PERIODS:
        return {}
    odd = {}
    for each in days:
        facts = measure_facts(compared.take(day == each), check.template, shape)
        if facts.kinds:
            odd[each] = facts.kinds[0]
    return odd if len(odd) <= _MAX_ODD_SHARE * len(days) else {}


def _is_corrupt(compared: Table, template: np.ndarray, shape: Shape) -> np.ndarray:
    """Return whether each frame has lost the view, because it has jumped far or shows something else."""
    distance = np.hypot(*REGISTRATION.of(compared)[:, 2:].T)
    has_jumped = is_moved(compared, template, shape) & (distance >= _FAR_MOVE * max(shape[:2]))
    is_lost = compared[model.IS_LOST] & compared[model.SHOWS_VIEW]
    # Fog and dusk hide the view too, and must be learnt.
    shows_other_things = ~has_faded(compared) & compared[model.REPLACED_CELLS].any((1, 2))
    return is_lost & (has_jumped | shows_other_things)
