"""When a fault began."""

from __future__ import annotations

import numpy as np

from ..reference.reference import Reference
from ..signals.families import REGISTRATION
from ..signals.table import Signals


def onset(baseline: Reference, frames: Signals, window: int, since: int, is_moved: bool) -> float:
    """The time from which frames differ most from those before, in a `window` with so many `since`."""
    scaled, n = baseline.scale(frames), len(frames)
    odds = baseline.diagnoser.chances(scaled)[:, baseline.diagnoser.is_fault].sum(1)
    if is_moved and REGISTRATION.name in scaled:
        odds = -REGISTRATION.of(scaled)[:, 0]
    stop = n - since
    if stop < 2:  # It began before the frames that are kept.
        return float(frames["time"][0] - (window - stop) * np.diff(frames["time"]).mean())
    places, sums = np.arange(max(stop - window, 1), stop), np.cumsum(odds)
    rise = (sums[-1] - sums[places - 1]) / (n - places) - sums[places - 1] / places
    explained = np.square(rise.clip(0)) * places * (n - places) / n
    # A step is likelier where it fits better, and where more time passed between two frames.
    fit = -n / 2 * np.log(np.maximum(1 - explained / (n * odds.var() + 1e-12), 1e-6))
    gaps = np.diff(frames["time"])[places - 1]
    return float(frames["time"][places[(fit + np.log(gaps.clip(0) + 1e-6)).argmax()]])
