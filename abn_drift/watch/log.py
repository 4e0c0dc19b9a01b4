"""The log of `watch`: the logger "abn_drift.watch", which no password reaches."""

from __future__ import annotations

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from ..cautions import DriftWarning
from ..text import printable

LOG = logging.getLogger("abn_drift.watch")
# The errors that a user's input or setup causes. Their messages are shown with no type and no traceback.
EXPLAINED_ERRORS = (ValueError, TypeError, OSError, ImportError)

# A URL, or "user:password@host". A password can hold any character, so the rest of the message goes too.
# Unlike `urls.without_urls`, it spares any other word with an at sign, such as the name of a file.
_SECRET = re.compile(r"(\S*://|\S+:\S+@).*")


def _make_safe(record: logging.LogRecord) -> bool:
    """Make a record one printable line with no URL in it, before any handler sees it."""
    record.msg = _SECRET.sub("(a URL, left out)", printable(record.getMessage()))
    record.args = ()
    return True


LOG.addFilter(_make_safe)


@contextmanager
def logging_warnings() -> Iterator[None]:
    """Send every `DriftWarning`, from any thread, to the log. Other warnings are shown as before."""
    with warnings.catch_warnings():
        show_as_before = warnings.showwarning

        def show(message: Any, category: type[Warning], *where: Any) -> None:
            if issubclass(category, DriftWarning):
                LOG.warning("%s", message)
            else:
                show_as_before(message, category, *where)

        warnings.simplefilter("always", DriftWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextmanager
def logging_to(stream: TextIO) -> Iterator[None]:
    """Write the log to a stream alone, with times and levels. A thread that crashes is logged too."""
    handler = logging.StreamHandler(stream)
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    before = LOG.level, LOG.propagate, threading.excepthook
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    LOG.propagate = False
    threading.excepthook = _log_crash
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        level, LOG.propagate, threading.excepthook = before
        LOG.setLevel(level)


def _log_crash(crash: threading.ExceptHookArgs) -> None:
    name = crash.thread.name if crash.thread else "unknown"
    LOG.error("The thread %r stopped: %r", name, crash.exc_value)
