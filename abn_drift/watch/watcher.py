"""`abn-drift watch`: setting it up, and its loop."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from .. import __version__
from ..images.decoding import pyav
from ..store.history import VERSION, History
from . import metrics, page, requests, summary
from .addresses import Address, with_own_names
from .alerts import Announcer, targets_of
from .encoding import Remote
from .learning import Learner
from .log import LOG, logging_warnings
from .options import Options
from .state_folder import held_history, upgrade
from .storage import StorageGuard
from .supervisor import Supervisor

_DEFAULT_METRICS = ("127.0.0.1", 9464)  # Only this machine can read them, unless the user says so.
_IDLE_WAIT = 0.1  # Seconds of rest after a round in which no feed had anything to do.
_CLEAR_OUT_INTERVAL = 3600  # Seconds.
_PAGE_INTERVAL = 60  # Seconds.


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


def watch(addresses: list[Address], options: Options, out: TextIO) -> Ending:
    """Watch feeds until SIGINT or SIGTERM comes or, with `once`, until all has been read.

    Parameters
    ----------
    addresses : list of Address
    options : Options
    out : file
        Where announcements are printed. All else goes to the logger "abn_drift.watch".
    """
    pyav()  # If it is missing, that is said now, and not as a problem of a feed.
    # The URLs are checked before anything is written.
    targets = targets_of(options.notify, options.webhooks)
    announcer = Announcer(options.state, targets, options.notify_pictures, out)
    with ExitStack() as stack:
        stack.enter_context(logging_warnings())
        stopping = stack.enter_context(_stop_requests())
        storage = StorageGuard(options.state, options.once, stopping, announcer.tell)
        history = storage.until_done(lambda: _open_history(options.state, announcer, stack))
        if history is None:
            return Ending("It was stopped before any feed was watched.", has_failed=True)
        stack.callback(announcer.stop, is_urgent=True)
        tags = {feed.name: feed.address_tag for feed in history.feeds.all()}
        addresses = with_own_names(addresses, tags)
        remote = _ray_workers() if options.ray else None
        feeds = Supervisor(addresses, options, history, Learner(history, options), remote)
        stack.callback(feeds.close)
        _serve_metrics(options, lambda: storage.is_failing, stack)

        LOG.info("abn-drift %s is watching %d feed(s).", __version__, len(addresses))
        storage.until_done(feeds.open)
        _loop(feeds, history, storage, options, stopping)
        are_all_read = True
        if stopping.is_set():
            LOG.info("Stopping, as a signal asked.")
        else:
            are_all_read = feeds.report_unread()
        if not storage.is_failing:
            storage.until_done(feeds.clear_out)
        are_all_sent = announcer.stop(is_urgent=stopping.is_set())
        if options.html:
            page.write(history, options.html, options.images)
        has_failed = storage.is_failing or not (are_all_read and are_all_sent)
        return Ending(summary.as_text(history), has_failed, feeds.is_fitting)


def _open_history(state: Path, announcer: Announcer, stack: ExitStack) -> History:
    """Hold the state folder until the stack closes, and begin to announce. After an error it is not held."""
    with ExitStack() as opening:
        history = opening.enter_context(held_history(state))
        found = history.version
        upgrade(history)
        if found != VERSION:
            LOG.info("The history was migrated from version %d to %d.", found, VERSION)
        requests.remove_abandoned(history)
        announcer.start(history)
        stack.push(opening.pop_all())
    return history


def _loop(
    feeds: Supervisor,
    history: History,
    storage: StorageGuard,
    options: Options,
    stopping: threading.Event,
) -> None:
    """Give the feeds their turns, and between rounds answer requests, clear out and write the page."""
    next_clear_out = time.monotonic() + _CLEAR_OUT_INTERVAL
    next_page = time.monotonic() + _PAGE_INTERVAL

    def one_round() -> bool:
        feeds.answer_requests()
        return feeds.step(stopping)

    while True:
        is_busy = storage.until_done(one_round)
        if stopping.is_set():
            return
        if not feeds.is_behind_storage:
            storage.note_success()
        if time.monotonic() > next_clear_out:
            next_clear_out = time.monotonic() + _CLEAR_OUT_INTERVAL
            storage.until_done(feeds.clear_out)
        if options.html and time.monotonic() > next_page:
            next_page = time.monotonic() + _PAGE_INTERVAL
            try:
                page.write(history, options.html, options.images)
            except OSError as error:
                LOG.warning("The page could not be written: %s", error)
        if is_busy:
            continue
        if options.once and feeds.is_drained:
            return
        stopping.wait(_IDLE_WAIT)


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
    from ..distributed import Workers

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
