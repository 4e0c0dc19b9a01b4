"""Taking hold of a state folder, which only one process may change at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..atomic import make_folder
from ..store.history import FILE, VERSION, History
from .log import LOG

_LOCK_FILE = "watch.lock"
_LOCK_TIMEOUT = 3  # Seconds. An `accept` may be holding the lock for a moment.


def lock_of(folder: Path) -> FileLock:
    """Return the lock that whoever changes a feed must hold. A killed process lets go of it."""
    return FileLock(folder / _LOCK_FILE)


@contextmanager
def held_history(folder: Path) -> Iterator[History]:
    """Lock a new or an earlier state folder, and give its history, brought to the present version."""
    if not _is_usable(folder):
        raise FileExistsError(
            f"Expected --state to be new, empty or an earlier watch's, but {folder} holds something else."
        )
    make_folder(folder)
    lock = lock_of(folder)
    try:
        held = lock.acquire(timeout=_LOCK_TIMEOUT)
    except Timeout:
        raise OSError(
            f"Another watch is using {folder}. Stop it, or give this one its own --state."
        ) from None
    with held, History(folder, create=True) as history:
        found = history.version
        history.upgrade()
        if found != VERSION:
            LOG.info("The history was migrated from version %d to %d.", found, VERSION)
        yield history


def _is_usable(folder: Path) -> bool:
    """Return whether a folder has a history, or holds nothing of anyone else's."""
    if folder.is_file():
        return False
    if (folder / FILE).exists():
        return True
    return all(path.name in (_LOCK_FILE, "lost+found") for path in folder.glob("*"))
