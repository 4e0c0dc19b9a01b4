"""A feed's own clock, and the lengths of the windows that follow from its rate and its period."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..calibration.base import Calibration
from ..images.times import DAY
from ..signals.table import Signals

Time = TypeVar("Time", float, np.ndarray)

CLOCK = "clock"  # The column that holds each frame's time on the feed's own clock.

_HOUR = 3600
SHORTEST_FAULT = 60.0  # In seconds. Someone who walks past is gone sooner.
_LONGEST_QUICK = 600  # Over longer than this, dusk and fog are sudden too.
_FEWEST_FRAMES = 8  # Of a window, at the feed's usual rate.
_GAPS_AVERAGED = 1000
# Image files that lie closer in time than this were copied together, or are a burst. Their times say
# nothing of how long a fault has lasted, so each counts as the second number of seconds.
_SHORTEST_REAL_GAP, _GAP_OF_COPIES = 0.5, 5.0
KEPT_WINDOWS = 4.5  # The longest wait of an incident, and the window before it.
MIN_WINDOW = 6  # In frames.
_NEARLY_FULL = 0.8  # After a gap, a window holds this share of the frames that the fullest did.
_JUST_UNDER = 0.995  # A frame that lies a whole window back belongs to the window before.
_JITTER = 0.9  # A frame that comes a little early is not passed over.
# A frame counts as at least this share of the mean gap. It is low enough to leave alone a camera that only
# rests at night.
_WORTH_IN_BURST = 0.6


@dataclass
class Pace:
    """Counts a feed's frames and its time.

    Attributes
    ----------
    count : int
        The frames so far.
    time : float, optional
        The time of the last one, in seconds since 1970 on the camera's clock.
    clock : float
        The seconds since the first one. It never runs backwards.
    gap : float
        The mean number of seconds from one frame to the next.
    shortest_fault : float
        The seconds for which a fault must last, at the least.
    """

    count: int = 0
    time: float | None = None
    clock: float = 0.0
    gap: float = 0.0
    shortest_fault: float = SHORTEST_FAULT

    def advance(self, time: float, is_file: bool) -> float:
        """Count a frame of this time, which is an image file or a part of a video. Return its `clock`."""
        if self.time is not None:
            step = max(time - self.time, 0)
            if is_file and step < _SHORTEST_REAL_GAP:
                step = _GAP_OF_COPIES
            self.clock += step
            weight = 1 / min(self.count, _GAPS_AVERAGED) if self.gap else 1
            # An outage says nothing of the rate.
            self.gap += weight * (min(step, max(DAY / 2, 2 * self.gap)) - self.gap)
        self.count += 1
        self.time = time
        return self.clock

    def period(self, calibration: Calibration | None) -> float:
        """Return the seconds in which the feed goes through all that is normal for it.

        That is the reference's period. If it is hours, or is not known yet, it is a day, with its night.
        """
        shortest = max(_FEWEST_FRAMES * self.gap, 2 * self.shortest_fault)  # It must fill half.
        if calibration is None:
            return max(DAY, shortest)
        # Separate images have no period, so it is as long as it takes to learn a condition.
        if calibration.is_exchangeable:
            return max(1.25 * calibration.min_accepted * self.gap, shortest)
        seconds = calibration.span * self.gap
        is_surely_longer = seconds >= 2 * DAY and not calibration.is_too_short
        if seconds > _HOUR and not is_surely_longer:
            seconds = DAY
        return max(seconds, shortest)

    @property
    def quick(self) -> float | None:
        """The seconds in which a sudden fault is told from a passer-by, or None if frames are too rare."""
        seconds = max(_FEWEST_FRAMES * self.gap, self.shortest_fault)
        return seconds if seconds <= _LONGEST_QUICK else None


@dataclass
class Lane:
    """The frames of a feed's last few windows of one length, evenly spaced.

    Attributes
    ----------
    frames_per_window, checks_per_window : int
        About the most frames that it keeps of a window, and how often that is checked as it slides on.
    frames : Signals, optional
        Their raw signals, with their `CLOCK`.
    last_check : float
        The clock of the last check.
    since_kept, since_check : int
        The frames that have come since the last that was kept, and since the last check.
    """

    frames_per_window: int
    checks_per_window: int
    frames: Signals | None = None
    last_check: float = 0.0
    since_kept: int = 0
    since_check: int = 0

    def offer(self, frame: Signals, window: float, gap: float) -> bool:
        """Keep a frame unless it follows the last too closely, and return whether a check is due.

        `window` is the length of one, and `gap` the mean time from frame to frame, in seconds.
        """
        clock = float(frame[CLOCK][0])
        self.since_kept += 1
        self.since_check += 1

        def is_due(last: float, n_frames: int, per_window: int) -> bool:
            """A lot that comes in one burst takes little time, so its frames count as time too."""
            return (
                max(clock - last, _WORTH_IN_BURST * n_frames * gap) >= _JITTER * window / per_window
            )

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
        """Return the clock from which the frames fill a window of this length, up to the clock `end`.

        It reaches back over a gap in the feed, so that a few hours of weather never stand for a day.
        """
        assert self.frames is not None
        clocks = self.frames[CLOCK]
        in_window = np.arange(1, len(clocks) + 1) - clocks.searchsorted(start_of(clocks, window))
        n_frames = min(max(int(_NEARLY_FULL * in_window.max()), MIN_WINDOW), len(clocks))
        return min(start_of(end, window), float(clocks[-n_frames]))

    def since(self, clock: float) -> Signals:
        """Return the frames from that time on."""
        assert self.frames is not None
        return self.frames.take(slice(self.frames[CLOCK].searchsorted(clock), None))


def start_of(end: Time, window: float) -> Time:
    """Return when a window of this length begins, given when it ends."""
    return end - _JUST_UNDER * window
