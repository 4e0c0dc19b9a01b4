"""When a change began. Each function returns the index of the first changed frame among those around it."""

from __future__ import annotations

import numpy as np

from ..reference.reference import Reference
from ..signals.families import LAYOUT
from ..signals.table import Signals
from .recent import Learnt, tamper_check_of, traits
from .tampering import TamperCheck
from .window import Finding, Window


def of_finding(window: Window, finding: Finding, around: Signals) -> int:
    """Date what was found in a window. `around` are frames that end with the window's."""
    if finding.comparison is not None:
        evidence = _along_change(finding.comparison.reference, around, window.frames)
    else:
        evidence = 1 - _soundness(window.states[-1].tamper_check, around)
    return first_changed(evidence, len(window.frames))


def of_repair(window: Window, index: int, around: Signals) -> int:
    """Date the repair of the incident at this index."""
    latest = window.states[-1].references
    earlier = window.references_of(index)
    if latest is not None:
        evidence = _along_change(latest.first, around, window.frames)
    elif earlier is not None:  # Then the faulty frames are known only as those that came first.
        faulty = _along_change(earlier.first, around, around.take(slice(len(around) // 4 + 1)))
        evidence = faulty.max() - faulty
    else:
        evidence = _soundness(window.states[index].tamper_check, around)
    return first_changed(evidence, len(window.frames))


def of_abrupt_change(frames: Signals, n_changed: int, learnt: Learnt) -> int:
    """Date a gross change that most of the last `n_changed` frames show, against the earlier ones alone."""
    check = tamper_check_of(frames.take(slice(-n_changed)), learnt)
    if check and check.look(frames.take(slice(-n_changed, None))).is_missing.any():
        return first_changed(1 - _soundness(check, frames), n_changed)
    layouts = LAYOUT.of(frames)
    before = np.median(layouts[:-n_changed], 0)
    direction = np.median(layouts[-n_changed:], 0) - before
    return first_changed((layouts - before) @ direction, n_changed)


def first_changed(evidence: np.ndarray, n_changed: int) -> int:
    """Return the index at which the `evidence` of consecutive frames steps up from about 0 for good.

    The last `n_changed` frames show the change, though perhaps not each of them. The step is where a CUSUM
    from the end, against half of their mean, has its peak (Page 1954).
    """
    threshold = evidence[-n_changed:].mean() / 2
    from_the_end = np.cumsum((evidence - threshold)[::-1])
    return len(evidence) - 1 - int(from_the_end.argmax())


def _along_change(reference: Reference, frames: Signals, changed: Signals) -> np.ndarray:
    """Return how far each of some raw `frames` lies on the way from a reference to the `changed` ones."""
    usual = traits(reference, reference.rows).mean(0)
    direction = traits(reference, reference.scale(changed)).mean(0) - usual
    return (traits(reference, reference.scale(frames)) - usual) @ direction


def _soundness(check: TamperCheck | None, frames: Signals) -> np.ndarray:
    """Return 1 for each frame that shows a check's view, 0 where it is missing, and between for the rest."""
    if check is None:
        return np.ones(len(frames))
    sighting = check.look(frames)
    soundness = np.where(sighting.is_missing, 0, np.where(sighting.is_sound, 1, 0.6))
    return np.minimum(soundness, 1 - sighting.covered)
