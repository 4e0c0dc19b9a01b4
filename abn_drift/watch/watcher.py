"""The loop of `abn-drift watch`, in which the feeds take turns."""

from __future__ import annotations

import signal
import sqlite3
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from filelock import Timeout

from ..atomic import make_folder
from ..cautions import DriftWarning, caution
from ..images.times import DAY, from_timestamp
from ..images.video import Video, duration
from ..store.history import FILE, History
from ..text import printable
from . import metrics, page, requests, summary
from .addresses import Address, without_urls
from .alerts import Announcer
from .feed import Feed, Remote
from .folders import Folder
from .learning import Learner, Lessons, Span
from .streams import Stream

METRICS_PORT = 9464
_CLIP = 1000  # The fewest frames that are taken from a video file, if it has so many.
# Seconds between idle turns, between clear-outs, between pages, and before a broken feed starts again.
_REST, _CHORES, _PAGE, _RESTART = 0.1, 3600, 60, 60


@dataclass(frozen=True)
class Options:
    """`abn-drift watch --help` describes them. `model` holds `ABNDrift`'s arguments for one."""

    state: Path
    keep: float
    learn: Span | None = None
    fps: float | None = None
    once: bool = False
    model: dict[str, Any] = field(default_factory=dict)
    detector: Path | None = None
    allow_pickle: bool = False
    backend: str | None = None
    device: str | None = None
    notify: tuple[str, ...] = ()
    notify_pictures: bool = False
    html: Path | None = None
    images: bool = True
    metrics: tuple[str, int] | None = None
    ray: bool = False


def watch(addresses: list[Address], options: Options, out: TextIO) -> str:
    """Until all is read, with `once`, or else until a signal. It returns the history in words."""
    folder, stopping = options.state, threading.Event()
    announcer = Announcer(folder, options.notify, options.notify_pictures, out)
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("always", DriftWarning)  # They are its log.
        history = _entered(folder, stack)
        learner = Learner(
            folder,
            history,
            options.model,
            options.detector,
            options.allow_pickle,
            options.backend,
            options.device,
        )
        remote = _on_ray() if options.ray else None
        feeds = _Feeds(
            addresses, lambda address: _feed(address, options, history, learner, remote), history
        )
        stack.callback(feeds.close)
        feeds.open()
        _serve_metrics(options, stack)
        stack.callback(announcer.stop)
        announcer.start(history)
        fitter = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(fitter.shutdown, wait=False, cancel_futures=True)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(
                    signal.signal, number, signal.signal(number, lambda *_: stopping.set())
                )
        _run(feeds, history, fitter, options, stopping)
        _clear_out(feeds, history, options.keep)
        if options.html:
            page.write(history, options.html, options.images)
        if options.once and feeds.broken:
            raise OSError(f"{summary.as_text(history)}\nA feed could not be worked through.")
        return summary.as_text(history)


class _Feeds:
    """One that breaks stops no other, and starts again from the history after a while."""

    def __init__(
        self, addresses: list[Address], opened: Callable[[Address], Feed], history: History
    ) -> None:
        self._addresses, self._opened, self._history = addresses, opened, history
        self.running: dict[Address, Feed] = {}
        self.broken: dict[Address, float] = {}

    def open(self) -> None:
        with self._history.transaction():
            self._history.run("UPDATE feeds SET is_watched = 0")
            for address in self._addresses:
                self._history.run("UPDATE feeds SET is_watched = 1 WHERE name = ?", address.name)
        for address in self._addresses:
            self.running[address] = self._opened(address)

    def close(self) -> None:
        for feed in self.running.values():
            feed.source.close()

    def step(self, fitter: Executor, stopping: threading.Event) -> bool:
        """Whether any had something to do."""
        is_busy = False
        for address in self._addresses:
            if stopping.is_set() or time.monotonic() < self.broken.get(address, 0):
                continue
            try:
                if address not in self.running:
                    self.running[address] = self._opened(address)
                is_busy |= self.running[address].step(fitter)
                self.broken.pop(address, None)
            except sqlite3.Error:
                raise
            except Exception as error:
                self._break(address, error)
        return is_busy

    def _break(self, address: Address, error: Exception) -> None:
        if feed := self.running.pop(address, None):
            feed.source.close()
        self.broken[address] = time.monotonic() + _RESTART
        note = printable(without_urls(f"It is not being tested: {error!r}."))
        caution(f"{address.name}: {note}")
        self._history.run(
            "UPDATE feeds SET note = ?, status = replace(status, 'normal', 'unknown') WHERE name = ?",
            *(note, address.name),
        )


