"""Reading the frames of a stream at a URL."""

from __future__ import annotations

import queue
import threading
import time
from typing import Any

from ..images import times
from ..images.video import duration, open_container, pyav, reason, sampled
from ..store.history import FeedRecord
from .frames import Frame, FrameReader

_TIMEOUT = 15.0  # Seconds without a byte, after which a connection counts as lost.
# Seconds before reconnecting. The wait doubles while connections keep failing.
_FIRST_WAIT = 1.0
_LONGEST_WAIT = 30.0
_SHORTEST_RECORDING = 0.1  # Seconds. FFmpeg gives a single picture the length of one frame.
_QUEUE_SIZE = 4  # Decoded frames are held at their full size, so only a few may wait.
# Seconds for which a live frame waits for room, since a camera does not wait.
_QUEUE_PATIENCE = 1.0
_FRAMES_OF_ONE_LOOK = 12  # With `--once`, so many are taken from a live stream.


class StreamReader(FrameReader):
    """Decodes a URL in a thread of its own, and reconnects whenever the connection is lost.

    A live stream's frames get the time at which they arrive. A recording is read to its end, and goes on
    from the feed's `offset` after a restart. A URL that gives one picture is asked again for each frame.

    Parameters
    ----------
    url : str
        Anything that FFmpeg reads. It may hold a password, and is never shown.
    fps : float
        How many frames to take from each second.
    once : bool
        Whether to stop at the first failure, and after one window of a live stream's frames.
    feed : FeedRecord
        The feed's record, whose `dropped` and `offset` the reader keeps up to date.
    """

    def __init__(self, url: str, fps: float, once: bool, feed: FeedRecord) -> None:
        self.fps = fps
        self.is_live = True  # Until the URL turns out to be a recording.
        pyav()  # If it is missing, that is said now, and not as a problem of the stream.
        self._url = url
        self._once = once
        self._feed = feed
        self._frames: queue.Queue[Frame] = queue.Queue(_QUEUE_SIZE)
        self._closed = threading.Event()
        self._dropped_before = feed.dropped
        self._recording_start = feed.first_time if feed.first_time is not None else _now()
        # The decoding thread changes these, and never touches the feed's record.
        self._decoded = 0
        self._dropped = 0
        self._offset = feed.offset
        self._thread = threading.Thread(
            target=self._follow, name=f"stream of {feed.name}", daemon=True
        )
        self._thread.start()

    @property
    def is_drained(self) -> bool:
        """Whether decoding has ended, and every frame has been taken."""
        return not self._thread.is_alive() and self._frames.empty()

    def take(self, count: int) -> list[Frame]:
        """Return the frames that have been decoded, and count those that were dropped."""
        self._feed.dropped = self._dropped_before + self._dropped
        return [self._frames.get() for _ in range(min(count, self._frames.qsize()))]

    def mark_read(self, frame: Frame) -> None:
        """Record how far a recording has been read."""
        if frame.offset is not None:
            self._feed.offset = frame.offset

    def forget_removed(self) -> None:
        """Do nothing, since a stream has no files."""

    def close(self) -> None:
        """Tell the decoding thread to stop."""
        self._closed.set()

    def _follow(self) -> None:
        """Read the URL again and again, until it is finished or the reader is closed."""
        wait = _FIRST_WAIT
        while not self._closed.is_set():
            began = time.monotonic()
            decoded_before = self._decoded
            try:
                if self._read_connection():
                    return
                is_snapshot = self.is_live and self._decoded == decoded_before + 1
                if is_snapshot:
                    self._closed.wait(began + 1 / self.fps - time.monotonic())
                    continue
                self.problem = "The stream ended."
            except Exception as error:  # Whatever it was, the camera may come back.
                self.problem = f"The stream cannot be read: {reason(error)}."
            if time.monotonic() - began > _TIMEOUT:
                wait = _FIRST_WAIT
            if self._once or self._closed.wait(wait):
                return
            wait = min(2 * wait, _LONGEST_WAIT)

    def _read_connection(self) -> bool:
        """Connect and read for as long as frames come. Return whether there is no need to reconnect."""
        options = {"rtsp_transport": "tcp"}
        with open_container(self._url, timeout=_TIMEOUT, options=options) as container:
            length = duration(container)
            self.is_live = length < _SHORTEST_RECORDING
            self.problem = None
            if self.is_live:
                return self._read_live(container)
            return self._read_recording(container, length)

    def _read_live(self, container: Any) -> bool:
        for _, image in sampled(container, self.fps, skip_broken=True, is_live=True):
            self._decoded += 1
            self._put(Frame(image, _now()), may_drop=not self._once)
            has_enough = self._once and self._decoded >= _FRAMES_OF_ONE_LOOK
            if has_enough or self._closed.is_set():
                return True
        return False

    def _read_recording(self, container: Any, length: float) -> bool:
        for offset, image in sampled(container, self.fps, self._offset, skip_broken=True):
            self._decoded += 1
            self._put(Frame(image, self._recording_start + offset, offset=offset), may_drop=False)
            self._offset = offset
            if self._closed.is_set():
                return True
        # The last frame that is sampled lies a little before the end. Further off, the download was cut.
        return self._offset >= length - max(2 / self.fps, 1)

    def _put(self, frame: Frame, may_drop: bool) -> None:
        """Queue a frame. If there is no room, wait for it, or drop the frame and count that."""
        while not self._closed.is_set():
            try:
                self._frames.put(frame, timeout=_QUEUE_PATIENCE)
                return
            except queue.Full:
                if may_drop:
                    self._dropped += 1
                    return


def _now() -> float:
    return times.from_timestamp(time.time())
