"""Estimates when a change began.

Each public function returns the index of the first changed frame. `around` always holds the raw signals of
consecutive frames that reach back to before the change, and end with those of the window.
"""

from __future__ import annotations

import numpy as np

from ..reference.reference import Reference
from ..signals.families import LAYOUT
from ..signals.table import Signals
from .recent import FeedBasis, centre_of, centre_of_reference, change_features, tamper_check_of
from .tampering import TamperCheck
from .window import Finding, Window

# The soundness of a frame that neither shows the view nor plainly lacks it. It is over a half, so that
# such a frame counts a little against a fault.
_UNCLEAR_SOUNDNESS = 0.6


def of_finding(window: Window, finding: Finding, around: Signals) -> int:
    """Return the index in `around` of the first frame that shows what was found in a window."""
    if finding.comparison is not None:
        evidence = _along_change(finding.comparison.reference, around, window.frames)
    else:
        evidence = 1 - _soundness(window.states[-1].tamper_check, around)
    return first_changed(evidence, len(window.frames))


def of_repair(window: Window, index: int, around: Signals) -> int:
    """Return the index in `around` of the first frame after the repair of the incident at `index`."""
    faulty = window.states[-1].references
    before = window.references_of(index)
    if faulty is not None:
        evidence = _along_change(faulty.first, around, window.frames)
    elif before is not None:
        # The faulty state has no reference, so the first quarter of the frames stands for it.
        faulty_frames = around.take(slice(len(around) // 4 + 1))
        faultiness = _along_change(before.first, around, faulty_frames)
        evidence = faultiness.max() - faultiness
    else:
        evidence = _soundness(window.states[index].tamper_check, around)
    return first_changed(evidence, len(window.frames))


def of_abrupt_change(around: Signals, n_changed: int, basis: FeedBasis) -> int:
    """Return the index in `around` of the first frame of a gross change.

    Most of the last `n_changed` frames show the change. They are compared only with the earlier ones.
    """
    check = tamper_check_of(around.take(slice(-n_changed)), basis)
    if check and check.run(around.take(slice(-n_changed, None))).is_missing.any():
        return first_changed(1 - _soundness(check, around), n_changed)
    layouts = LAYOUT.of(around)
    before = np.median(layouts[:-n_changed], 0)
    direction = np.median(layouts[-n_changed:], 0) - before
    return first_changed((layouts - before) @ direction, n_changed)


def first_changed(evidence: np.ndarray, n_changed: int) -> int:
    """Return the index at which `evidence`, of shape (n_frames,), steps up from about 0 for good.

    The last `n_changed` frames show the change, though perhaps not each of them. The step is where a CUSUM
    from the end, against half of their mean, has its peak (Page 1954).
    """
    threshold = evidence[-n_changed:].mean() / 2
    from_the_end = np.cumsum((evidence - threshold)[::-1])
    return len(evidence) - 1 - int(from_the_end.argmax())


def _along_change(reference: Reference, frames: Signals, changed: Signals) -> np.ndarray:
    """Return how far each of `frames` lies from a reference, in the direction of the `changed` frames."""
    usual = centre_of_reference(reference)
    direction = centre_of(reference, changed) - usual
    return (change_features(reference, reference.scale(frames)) - usual) @ direction


def _soundness(check: TamperCheck | None, frames: Signals) -> np.ndarray:
    """Return a number for each frame, from 0 if it lacks the view of a check to 1 if it shows that view."""
    if check is None:
        return np.ones(len(frames))
    result = check.run(frames)
    soundness = np.select([result.is_missing, result.is_sound], [0.0, 1.0], _UNCLEAR_SOUNDNESS)
    return np.minimum(soundness, 1 - result.covered_share)
