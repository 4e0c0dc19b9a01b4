"""Judges a window against a feed's standing faults: which are mended, and whether one has only grown.

Each incident led from one recent state to the next. The line between those two, in the space of the
frames' `traits`, is its *way*.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..simulate.kinds import GEOMETRY, OBSTRUCTION, UNSURE, WRONG_VIEW
from . import onset
from .pace import MIN_WINDOW
from .window import FAR_WORSE, Finding, Window, is_clearly_quiet

# Each adds a test to every check. So of more incidents, only the first and the latest are tested, and the
# others end with the first.
MAX_TESTED = 8
_OF_VIEW = (GEOMETRY, WRONG_VIEW)
_OF_MANY_FORMS = (*_OF_VIEW, OBSTRUCTION, UNSURE)
_STEADY_PERIODS = 7  # After so many, a state is no longer a fault that is still growing.
_LEFT_OF_WAY = 0.4  # A fault is mended only if less than this share of its way is left.
# A change goes on along a way, or back along it, if the cosine of their angle is beyond these. Noise
# goes a part of the way back from a blur, so going back takes more.
_ALONG, _BACK = 0.5, 0.8


def mended(window: Window) -> list[int]:
    """Return the indices of the incidents whose cause has gone, in rising order."""
    n_open = len(window.incidents)
    tested = [index for index in range(n_open) if is_tested(index, n_open)]
    for index in tested:
        if _is_back(window, index):
            return list(range(index, n_open))
    return [index for index in tested if _is_mended_alone(window, index)]


def may_be_repair(window: Window, sudden: Finding, found_mended: list[int]) -> bool:
    """Return whether the frames since a sudden change show a repair, or are too few to tell.

    A window that holds the moment of a repair is like neither the faulty state nor the sound one.
    `found_mended` is what `mended` gives for the whole of it.
    """
    if not window.incidents:
        return False
    first = onset.of_finding(window, sudden, window.frames)
    since = replace(window, frames=window.frames.take(slice(first, None)))
    if len(since.frames) < MIN_WINDOW:
        return True
    gone = found_mended or mended(since)
    if sudden.diagnosis.kind not in _OF_VIEW:
        return bool(gone)
    n_open = len(window.incidents)  # An earlier fault that is mended does not explain another view.
    return n_open - 1 in gone or has_earlier_view(since, n_open)


def is_tested(index: int, n_open: int) -> bool:
    """Return whether the incident at this index is among those that each check looks for the repair of."""
    return index == 0 or index > n_open - MAX_TESTED


def is_same_fault(window: Window, kind: str) -> bool:
    """Return whether a sudden change of this kind is only a standing fault that has grown or eased.

    One that gets far worse at once, or worse after a steady spell, has a new cause.
    """
    if window.references is None or window.is_tampered:
        return False
    step = _last_step(window)
    was_steady = window.states[-1].n_periods >= _STEADY_PERIODS
    # The weather can swamp the way of a faint fault. But a picture has only one blur, or one cast.
    is_named_again = kind in [each.kind for each in window.incidents] and kind not in _OF_MANY_FORMS
    if is_named_again and not was_steady:
        return True
    for index in range(len(window.incidents)):
        way = _way(window, index)
        is_small = np.linalg.norm(step) < FAR_WORSE * np.linalg.norm(way)
        is_growth = not was_steady and (is_small or window.states[index].is_tainted)
        if _cosine(step, way) < -_BACK or (_cosine(step, way) > _ALONG and is_growth):
            return True
    return False


def has_earlier_view(window: Window, n_states: int) -> bool:
    """Return whether the view is in its place in any of the first so many states."""
    sightings = map(window.look, window.states[:n_states])
    return any(sighting is not None and sighting.is_in_place for sighting in sightings)


def _is_back(window: Window, index: int) -> bool:
    """Return whether the feed is again as it was before the incident at this index."""
    if index == 0 and window.is_accepted_view:
        return True
    sighting = window.look(window.states[index])
    if sighting is not None and not sighting.is_in_place:
        return False
    if window.references is None:
        return sighting is not None
    if index == 0 and is_clearly_quiet(window.against_learnt):
        return True

    if not _has_left(window, index):
        return False
    earlier = window.against_state(index)
    if is_clearly_quiet(earlier):
        return True
    # After a repair the scene or the season may be another, and then only the fault is gone.
    if window.incidents[index].status != "fault":
        return False
    if earlier is None:
        faults = _faults_against_learnt(window)
        return not faults or faults[0] in [each.kind for each in window.incidents[:index]]
    finding = window.finding(window.references_of(index), earlier)
    return finding is None or not finding.diagnosis.is_plain


def _is_mended_alone(window: Window, index: int) -> bool:
    """Return whether one fault has gone, though another remains.

    Where the camera points can be seen through most other faults, and they can be seen after a move. But
    one fault of the picture can hide another, so there it takes a step straight back.
    """
    incident, later = window.incidents[index], window.incidents[index + 1 :]
    if incident.kind in _OF_VIEW:
        return has_earlier_view(window, index + 1) and _has_left(window, index)
    if not later or window.references is None or incident.kind in _faults_against_learnt(window):
        return False
    way = _way(window, index)
    if all(each.kind == GEOMETRY for each in later):
        return incident.status == "fault" and _progress(window, index) < _LEFT_OF_WAY
    step = _last_step(window)
    return _cosine(step, way) < -_BACK and 1 + _share_of(way, step) < _LEFT_OF_WAY


def _has_left(window: Window, index: int) -> bool:
    """Return whether the feed has left the state of the incident at this index, toward the one before."""
    before, faulty = window.states[index : index + 2]
    if window.incidents[index].kind in _OF_VIEW and before.tamper_check is not None:
        sighting = window.look(faulty)
        if sighting is not None:
            return not sighting.is_in_place
    if window.references is None:
        return True
    # A state from an earlier release has only a reference, and a tainted one shows no way back.
    if (faulty.inherited and not faulty.frames) or before.is_tainted:
        return window.is_tampered or window.tested_against_recent is not None
    return _progress(window, index) < _LEFT_OF_WAY


def _faults_against_learnt(window: Window) -> list[str]:
    finding = window.change_from_learnt
    return finding.diagnosis.kinds if finding and finding.diagnosis.is_fault else []


def _way(window: Window, index: int) -> np.ndarray:
    return window.position_of_state(index + 1) - window.position_of_state(index)


def _progress(window: Window, index: int) -> float:
    """Return where the frames lie on an incident's way: at 0 before it, and at 1 with it."""
    return _share_of(_way(window, index), window.position - window.position_of_state(index))


def _last_step(window: Window) -> np.ndarray:
    return window.position - window.position_of_state(len(window.incidents))


def _share_of(way: np.ndarray, step: np.ndarray) -> float:
    return float(step @ way / (way @ way + 1e-9))


def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))
