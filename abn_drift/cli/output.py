"""What a subcommand gives back: its text, in the command line's terms, and its exit status."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

SUCCESS = 0  # For `check`, it means no drift.
DRIFT = 1
ERROR = 2
UNKNOWN = 3  # `check` could test nothing.


class Outcome(NamedTuple):
    """The `text` that a subcommand prints on standard output, and its exit `status`.

    If it `leaves_work` in another thread, the process must end without waiting for that.
    """

    text: str
    status: int = SUCCESS
    leaves_work: bool = False


@contextmanager
def naming_history_errors() -> Iterator[None]:
    """Turn a history that is locked or cannot be written into an error that is shown in one line."""
    from ..store.history import HistoryUnavailable

    try:
        yield
    except HistoryUnavailable as error:
        raise OSError(
            f"Expected a history that can be used, but: {error}. Check the state folder's disk and "
            "permissions, and that no other program holds the history."
        ) from error


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a package that cannot be imported into the advice to install the subcommand's extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{extra} needs {error.name}. Install abn-drift with the extra [{extra}]."
        ) from None


def with_options(text: str) -> str:
    """Rewrite a message of the library with the command's options in place of Python's arguments."""
    text = text.replace("allow_pickle=True", "--allow-pickle")
    # "task='regression'" becomes "--task regression".
    text = re.sub(r"\b(subfolders|task|backend)='(\w+)'", r"--\1 \2", text)
    text = text.replace("classes=['good', 'defect']", "--classes good,defect")
    # "size=" becomes "--size", but "size=224", which reports a value, stays.
    text = re.sub(r"\b(classes|task|size|mean|std|model|backend)=(?!\S*\d)", r"--\1", text)
    return text.replace("output=", "--model-output")
