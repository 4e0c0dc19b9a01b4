"""A stream at a URL, which a thread decodes and reconnects to."""

from __future__ import annotations

import queue
import threading
import time
from contextlib import suppress
from typing import Any

from ..images import times
from ..images.video import duration, pyav, reason, sampled
from ..online.monitor import WINDOW
from .folders import Frame

_TIMEOUT = 15.0  # Seconds without a byte.
_RETRIES = 1.0, 30.0  # The first wait and the longest, in seconds.
_STILL = 0.1  # Seconds. FFmpeg gives one picture the length of a frame.
_WAITING = 4  # Decoded frames, at their full size.


class Stream:
    """A live stream's frames get the time at which they arrive.

    A recording is read to its end, and goes on from the feed's offset. With `once`, a live stream gives one
    window of frames. An address that gives one picture is asked again for each.
    `problem` says why there are none.
    """

    is_live = True

    def __init__(self, url: str, fps: float, once: bool, feed: dict[str, Any]) -> None:
        self._av, self._url, self.fps, self.once, self.feed = pyav(), url, fps, once, feed
        self.problem: str | None = None
        self._frames: queue.Queue[Frame] = queue.Queue(_WAITING)
        self._closed, self._offset = threading.Event(), feed["offset"]
        self._taken = self._dropped = self._counted = 0
        self._start = times.from_timestamp(time.time()) if feed["first"] is None else feed["first"]
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @property
    def is_drained(self) -> bool:
        return not self._thread.is_alive() and self._frames.empty()

    def take(self, count: int) -> list[Frame]:
        dropped = self._dropped
        self.feed["dropped"], self._counted = (
            self.feed["dropped"] + dropped - self._counted,
            dropped,
        )
        return [self._frames.get() for _ in range(min(count, self._frames.qsize()))]

    def mark(self, frame: Frame) -> None:
        self.feed["offset"] = self.feed["offset"] if frame.offset is None else frame.offset

    def close(self) -> None:
        self._closed.set()

    def forget_removed(self) -> None:
        """It has no files."""

    def _follow(self) -> None:
        wait = _RETRIES[0]
        while not self._closed.is_set():
            began, before = time.monotonic(), self._taken
            try:
                if self._read():
                    return
                if self.is_live and self._taken == before + 1:
                    self._closed.wait(began + 1 / self.fps - time.monotonic())
                    continue
                self.problem = "The stream ended."
            except Exception as error:  # Whatever it was, the camera may come back.
                self.problem = f"The stream cannot be read: {reason(error)}."
            wait = _RETRIES[0] if time.monotonic() - began > _TIMEOUT else wait
            if self.once or self._closed.wait(wait):
                return
            wait = min(2 * wait, _RETRIES[1])

    def _read(self) -> bool:
        """Whether there is no more to come."""
        with self._av.open(
            self._url, timeout=_TIMEOUT, options={"rtsp_transport": "tcp"}, metadata_errors="ignore"
        ) as container:
            self.is_live, self.problem = (length := duration(container)) < _STILL, None
            after = -1 if self.is_live else self._offset
            for offset, image in sampled(container, self.fps, after, True, self.is_live):
                self._taken += 1
                if self.is_live:
                    self._put(Frame(image, times.from_timestamp(time.time())), self.once)
                else:
                    self._put(Frame(image, self._start + offset, offset=offset), True)
                    self._offset = offset
                if self._closed.is_set() or (self.once and self.is_live and self._taken >= WINDOW):
                    return True
        return not self.is_live and self._offset >= length - max(2 / self.fps, 1)

    def _put(self, frame: Frame, can_wait: bool) -> None:
        """A camera does not wait, so a frame that finds no room for a while is dropped, and counted."""
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._frames.put(frame, timeout=1)
            if not can_wait:
                self._dropped += 1
                return None
