"""The `FrameReader` of a folder or a video file."""

from __future__ import annotations

import time
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import partial

from ..images.video import is_video_file
from ..store.history import FeedRecord, History
from ..text import printable
from .folders import Folder
from .frames import Frame, FrameReader
from .options import DEFAULT_FPS, Options
from .worker import Worker

_HUNG_AFTER = 30.0  # Seconds without an answer, after which that is reported as a problem.
# Seconds for which a locked history is waited for. A lock must not pass for a hung folder.
_LOCK_TIMEOUT = 20.0
_TURN = 0.05  # The most seconds for which the other feeds wait for this feed's files.


class FolderReader(FrameReader):
    """Takes the frames of a `Folder` from a thread of its own, so a share that hangs stops no other feed.

    The thread works only while no frame waits to be marked, so no file's record has two writers.

    Parameters
    ----------
    path : str
        A folder, or one video file.
    history : History
        The caller's connection.
    feed : FeedRecord
        The feed's record, which is only read.
    options : Options
    """

    def __init__(self, path: str, history: History, feed: FeedRecord, options: Options) -> None:
        self.fps = options.fps or DEFAULT_FPS
        self.is_video_file = is_video_file(path)
        self.is_starting = True
        self.path = path
        self._files = history.files
        self._feed = feed
        self._options = options
        self._worker = Worker(f"folder of {feed.name}")
        self._closing = ExitStack()
        self._folder: Folder | None = None
        self._job: Future[list[Frame]] | None = None
        self._asked_at = 0.0
        self._is_hung = False

    @property
    def is_drained(self) -> bool:
        """Whether the folder has nothing more to give, or does not answer."""
        if self._job is not None:
            return self._is_hung
        return self._folder is not None and self._folder.is_drained

    def take(self, count: int) -> list[Frame]:
        """Return the next images, or the next frames of one video, if they are at hand."""
        if self._job is None:
            if self._folder is not None and not self._folder.may_have_more:
                return []
            self._asked_at = time.monotonic()
            self._job = self._worker.submit(partial(self._read, count))
            wait([self._job], _TURN)
        if not self._job.done():
            answered_at = self._folder.listing.looked_at if self._folder else 0.0
            self._is_hung = time.monotonic() - max(answered_at, self._asked_at) > _HUNG_AFTER
            if self._is_hung:
                self.problem = "The folder does not answer."
                self.is_starting = False
            return []
        job, self._job = self._job, None
        self._is_hung = False
        frames = job.result()
        assert self._folder is not None
        self.is_starting = False
        self.problem, self.remark = self._folder.listing.problem, self._folder.listing.remark
        self.video_seconds = self._folder.video_seconds
        return frames

    def mark_read(self, frame: Frame) -> None:
        """Record how far a file has been read. One that was unreadable is tried again if it changes."""
        assert frame.file is not None
        if frame.offset is None:
            problem = printable(frame.problem) if frame.problem else None
            self._files.mark_done(self._feed.id, frame.file, problem)
        else:
            self._files.mark_read_until(self._feed.id, frame.file, frame.offset)

    def close(self) -> None:
        """Let the thread close its connection and any video, and end."""
        if self._folder is not None:
            self._folder.listing.is_abandoned = True
        closed = self._worker.submit(self._closing.close)
        self._worker.close()
        if self._job is None:
            wait([closed], _TURN)

    def _read(self, count: int) -> list[Frame]:
        if self._folder is None:
            assert self.path is not None
            history = History(self._options.state, patience=_LOCK_TIMEOUT)
            self._closing.enter_context(history)
            self._folder = Folder(self.path, history, self._feed, self._options)
        return self._folder.next_frames(count)
