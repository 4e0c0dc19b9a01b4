"""A feed's own clock, and the lengths of the windows that follow from its rate and its period."""

from __future__ import annotations

from dataclasses import dataclass

from ..calibration.base import Calibration
from ..images.times import DAY

CLOCK = "clock"  # The column that holds each frame's time on the feed's own clock.

SHORTEST_FAULT = 60.0  # In seconds. Someone who walks past is gone sooner.
# Image files that lie fewer seconds apart than this were copied together, or are a burst. Their times do
# not tell how long a fault has lasted, so each is taken to follow the last by `_GAP_OF_COPIES` seconds.
SHORTEST_REAL_GAP = 0.5
_GAP_OF_COPIES = 5.0

_HOUR = 3600
_LONGEST_QUICK_WINDOW = 600  # In seconds. Over a longer time, dusk and fog look sudden too.
_FRAMES_IN_SHORTEST_WINDOW = 8  # At the feed's usual rate.
# The mean gap forgets a former rate over about so many frames. More would be steadier, and slower.
_GAPS_AVERAGED = 1000
# A period of independent images holds this many times the images that a condition needs.
_CONDITION_MARGIN = 1.25


@dataclass
class Pace:
    """Counts a feed's frames, keeps its clock, and estimates its frame rate.

    Attributes
    ----------
    count : int
        The number of frames so far.
    time : float, optional
        The time of the last frame, in seconds since 1970 on the camera's clock.
    clock : float
        The feed's own clock: the seconds since its first frame. It never runs backwards.
    gap : float
        The mean number of seconds from one frame to the next.
    shortest_fault : float
        The least number of seconds for which a fault must last to be found.
    """

    count: int = 0
    time: float | None = None
    clock: float = 0.0
    gap: float = 0.0
    shortest_fault: float = SHORTEST_FAULT

    def advance(self, time: float, is_file: bool) -> float:
        """Count a frame that was taken at `time`, and return its time on the feed's own clock.

        `is_file` is True for an image file, and False for a frame of a video.
        """
        if self.time is not None:
            step = max(time - self.time, 0)
            if is_file and step < SHORTEST_REAL_GAP:
                step = _GAP_OF_COPIES
            self.clock += step
            weight = 1 / min(self.count, _GAPS_AVERAGED) if self.gap else 1
            longest_step = max(DAY / 2, 2 * self.gap)  # An outage says nothing of the rate.
            self.gap += weight * (min(step, longest_step) - self.gap)
        self.count += 1
        self.time = time
        return self.clock

    def period(self, calibration: Calibration | None) -> float:
        """Return the seconds in which the feed goes through all that is normal for it.

        This is the period of the reference, whose `calibration` is None while the feed is being learnt. A
        period that is unknown, or lasts some hours, is taken to be a day, so that it includes a night.
        """
        # The shortest fault must fill half of a window.
        shortest = max(_FRAMES_IN_SHORTEST_WINDOW * self.gap, 2 * self.shortest_fault)
        if calibration is None:
            return max(DAY, shortest)
        if calibration.is_exchangeable:
            # Independent images have no period. The time that it takes to learn a condition serves as one.
            return max(_CONDITION_MARGIN * calibration.min_accepted * self.gap, shortest)
        seconds = calibration.span * self.gap
        is_surely_longer_than_a_day = seconds >= 2 * DAY and not calibration.is_too_short
        if seconds > _HOUR and not is_surely_longer_than_a_day:
            seconds = DAY
        return max(seconds, shortest)

    @property
    def quick_window(self) -> float | None:
        """The seconds in which a sudden fault is told from a passer-by, or None if frames are too rare."""
        seconds = max(_FRAMES_IN_SHORTEST_WINDOW * self.gap, self.shortest_fault)
        return seconds if seconds <= _LONGEST_QUICK_WINDOW else None
