"""Letting the feeds take turns, and restarting one that breaks."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Executor

from ..images.times import DAY, from_timestamp
from ..images.video import Video, duration
from ..store.history import History, HistoryError
from ..text import printable
from . import requests
from .addresses import Address, without_urls
from .encoding import Remote
from .feed import FeedRunner
from .folders import FolderReader
from .frames import FrameReader
from .learning import Learner
from .log import LOG
from .options import Options, Span
from .streams import StreamReader

_DEFAULT_FPS = 1.0
_DEFAULT_SPAN = Span(seconds=14 * DAY)
# By default at least so many are taken from a video file, if it has them.
_FRAMES_OF_A_VIDEO = 1000
_RESTART_DELAY = 60  # Seconds before a broken feed starts again.


class Supervisor:
    """Holds a runner for each address.

    A feed that breaks stops no other. Its runner is dropped, and after a while a new one starts from what
    the history holds. Only a failure of the history itself ends the watch.
    """

    def __init__(
        self,
        addresses: list[Address],
        options: Options,
        history: History,
        learner: Learner,
        remote: Remote | None,
    ) -> None:
        self._addresses = addresses
        self._options = options
        self._history = history
        self._learner = learner
        self._remote = remote
        self._runners: dict[Address, FeedRunner] = {}
        self._restart_at: dict[Address, float] = {}  # Of the broken feeds, by `time.monotonic`.

    @property
    def is_drained(self) -> bool:
        """Whether every feed has nothing left to do. A broken feed is not waited for."""
        return all(runner.is_drained for runner in self._runners.values())

    @property
    def has_broken_feed(self) -> bool:
        """Whether the last step of any feed failed."""
        return bool(self._restart_at)

    def open(self) -> None:
        """Start every feed, and mark the state folder's other feeds as left out.

        Unlike later errors, one here ends the watch, so that a wrong source is seen at once.
        """
        with self._history.transaction():
            self._history.feeds.set_watched(address.name for address in self._addresses)
        for address in self._addresses:
            self._runners[address] = self._new_runner(address)

    def close(self) -> None:
        """Let go of all sources."""
        for runner in self._runners.values():
            runner.reader.close()

    def step(self, fitter: Executor, stopping: threading.Event) -> bool:
        """Give each feed one step, and return whether any had something to do."""
        is_busy = False
        for address in self._addresses:
            if stopping.is_set():
                break
            if time.monotonic() < self._restart_at.get(address, 0):
                continue
            try:
                if address not in self._runners:
                    self._runners[address] = self._new_runner(address)
                if self._runners[address].step(fitter):
                    is_busy = True
                self._restart_at.pop(address, None)
            except HistoryError:
                raise
            except Exception as error:
                self._set_aside(address, error)
        return is_busy

    def accept(self, feed: int) -> str:
        """Accept the present view of the feed with this id, running or not.

        It runs in the caller's transaction, and returns a sentence for the user.
        """
        for runner in self._runners.values():
            if runner.record.id == feed:
                return runner.accept()
        return requests.accept_stored(self._history, feed)

    def clear_out(self) -> None:
        """Remove the records of files that have gone, and the incidents and readings older than `--keep`."""
        records = {record.id: record for record in self._history.feeds.all()}
        for runner in self._runners.values():
            runner.reader.forget_removed()
            # A runner saves its own copy of the record at each step, so that copy must be changed.
            records[runner.record.id] = runner.record
        for record in records.values():
            if record.last_time is None:
                continue
            # Either clock may be wrong, so the earlier one decides.
            now = min(record.last_time, from_timestamp(time.time()))
            record.kept_from = now - self._options.keep
            with self._history.transaction():
                self._history.incidents.forget(record.id, ended_before=record.kept_from)
                self._history.readings.forget(record.id, before=record.kept_from)
                self._history.feeds.save(record)

    def _new_runner(self, address: Address) -> FeedRunner:
        options = self._options
        record = self._history.feeds.get_or_add(address.name)
        video_seconds = _video_seconds(address)
        default_fps, default_span = _default_fps_and_span(video_seconds)
        fps = options.fps or default_fps
        reader: FrameReader
        if address.is_url:
            reader = StreamReader(address.source, fps, options.once, record)
        else:
            reader = FolderReader(address.source, fps, options.once, self._history, record)
        return FeedRunner(
            record,
            reader,
            self._history,
            self._learner,
            state=options.state,
            span=options.learn or default_span,
            video_seconds=video_seconds,
            remote=self._remote,
        )

    def _set_aside(self, address: Address, error: Exception) -> None:
        runner = self._runners.pop(address, None)
        if runner is not None:
            runner.reader.close()
        self._restart_at[address] = time.monotonic() + _RESTART_DELAY
        note = printable(without_urls(f"It is not being tested: {error!r}."))
        LOG.error("%s: %s", address.name, note)
        self._history.feeds.mark_broken(address.name, note)


def _video_seconds(address: Address) -> float | None:
    """Return the duration of a video file, or 0 if it states none. Any other source has None."""
    if not address.is_video:
        return None
    with Video(address.source).opened() as container:
        return max(duration(container), 0.0)


def _default_fps_and_span(video_seconds: float | None) -> tuple[float, Span]:
    """Return the defaults of `--fps` and `--learn`. Of a video file, the first half is learnt."""
    if video_seconds:
        return max(_DEFAULT_FPS, _FRAMES_OF_A_VIDEO / video_seconds), Span(
            seconds=video_seconds / 2
        )
    return _DEFAULT_FPS, _DEFAULT_SPAN
