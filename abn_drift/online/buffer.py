"""Keeps the latest frames of a feed for a sliding window, and says when that window is to be checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..signals.table import Signals
from .pace import CLOCK

Time = TypeVar("Time", float, np.ndarray)

KEPT_WINDOWS = 4.5  # This covers the longest wait of an incident, and the window before that wait.
MIN_WINDOW = 6  # A window of fewer frames is not checked.
_NEARLY_FULL = 0.8  # After a gap, a window holds this share of the frames that the fullest one did.
_JUST_UNDER = 0.995  # A frame that lies a whole window back belongs to the window before.
_JITTER = 0.9  # A frame that comes a little early is not passed over.
# Each frame counts for at least this share of the mean gap. The share is low enough to have no effect on a
# camera that only rests at night.
_LEAST_GAP_SHARE = 0.6


@dataclass
class FrameBuffer:
    """An evenly spaced sample of the frames in a feed's last `KEPT_WINDOWS` windows.

    Attributes
    ----------
    frames_per_window : int
        About the most frames that are kept of each window.
    checks_per_window : int
        How often the window is checked while it slides on by its own length.
    frames : Signals, optional
        The raw signals of the kept frames, with their `CLOCK`.
    last_check : float
        The clock of the last check.
    since_kept, since_check : int
        The numbers of frames that have come since the last one that was kept, and since the last check.
    """

    frames_per_window: int
    checks_per_window: int
    frames: Signals | None = None
    last_check: float = 0.0
    since_kept: int = 0
    since_check: int = 0

    def offer(self, frame: Signals, window: float, gap: float) -> bool:
        """Keep a frame unless it follows the last one too closely, and return whether a check is due.

        `window` is the length of a window, and `gap` the mean time from frame to frame, both in seconds.
        """
        clock = float(frame[CLOCK][0])
        self.since_kept += 1
        self.since_check += 1

        def is_due(last: float, n_frames: int, per_window: int) -> bool:
            # A lot that comes in one burst takes little time, so its frames count as time too.
            elapsed = max(clock - last, _LEAST_GAP_SHARE * n_frames * gap)
            return elapsed >= _JITTER * window / per_window

        if not self.frames:
            self.frames = frame
        elif is_due(self.frames[CLOCK][-1], self.since_kept, self.frames_per_window):
            n_kept = max(len(self.since(clock - KEPT_WINDOWS * window)), self.frames_per_window)
            self.frames = Signals.concatenate([self.frames.take(slice(-n_kept, None)), frame])
        else:
            return False
        self.since_kept = 0
        if not is_due(self.last_check, self.since_check, self.checks_per_window):
            return False
        self.last_check, self.since_check = clock, 0
        return True

    def start_of_full_window(self, end: float, window: float) -> float:
        """Return the clock from which the frames fill a window of `window` seconds that ends at `end`.

        The window reaches back over a gap in the feed, so that a few hours' weather never stands for a day.
        """
        assert self.frames is not None
        clocks = self.frames[CLOCK]
        # For each frame, the number of frames in the window that ends with it.
        sizes = np.arange(1, len(clocks) + 1) - clocks.searchsorted(start_of(clocks, window))
        n_frames = min(max(int(_NEARLY_FULL * sizes.max()), MIN_WINDOW), len(clocks))
        return min(start_of(end, window), float(clocks[-n_frames]))

    def since(self, clock: float) -> Signals:
        """Return the kept frames from a time on the feed's clock onwards."""
        assert self.frames is not None
        return self.frames.take(slice(self.frames[CLOCK].searchsorted(clock), None))


def start_of(end: Time, window: float) -> Time:
    """Return when a window of `window` seconds begins, given when it ends."""
    return end - _JUST_UNDER * window
