"""Judges a window against a feed's open incidents: which are repaired, and whether a fault has only grown.

Each incident led from one recent state to the next. Its *displacement* is the vector from the centre of the
first to that of the second, in the space of `recent.change_features`. Incidents are named here by their
index among the open ones.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..simulate.kinds import GEOMETRY, OBSTRUCTION, UNSURE, WRONG_VIEW
from . import onset
from .buffer import MIN_WINDOW
from .window import FAR_WORSE, Finding, Window, is_clearly_quiet

# Each incident adds a test to every check. So if more than so many are open, only the first and the latest
# are tested for a repair, and the others end with the first.
MAX_TESTED = 8
_KINDS_OF_VIEW = (GEOMETRY, WRONG_VIEW)
# Two faults of one of these kinds can be quite different, whereas a picture has only one blur or cast.
_KINDS_OF_MANY_FORMS = (*_KINDS_OF_VIEW, OBSTRUCTION, UNSURE)
_STEADY_PERIODS = 7  # A fault that has stayed the same for so many periods is no longer growing.
# A fault is repaired only if less than this share of its displacement is left.
_MAX_SHARE_LEFT = 0.4
# A step continues a displacement, or reverses it, if the cosine of their angle is beyond these limits.
# Reversing takes more, because noise undoes a part of what a blur does.
_MIN_COSINE_OF_GROWTH = 0.5
_MAX_COSINE_OF_REVERSAL = -0.8


def find_repaired(window: Window) -> list[int]:
    """Return the indices of the incidents whose cause has gone, in rising order."""
    n_open = len(window.incidents)
    checked = [index for index in range(n_open) if is_checked_for_repair(index, n_open)]
    for index in checked:
        if _is_as_before(window, index):
            return list(range(index, n_open))
    return [index for index in checked if _is_repaired_alone(window, index)]


def may_be_repair(window: Window, sudden: Finding, repaired: list[int]) -> bool:
    """Return whether the frames since a `sudden` change show a repair, or are too few to tell.

    A window that spans a repair mixes faulty and healthy frames, and so differs from both states. Judging
    only the later frames avoids a false incident. `repaired` is what `find_repaired` gives for them all.
    """
    if not window.incidents:
        return False
    first = onset.of_finding(window, sudden, window.frames)
    later = replace(window, frames=window.frames.take(slice(first, None)))
    if len(later.frames) < MIN_WINDOW:
        return True
    repaired = repaired or find_repaired(later)
    if sudden.diagnosis.kind not in _KINDS_OF_VIEW:
        return bool(repaired)
    # The repair of an earlier incident does not explain a change of the view.
    n_open = len(window.incidents)
    return n_open - 1 in repaired or has_earlier_view(later, n_open)


def is_checked_for_repair(index: int, n_open: int) -> bool:
    """Return whether each check looks for the repair of the incident at this index, among `n_open`."""
    return index == 0 or index > n_open - MAX_TESTED


def is_same_fault(window: Window, kind: str) -> bool:
    """Return whether a sudden change of this kind is only a standing fault that has grown or eased.

    A fault that gets far worse at once, or worse after a steady spell, has a new cause.
    """
    if window.references is None or window.is_tampered:
        return False
    was_steady = window.states[-1].n_periods >= _STEADY_PERIODS
    # The weather can swamp the displacement of a faint fault, so its kind counts too.
    is_named_again = kind in _kinds_of(window) and kind not in _KINDS_OF_MANY_FORMS
    if is_named_again and not was_steady:
        return True
    step = _last_step(window)
    for index in range(len(window.incidents)):
        displacement = _displacement(window, index)
        cosine = _cosine(step, displacement)
        if cosine < _MAX_COSINE_OF_REVERSAL:
            return True
        if cosine > _MIN_COSINE_OF_GROWTH and not was_steady:
            is_small = np.linalg.norm(step) < FAR_WORSE * np.linalg.norm(displacement)
            if is_small or window.states[index].has_followed_fault:
                return True
    return False


def has_earlier_view(window: Window, n_states: int) -> bool:
    """Return whether the window shows, in its place, the view of any of the first `n_states` states."""
    results = map(window.check_view, window.states[:n_states])
    return any(result is not None and result.is_in_place for result in results)


def _is_as_before(window: Window, index: int) -> bool:
    """Return whether the feed is again as it was before the incident at this index."""
    if index == 0 and window.is_accepted_view:
        return True
    view = window.check_view(window.states[index])
    if view is not None and not view.is_in_place:
        return False
    if window.references is None:  # While the feed is being learnt, only its view can tell.
        return view is not None
    if index == 0 and is_clearly_quiet(window.against_learnt):
        return True

    if not _has_moved_back(window, index):
        return False
    against_before = window.against_state(index)
    if is_clearly_quiet(against_before):
        return True
    # After a repair the scene or the season may be another. So it is enough that a fault no longer shows.
    if window.incidents[index].status != "fault":
        return False
    if against_before is None:
        faults = _faults_against_learnt(window)
        return not faults or faults[0] in _kinds_of(window)[:index]
    finding = window.finding(window.references_of(index), against_before)
    return finding is None or not finding.diagnosis.is_plain


def _is_repaired_alone(window: Window, index: int) -> bool:
    """Return whether the fault at this index has gone, though another remains.

    Where the camera points can be seen through most other faults, and those can be seen after a move. But
    one fault of the picture can hide another, so then the last step must reverse the fault's displacement.
    """
    incident, later = window.incidents[index], window.incidents[index + 1 :]
    if incident.kind in _KINDS_OF_VIEW:
        return has_earlier_view(window, index + 1) and _has_moved_back(window, index)
    if not later or window.references is None:
        return False
    if incident.kind in _faults_against_learnt(window):
        return False
    if all(each.kind == GEOMETRY for each in later):
        return incident.status == "fault" and _share_left(window, index) < _MAX_SHARE_LEFT
    step, displacement = _last_step(window), _displacement(window, index)
    is_reversal = _cosine(step, displacement) < _MAX_COSINE_OF_REVERSAL
    return is_reversal and 1 + _projection(step, displacement) < _MAX_SHARE_LEFT


def _has_moved_back(window: Window, index: int) -> bool:
    """Return whether the feed has left the state of the incident at this index, toward the one before."""
    before, faulty = window.states[index : index + 2]
    if window.incidents[index].kind in _KINDS_OF_VIEW and before.tamper_check is not None:
        faulty_view = window.check_view(faulty)
        if faulty_view is not None:
            return not faulty_view.is_in_place
    if window.references is None:
        return True
    # A state that an earlier release stored has no frames, and one that has followed the fault lies in the
    # wrong place. Either way the displacement is unknown, and any change from the latest state must do.
    has_only_reference = faulty.inherited is not None and not faulty.frames
    if has_only_reference or before.has_followed_fault:
        return window.is_tampered or window.tested_against_recent is not None
    return _share_left(window, index) < _MAX_SHARE_LEFT


def _kinds_of(window: Window) -> list[str]:
    """Return the kind of each open incident."""
    return [incident.kind for incident in window.incidents]


def _faults_against_learnt(window: Window) -> list[str]:
    """Return the kinds of fault that fit the window's change from what was learnt, the likeliest first."""
    finding = window.change_from_learnt
    return finding.diagnosis.kinds if finding and finding.diagnosis.is_fault else []


def _displacement(window: Window, index: int) -> np.ndarray:
    return window.centre_of_state(index + 1) - window.centre_of_state(index)


def _share_left(window: Window, index: int) -> float:
    """Return the share of an incident's displacement that the window shows: 0 before it, and 1 with it."""
    offset = window.centre - window.centre_of_state(index)
    return _projection(offset, _displacement(window, index))


def _last_step(window: Window) -> np.ndarray:
    """Return the vector from the latest state to the window."""
    return window.centre - window.centre_of_state(len(window.incidents))


def _projection(vector: np.ndarray, direction: np.ndarray) -> float:
    """Return how far a vector goes along `direction`, in units of that direction's length."""
    return float(vector @ direction / (direction @ direction + 1e-9))


def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))
