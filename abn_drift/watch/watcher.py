"""`abn-drift watch`: setting it up, and its loop."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from .. import __version__
from ..images.decoding import pyav
from ..store.history import VERSION, History, HistoryUnavailable
from . import action_requests, metrics, summary
from .alerts import Announcer
from .config_edits import ConfigEdits
from .encoding import Remote
from .learners import Learners
from .log import LOG, logging_warnings
from .options import Options, Plan
from .pages import single_file
from .state_folder import held_history, upgrade
from .storage import StorageGuard
from .supervisor import Supervisor
from .targets import Targets
from .worker import Worker

_DEFAULT_METRICS = ("127.0.0.1", 9464)  # Only this machine can read them, unless the user says so.
_IDLE_WAIT = 0.1  # Seconds of rest after a round in which no feed had anything to do.
_CLEAR_OUT_INTERVAL = 3600  # Seconds.
_PAGE_INTERVAL = 60  # Seconds.
_REMINDING_INTERVAL = 60  # Seconds.
# Seconds between reminders. A daily cron job does not end at the same second each time, hence the margin.
_NEARLY_A_DAY = 86_400 - 600


class Ending(NamedTuple):
    """How a watch has ended.

    Attributes
    ----------
    summary : str
        The feeds and their incidents, as `abn-drift history` prints them.
    has_failed : bool
        Whether an announcement could not be sent or, with `once`, a feed could not be worked through.
    is_fitting : bool
        Whether a fit still runs in another thread. Nothing is lost if the process ends meanwhile.
    """

    summary: str
    has_failed: bool = False
    is_fitting: bool = False


def watch(plan: Plan, out: TextIO, read_plan: Callable[[], Plan] | None = None) -> Ending:
    """Watch feeds until SIGINT or SIGTERM comes or, with `once`, until all has been read.

    Parameters
    ----------
    plan : Plan
    out : file
        Where announcements are printed. All else goes to the logger "abn_drift.watch".
    read_plan : callable, optional
        Reads the plan's config again, after an edit.
    """
    options = plan.options
    pyav()  # If PyAV is missing, say so now, and not later as a problem of each feed.
    announcer = Announcer(options.state, Targets.of(plan), out)  # A bad URL is refused here.
    with ExitStack() as stack:
        stack.enter_context(logging_warnings())
        stopping = stack.enter_context(_stop_requests())
        storage = StorageGuard(options.state, options.once, stopping, announcer.send_notice)
        history = storage.until_done(lambda: _open_history(options.state, stack))
        if history is None:
            return Ending("It was stopped before any feed was watched.", has_failed=True)
        stack.callback(announcer.stop, is_urgent=True)
        learners = Learners(history, options)
        learners.prepare(history, plan.feeds)
        learners.remove_unused(history)
        feeds = Supervisor(history, learners, _ray_workers() if options.ray else None)
        stack.callback(feeds.close)
        _serve_metrics(options, lambda: storage.is_failing, stack)
        edits = None
        if read_plan is not None and not options.once:
            edits = stack.enter_context(closing(ConfigEdits(plan, read_plan, learners)))

        LOG.info("abn-drift %s is watching %d feed(s).", __version__, len(plan.feeds))
        run = _Run(plan, history, feeds, announcer, storage)
        run.loop(stopping, edits)
        are_all_read = True
        if stopping.is_set():
            LOG.info("Stopping on request (Ctrl-C or SIGTERM).")
        else:
            are_all_read = feeds.report_unread()
            storage.until_done(run.remind)
        if not storage.is_failing:
            storage.until_done(feeds.save)
            storage.until_done(feeds.clear_out)
        are_all_sent = announcer.stop(is_urgent=stopping.is_set())
        run.write_last_page()
        has_failed = storage.is_failing or not (are_all_read and are_all_sent)
        return Ending(summary.as_text(history), has_failed, feeds.is_fitting)


def _open_history(state: Path, stack: ExitStack) -> History:
    """Hold the state folder until the stack closes. After an error it is not held."""
    with ExitStack() as opening:
        history = opening.enter_context(held_history(state))
        found = history.version
        upgrade(history)
        if found != VERSION:
            LOG.info("The history was migrated from version %d to %d.", found, VERSION)
        action_requests.remove_abandoned(history)
        history.config_problem = None
        stack.push(opening.pop_all())
    return history


class _Run:
    """The loop of one `watch`, and what it does between the feeds' turns."""

    def __init__(
        self,
        plan: Plan,
        history: History,
        feeds: Supervisor,
        announcer: Announcer,
        storage: StorageGuard,
    ) -> None:
        self._plan = plan
        self._history = history
        self._feeds = feeds
        self._announcer = announcer
        self._storage = storage
        self._followed: Plan | None = None
        self._page_writer = Worker("page")
        self._page: Future[None] | None = None

    def loop(self, stopping: threading.Event, edits: ConfigEdits | None) -> None:
        """Run rounds until `stopping` is set or, with `once`, all feeds are drained."""
        chores = {self._feeds.clear_out: _CLEAR_OUT_INTERVAL, self._start_page: _PAGE_INTERVAL}
        if not self._plan.options.once:  # With `once`, unread files may yet end an incident.
            chores[self.remind] = _REMINDING_INTERVAL
        due = {chore: time.monotonic() + interval for chore, interval in chores.items()}
        while True:
            is_busy = self._storage.until_done(lambda: self._round(stopping, edits))
            if stopping.is_set():
                return
            if not self._feeds.is_behind_storage:
                self._storage.note_success()
            for chore, interval in chores.items():
                if time.monotonic() > due[chore]:
                    due[chore] = time.monotonic() + interval
                    self._storage.until_done(chore)
            if is_busy:
                continue
            if self._plan.options.once and self._feeds.is_drained:
                return
            stopping.wait(_IDLE_WAIT)

    def remind(self) -> None:
        """Queue a reminder of each open incident that was last announced a day ago."""
        with self._history.transaction():
            self._history.incidents.remind(announced_before=time.time() - _NEARLY_A_DAY)

    def write_last_page(self) -> None:
        """Write the page of `--html`, after any that is under way."""
        self._page_writer.close()
        if self._page is not None:
            self._page.result()
        options = self._plan.options
        if options.html:
            single_file.write(self._history, options.html, options.images)

    def _round(self, stopping: threading.Event, edits: ConfigEdits | None) -> bool:
        if edits is not None:
            self._plan = edits.latest(self._history)
        self._follow_plan()
        if self._feeds.answer_requests():  # A feed has been removed or renamed.
            self._followed = None
            self._follow_plan()
        return self._feeds.step(stopping)

    def _follow_plan(self) -> None:
        if self._followed is self._plan:
            return
        self._feeds.follow(self._plan)
        options = {feed_id: feed.options for feed_id, feed in self._feeds.feeds.items()}
        self._announcer.set_targets(self._history, Targets.of(self._plan), options)
        self._followed = self._plan

    def _start_page(self) -> None:
        if self._plan.options.html and not self._page_writer.is_busy:
            self._page = self._page_writer.submit(partial(_write_page, self._plan.options))


def _write_page(options: Options) -> None:
    assert options.html is not None
    try:
        with History(options.state) as history:
            single_file.write(history, options.html, options.images)
    except (OSError, HistoryUnavailable) as error:
        LOG.warning("The page could not be written: %s", error)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Give an event that SIGINT and SIGTERM set. Python allows that only in the main thread."""
    stopping = threading.Event()
    earlier_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            earlier_handlers[number] = signal.signal(number, lambda *_: stopping.set())
    try:
        yield stopping
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


def _ray_workers() -> Remote:
    from ..distributed.workers import Workers

    return Workers().observe


def _serve_metrics(
    options: Options, is_storage_failing: Callable[[], bool], stack: ExitStack
) -> None:
    """Serve metrics until the stack closes. A port that is taken is an error only if the user chose it."""
    if options.metrics is None and options.once:
        return
    host, port = options.metrics or _DEFAULT_METRICS
    if port == 0:
        return
    try:
        stack.enter_context(metrics.serving(options.state, host, port, is_storage_failing))
    except OSError as error:
        message = (
            f"Metrics cannot be served on {host}:{port}: {error.strerror}. Pass another --metrics."
        )
        if options.metrics:
            raise OSError(message) from error
        LOG.warning("%s", message)
