"""Finds new content, or a model that has collapsed, so plainly that an incident need not wait for it to last.

A change must usually show at every check for two periods. But a bad lot is gone after one period, and a new
class in a fifth of the photos shows in some windows and not in others.
"""

from __future__ import annotations

from collections.abc import Callable

from ..reference.reference_set import Comparison
from ..signals.families import CLASSES
from ..simulate.kinds import CLASS_MIX, UNFAMILIAR
from ..stats import counts
from .window import Window

_KINDS_OF_CONTENT = (UNFAMILIAR, CLASS_MIX)
# The test of independent images is exact, so at this share of `p_val` it gives a false alarm about once in
# a million images.
_BEYOND_DOUBT = 2e-4


def window_with_new_content(window: Window, all_kept: Callable[[], Window | None]) -> Window | None:
    """Return a window that plainly shows new content or another mix of classes, if there is one.

    That is the latest `window`, or else the longer one of all the buffered frames, which `all_kept` makes.
    """
    if window.references is None:
        return None
    if not window.references.first.calibration.is_exchangeable:
        # Healthy days and lots differ too. So the change must be sudden, and must affect the model.
        is_sudden = _shows_content(window) and window.change_from_recent is not None
        return window if is_sudden and _has_flooded(window.against_learnt) else None

    if _is_beyond_doubt(window):
        return window
    assert window.against_learnt
    if not (window.against_learnt.verdict.is_drift or window.incidents):
        return None  # The longer window costs another test, so it needs some sign of a change.
    longer = all_kept()
    return longer if longer is not None and _is_beyond_doubt(longer) else None


def _shows_content(window: Window) -> bool:
    """Return whether the window differs from what was learnt in its content, and not by a fault."""
    finding = window.change_from_learnt
    return finding is not None and finding.diagnosis.kind in _KINDS_OF_CONTENT


def _is_beyond_doubt(window: Window) -> bool:
    """Return whether the window's content differs from what was learnt at a very strict level."""
    assert window.against_learnt
    level = _BEYOND_DOUBT * window.settings.p_val
    return window.against_learnt.verdict.p_val < level and _shows_content(window)


def _has_flooded(comparison: Comparison | None) -> bool:
    """Return whether a classifier with real classes puts far more images into one of them than before."""
    assert comparison
    _, reference, scaled, _ = comparison
    weights = reference.calibration.weights.get(CLASSES.name)
    if weights is None or not weights.readings:  # Its class shares are not tested.
        return False
    old, new = counts.per_class(reference.rows["class"], scaled["class"])
    flooded, _ = counts.flooded_and_vanished(old, new, old.sum(), new.sum(), are_exclusive=True)
    return bool(flooded.any())
