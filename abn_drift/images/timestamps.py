"""Mends the timestamps of a video's frames, and picks frames at a steady rate by them."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

# In seconds. Frames may come a little out of order or late. A timestamp that is further out is a leap.
_MAX_JITTER = 1
# Without this margin, rounding could put a frame at the very start of an interval into the one before.
_ROUNDING = 1e-6

TimedFrame = tuple[float, Any]  # Seconds from the start of the video, and a frame.


class IntervalSampler:
    """Picks the first frame of each interval of 1 / `fps` seconds.

    Parameters
    ----------
    fps : float or None
        None picks every frame that is later than all before it.
    after : float
        The offset, in seconds, of the last frame that was picked already.
    is_live : bool
        Whether the intervals also advance with this machine's clock, where the timestamps lag behind it.
    """

    def __init__(self, fps: float | None, after: float, is_live: bool) -> None:
        self._fps = fps
        self._last_interval = self._interval_of(after)
        self._began = time.monotonic() if is_live else None

    def takes(self, offset: float) -> bool:
        """Return whether to pick the frame at this offset. Call it once for each frame, in order."""
        if self._began is not None:
            offset = max(offset, time.monotonic() - self._began)
        interval = self._interval_of(offset)
        is_first = interval > self._last_interval
        self._last_interval = max(interval, self._last_interval)
        return is_first

    def _interval_of(self, seconds: float) -> float:
        return math.floor(seconds * self._fps + _ROUNDING) if self._fps else seconds


def mend_timestamps(frames: Iterable[TimedFrame], step: float) -> Iterator[TimedFrame]:
    """Yield the frames with timestamps that run on, given that they usually lie `step` seconds apart.

    A frame whose timestamp leaps is held back until the next frame shows what the leap was:

    - If the next frame is back in line, the leap was an error. Only the held frame gets a new time.
    - Otherwise a leap back means that the clock has restarted, so all later frames are shifted too.
    - Otherwise the leap is a real gap, and is kept.
    """
    shift = 0.0  # It is added to every timestamp, to undo the restarts so far.
    last: float | None = None
    held: TimedFrame | None = None
    for stamp, frame in frames:
        if held is not None:
            assert last is not None
            held_stamp, held_frame = held
            held_time = held_stamp + shift
            next_time = stamp + shift
            lies_between = last <= held_time <= next_time + _MAX_JITTER
            was_error = last <= next_time and not lies_between
            if was_error:
                held_time = min(last + step, next_time)
            elif held_time < last:
                held_time = last + step
                shift = held_time - held_stamp
            yield held_time, held_frame
            last, held = held_time, None

        since_last = 0 if last is None else stamp + shift - last
        if -_MAX_JITTER <= since_last <= step + _MAX_JITTER:
            last = stamp + shift
            yield last, frame
        else:
            held = stamp, frame
    if held is not None:
        assert last is not None
        held_stamp, held_frame = held
        yield max(held_stamp + shift, last + step), held_frame
