"""Finds, on a feed with many frames a minute, what has gone wrong from one minute to the next.

Dusk and fog come slowly, so a view that differs grossly from that of a moment ago can be called a fault
without waiting for a whole period. Each function takes a short `window` of the latest frames, and perhaps
its `lead_up`, the raw signals of the frames just before it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..diagnosis.facts import measure_facts
from ..signals.table import Signals
from ..simulate.kinds import OBSTRUCTION, UNSURE
from .buffer import MIN_WINDOW
from .recent import FeedBasis, tamper_check_of
from .repairs import has_earlier_view
from .tampering import TamperResult
from .window import Finding, Window


def find_fault(window: Window, lead_up: Signals) -> Finding | None:
    """Return the fault that the window shows and its lead-up does not, if there is one.

    A lamp, or a camera's night mode, switches as abruptly as a fault. So a change to something that the
    feed is known to show is no fault.
    """
    check = tamper_check_of(lead_up, window.basis)
    if check is None:
        return None
    result = check.run(window.frames)
    if result.diagnosis is not None:
        if not _is_new_to_feed(window):
            return None
        # To a tamper check, a strong blur looks like a cover. The reference knows far more frames.
        may_be_blur = not window.incidents and not result.diagnosis.is_blank
        tested = _fault_of_whole_picture(window) if may_be_blur else None
        return tested or Finding(result.diagnosis)

    if not _has_measured_fault(result, window.basis) or _fault_of_whole_picture(window) is None:
        return None
    finding = window.change_from_recent if window.incidents else window.change_from_learnt
    return finding if finding and finding.diagnosis.is_fault else None


def is_repaired(window: Window, lead_up: Signals) -> bool:
    """Return whether the latest incident began abruptly, and has now ended as abruptly.

    The window must be like the frames from before the fault, and unlike its own lead-up. A slow return
    does not count, because the daylight may only be cancelling the fault for a while.
    """
    before_fault = window.states[-1].lead_up
    if not window.incidents or not before_fault:
        return False
    return _is_like(window, before_fault) and not _is_like(window, lead_up)


def _is_like(window: Window, earlier: Signals) -> bool:
    """Return whether the window shows the view of some earlier frames, with no measured fault."""
    check = tamper_check_of(earlier, window.basis)
    if check is None:
        return False
    # The check judges only frames of a time of day that it knows, so all get the last earlier frame's time.
    times = np.full(len(window.frames), earlier["time"][-1])
    result = check.run(window.frames.with_columns({"time": times}))
    return result.is_in_place and not _has_measured_fault(result, window.basis)


def _has_measured_fault(result: TamperResult, basis: FeedBasis) -> bool:
    """Return whether the readings of the checked frames are far from those that the check was made of."""
    return bool(measure_facts(result.compared, None, basis.shape).kinds)


def _is_new_to_feed(window: Window) -> bool:
    """Return whether the feed's latest state has never looked like the window at this time of day."""
    if window.is_accepted_view or _shows_earlier_view(window):
        return False
    result = window.tampering
    if result is None or window.is_tampered:
        return True
    is_unexpected = result.is_missing | (result.is_at_new_time & ~result.is_sound)
    return bool(is_unexpected.mean() > 0.5)


def _shows_earlier_view(window: Window) -> bool:
    """Return whether the view is one from before an open incident. The jump to it is then a repair."""
    if not window.incidents or window.tampering is None:
        return False
    if has_earlier_view(window, len(window.incidents)):
        return True
    # If the normal state has no view to compare with, what was learnt stands in for it.
    changed = replace(window, frames=window.frames.take(window.tampering.is_missing))
    if window.states[0].tamper_check is not None or len(changed.frames) < MIN_WINDOW:
        return False
    tested = changed.against_learnt
    return tested is not None and tested.verdict.status == "normal"


def _fault_of_whole_picture(window: Window) -> Finding | None:
    """Return the plain fault that the window shows against what was learnt, if it is of the whole picture.

    Other faults are left out, because anything that stands in the view for a minute can pass for an
    obstruction, or for a fault with no name.
    """
    finding = window.change_from_learnt
    if finding is None or finding.diagnosis.kind in (OBSTRUCTION, UNSURE):
        return None
    return finding if finding.diagnosis.is_plain else None