def _run(
    feeds: _Feeds,
    history: History,
    fitter: ThreadPoolExecutor,
    options: Options,
    stopping: threading.Event,
) -> None:
    chores = drawn = time.monotonic()

    def accepting(feed: int) -> str:
        by_id = {each.row["id"]: each for each in feeds.running.values()}
        return by_id[feed].accept() if feed in by_id else requests.accept_stored(history, feed)

    while not stopping.is_set():
        is_busy = feeds.step(fitter, stopping)
        requests.answer(history, accepting)
        if time.monotonic() > chores + _CHORES:
            chores = time.monotonic()
            _clear_out(feeds, history, options.keep)
        if options.html and time.monotonic() > drawn + _PAGE:
            drawn = time.monotonic()
            try:
                page.write(history, options.html, options.images)
            except OSError as error:
                caution(f"The page could not be written: {error}")
        if not is_busy:
            if options.once and all(feed.is_drained for feed in feeds.running.values()):
                return
            stopping.wait(_REST)


def _entered(folder: Path, stack: ExitStack) -> History:
    """The history, under the folder's lock."""
    lock = requests.lock_of(folder)
    ours = (Path(lock.lock_file).name, "lost+found", FILE)
    if folder.is_file() or (
        not (folder / FILE).exists() and any(p.name not in ours for p in folder.glob("*"))
    ):
        raise FileExistsError(
            f"Expected --state to be new, empty or an earlier watch's, but {folder} holds something else."
        )
    make_folder(folder)
    try:
        stack.enter_context(lock.acquire(timeout=3))  # An `accept` holds it for a moment.
    except Timeout:
        raise OSError(
            f"Another watch is using {folder}. Stop it, or give this one its own --state."
        ) from None
    history = stack.enter_context(History(folder, create=True))
    history.run(
        "DELETE FROM requests WHERE answer IS NULL AND asked < ?", time.time() - requests.PATIENCE
    )
    return history


def _on_ray() -> Remote:
    from ..distributed import Workers

    return Workers().observe


def _feed(
    address: Address, options: Options, history: History, learner: Learner, remote: Remote | None
) -> Feed:
    fps, span, row = options.fps or 1.0, options.learn or Span(14 * DAY), history.feed(address.name)
    if address.is_video:
        with Video(address.source).opened() as container:
            if length := duration(container):
                fps, span = options.fps or max(1, _CLIP / length), options.learn or Span(length / 2)
    source: Folder | Stream
    if address.is_url:
        source = Stream(address.source, fps, options.once, row)
    else:
        source = Folder(address.source, fps, options.once, history, row)
    lessons = Lessons(options.state, history, row)
    return Feed(row, source, history, lessons, learner, span, address.is_video, remote)


def _serve_metrics(options: Options, stack: ExitStack) -> None:
    if options.metrics is None and options.once:
        return
    host, port = options.metrics or ("127.0.0.1", METRICS_PORT)
    try:
        server = port and metrics.serve(options.state, host, port)
    except OSError as error:
        message = (
            f"Metrics cannot be served on {host}:{port}: {error.strerror}. Pass another --metrics."
        )
        if options.metrics:
            raise OSError(message) from error
        return caution(message)
    if server:
        stack.callback(server.server_close)
        stack.callback(server.shutdown)


def _clear_out(feeds: _Feeds, history: History, keep: float) -> None:
    """By the earlier of a feed's clock and this machine's, since either may be wrong."""
    rows = {row["id"]: dict(row) for row in history.rows("SELECT * FROM feeds")}
    for feed in feeds.running.values():
        feed.source.forget_removed()
        rows[feed.row["id"]] = feed.row
    for row in rows.values():
        if row["last"] is not None:
            with history.transaction():
                row["forgotten"] = min(row["last"], from_timestamp(time.time())) - keep
                history.forget(row, row["forgotten"])
                history.update(row)
