"""Finds, on a feed with many frames a minute, what has gone wrong from one minute to the next.

Dusk and fog come slowly, so a view that differs grossly from that of a moment ago needs no whole period.
"""

from __future__ import annotations

from dataclasses import replace

from ..diagnosis.facts import measure_facts
from ..signals.table import Signals
from ..simulate.kinds import OBSTRUCTION, UNSURE
from .pace import MIN_WINDOW
from .recent import Learnt, tamper_check_of
from .repairs import has_earlier_view
from .window import Finding, Window


def abrupt_fault(window: Window, lead_up: Signals, learnt: Learnt) -> Finding | None:
    """Return the fault that a short window shows, and that the frames just before it do not.

    A lamp, or a camera's night mode, switches as abruptly. So what the feed is known to do is no fault.
    """
    check = tamper_check_of(lead_up, learnt)
    if check is None:
        return None
    sighting = check.look(window.frames)
    if sighting.diagnosis is not None:
        if not _is_unheard_of(window):
            return None
        # At a glance, a strong blur looks like a cover. The reference knows far more frames.
        is_named_by_test = not window.incidents and not sighting.diagnosis.is_blank
        tested = _fault_of_whole_picture(window) if is_named_by_test else None
        return tested or Finding(sighting.diagnosis)

    has_jumped = bool(measure_facts(sighting.compared, None, learnt.shape).kinds)
    if not has_jumped or _fault_of_whole_picture(window) is None:
        return None
    finding = window.change_from_recent if window.incidents else window.change_from_learnt
    return finding if finding and finding.diagnosis.is_fault else None


def is_mended(window: Window, before_fault: Signals, lead_up: Signals, learnt: Learnt) -> bool:
    """Return whether a short window is like the frames from before an abrupt fault, and not like its own
    `lead_up`. A slow return may only be the daylight, which cancels the fault for a while.
    """
    return _is_like(window, before_fault, learnt) and not _is_like(window, lead_up, learnt)


def _is_like(window: Window, earlier: Signals, learnt: Learnt) -> bool:
    check = tamper_check_of(earlier, learnt)
    if check is None:
        return False
    # The time of day has moved on, so every frame is judged as if it were of that moment.
    frames = window.frames.with_columns({"time": window.frames["time"] * 0 + earlier["time"][-1]})
    sighting = check.look(frames)
    return sighting.is_in_place and not measure_facts(sighting.compared, None, learnt.shape).kinds


def _is_unheard_of(window: Window) -> bool:
    """Return whether the feed's recent state has never looked like this at this time of day."""
    if window.is_accepted_view or _is_back(window):
        return False
    known = window.sighting
    if known is None:
        return True
    return (
        bool((known.is_missing | (known.is_unknown & ~known.is_sound)).mean() > 0.5)
        or window.is_tampered
    )


def _is_back(window: Window) -> bool:
    """Return whether the view is one from before an open incident. Then the jump to it is a repair."""
    if not window.incidents or window.sighting is None:
        return False
    if has_earlier_view(window, len(window.incidents)):
        return True
    # Where the recent state from before is not at hand, what was learnt stands in for it.
    changed = replace(window, frames=window.frames.take(window.sighting.is_missing))
    if window.states[0].tamper_check is not None or len(changed.frames) < MIN_WINDOW:
        return False
    tested = changed.against_learnt
    return tested is not None and tested.verdict.status == "normal"


def _fault_of_whole_picture(window: Window) -> Finding | None:
    """Return the plain fault that the window shows against what was learnt, if it is of the whole picture.

    Anything that stands in the view for a minute can pass for an obstruction, or a fault with no name.
    """
    finding = window.change_from_learnt
    if finding is None or finding.diagnosis.kind in (OBSTRUCTION, UNSURE):
        return None
    return finding if finding.diagnosis.is_plain else None
