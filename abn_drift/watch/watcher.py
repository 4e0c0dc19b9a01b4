"""`abn-drift watch`: setting it up, and its loop."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TextIO

from .. import __version__
from ..store.history import History
from . import metrics, page, requests, summary
from .addresses import Address
from .alerts import Announcer
from .encoding import Remote
from .learning import Learner
from .log import LOG, logging_warnings
from .options import Options
from .state_folder import held_history
from .supervisor import Supervisor

_DEFAULT_METRICS = ("127.0.0.1", 9464)  # Only this machine can read them, unless the user says so.
_IDLE_WAIT = 0.1  # Seconds of rest after a round in which no feed had anything to do.
_CLEAR_OUT_INTERVAL = 3600  # Seconds. A clear-out looks for every file that has been read.
_PAGE_INTERVAL = 60  # Seconds.


def watch(addresses: list[Address], options: Options, out: TextIO) -> str:
    """Watch feeds until SIGINT or SIGTERM comes or, with `once`, until all has been read.

    Parameters
    ----------
    addresses : list of Address
    options : Options
    out : file
        Where announcements are printed. All else goes to the logger "abn_drift.watch".

    Returns
    -------
    summary : str
        The feeds and their incidents, as `abn-drift history` prints them.
    """
    # It checks its URLs before anything is written.
    announcer = Announcer(options.state, options.notify, options.notify_pictures, out)
    with ExitStack() as stack:
        stack.enter_context(logging_warnings())
        history = stack.enter_context(held_history(options.state))
        requests.remove_abandoned(history)
        learner = Learner(history, options)
        remote = _ray_workers() if options.ray else None
        feeds = Supervisor(addresses, options, history, learner, remote)
        stack.callback(feeds.close)
        feeds.open()
        _serve_metrics(options, stack)
        stack.callback(announcer.stop)
        announcer.start(history)
        fitter = ThreadPoolExecutor(max_workers=1)
        stack.callback(fitter.shutdown, cancel_futures=True)
        stopping = stack.enter_context(_stop_requests())

        LOG.info("abn-drift %s is watching %d feed(s).", __version__, len(addresses))
        _loop(feeds, history, fitter, options, stopping)
        if stopping.is_set():
            LOG.info("Stopping, as a signal asked.")

        feeds.clear_out()
        if options.html:
            page.write(history, options.html, options.images)
        text = summary.as_text(history)
        if options.once and feeds.has_broken_feed:
            raise OSError(f"{text}\nA feed could not be worked through.")
        return text


def _loop(
    feeds: Supervisor,
    history: History,
    fitter: Executor,
    options: Options,
    stopping: threading.Event,
) -> None:
    """Give the feeds their turns, and between rounds answer requests, clear out and write the page."""
    next_clear_out = time.monotonic() + _CLEAR_OUT_INTERVAL
    next_page = time.monotonic() + _PAGE_INTERVAL
    while not stopping.is_set():
        is_busy = feeds.step(fitter, stopping)
        requests.answer_all(history, feeds.accept)
        if time.monotonic() > next_clear_out:
            next_clear_out = time.monotonic() + _CLEAR_OUT_INTERVAL
            feeds.clear_out()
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


def _serve_metrics(options: Options, stack: ExitStack) -> None:
    """Serve metrics until the stack closes. A port that is taken is an error only if the user chose it."""
    if options.metrics is None and options.once:
        return
    host, port = options.metrics or _DEFAULT_METRICS
    if port == 0:
        return
    try:
        stack.enter_context(metrics.serving(options.state, host, port))
    except OSError as error:
        message = (
            f"Metrics cannot be served on {host}:{port}: {error.strerror}. Pass another --metrics."
        )
        if options.metrics:
            raise OSError(message) from error
        LOG.warning("%s", message)
