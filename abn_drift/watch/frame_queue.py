"""The frames of a stream that wait for their turn."""

from __future__ import annotations

import threading
from collections import deque

from ..images.decoding import as_picture, key_frame_of
from ..images.key_frames import KeyFrame
from .frames import Frame, n_bytes_of

_MOST_BYTES = 25 * 2**20  # Four decoded frames of 1080p, or some minutes of its key frames.
_MOST_FRAMES = 120
# Once this many frames wait, further key frames wait compressed, and are decoded again when they are taken.
_MOST_DECODED = 2


class FrameQueue:
    """Passes frames from one thread to another, and bounds their memory."""

    def __init__(self) -> None:
        self._frames: deque[tuple[Frame, int]] = deque()  # Each with its size in bytes.
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._frames)

    def put(self, frame: Frame, timeout: float) -> bool:
        """Add a frame if there is room for it within so many seconds, and return whether there was."""
        if len(self) >= _MOST_DECODED:
            frame = frame._replace(picture=key_frame_of(frame.picture) or frame.picture)
        with self._changed:
            has_room = self._changed.wait_for(self._has_room, timeout)
            if has_room:
                self._frames.append((frame, n_bytes_of(frame.picture)))
        return has_room

    def take(self, count: int) -> list[Frame]:
        """Return at most `count` of the frames, and no more than fit the queue's memory once decoded."""
        frames: list[Frame] = []
        n_bytes = 0
        while self._frames and len(frames) < count and n_bytes < _MOST_BYTES:
            with self._changed:
                frame, _ = self._frames.popleft()
                self._changed.notify()
            frames.append(_decoded(frame))
            n_bytes += n_bytes_of(frames[-1].picture)
        return frames

    def _has_room(self) -> bool:
        return len(self) < _MOST_FRAMES and sum(size for _, size in self._frames) < _MOST_BYTES


def _decoded(frame: Frame) -> Frame:
    if not isinstance(frame.picture, KeyFrame):
        return frame
    try:
        return frame._replace(picture=as_picture(frame.picture.decode(), frame.picture))
    except ValueError as error:
        return frame.as_unreadable(error)
