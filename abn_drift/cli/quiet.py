"""Keeping the frameworks' chatter off the terminal while a subcommand runs."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from ..cautions import DriftWarning
from ..text import printable
from ..watch.log import logging_to, logging_warnings

_STDERR = 2  # The file descriptor.
_QUIET_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@contextmanager
def showing_progress() -> Iterator[None]:
    """Let only progress bars and each distinct `DriftWarning` reach standard error."""
    with _silenced() as stderr, redirect_stderr(stderr):

        def show(message: Any, category: type[Warning], *_: Any) -> None:
            if issubclass(category, DriftWarning):
                print(f"warning: {printable(str(message))}", file=stderr)

        warnings.showwarning = show  # type: ignore[assignment]
        warnings.filterwarnings("default", category=DriftWarning)
        logging.disable()
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)


@contextmanager
def showing_log() -> Iterator[None]:
    """Let only the log of `watch` reach standard error. What libraries log may hold a URL's password."""
    with _silenced() as stderr, logging_to(stderr), logging_warnings():
        yield


@contextmanager
def _silenced() -> Iterator[TextIO]:
    """Discard all warnings and whatever is printed, and give the only way to the real standard error.

    The frameworks' compiled code writes to the file descriptor itself, so that is redirected too.
    """
    for name, value in _QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with (
        open(os.devnull, "w", errors="backslashreplace") as null,
        open(os.dup(_STDERR), "w", errors="backslashreplace") as stderr,
        redirect_stdout(null),
        redirect_stderr(null),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        os.dup2(null.fileno(), _STDERR)
        try:
            yield stderr
        finally:
            os.dup2(stderr.fileno(), _STDERR)
