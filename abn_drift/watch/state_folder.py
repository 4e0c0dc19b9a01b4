"""Taking hold of a state folder, which only one process may change at a time."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..atomic import PRIVATE_FILE, PRIVATE_FOLDER, make_folder
from ..store.history import FILE, NEW_FILE, History

_LOCK_FILE = "watch.lock"
_VIEWED_FILE = "viewed"
_VIEWED_INTERVAL = 10  # Seconds. The file `viewed` is touched no more often, to spare the disk.
_LOCK_TIMEOUT = 3  # Seconds. An `accept` may be holding the lock for a moment.
_PROBE_TIMEOUT = 0.05  # Seconds. Another page may be asking whether the lock is free.
_HISTORY_TIMEOUT = 2  # Seconds for which a locked history is waited for, before a signal is heeded.


def lock_of(folder: Path) -> FileLock:
    """Return the lock that whoever changes a feed must hold. A killed process lets go of it."""
    return FileLock(folder / _LOCK_FILE)


def is_held(folder: Path) -> bool:
    """Return whether a `watch` runs on a state folder."""
    try:
        with lock_of(folder).acquire(timeout=_PROBE_TIMEOUT):
            return False
    except Timeout:
        return True


def note_viewed(folder: Path) -> None:
    """Let `watch` know that a page is open, so that it keeps its pictures fresh."""
    if seconds_since_viewed(folder) > _VIEWED_INTERVAL:
        with suppress(OSError):
            (folder / _VIEWED_FILE).touch()


def seconds_since_viewed(folder: Path) -> float:
    """Return about how long ago a page was last shown, which may be infinite."""
    try:
        return time.time() - (folder / _VIEWED_FILE).stat().st_mtime
    except OSError:
        return math.inf


def folder_of_network(state: Path, number: int) -> Path:
    """Return where a state folder keeps one of its networks, as a saved detector."""
    return state / (f"network-{number}" if number else "network")


@contextmanager
def held_history(folder: Path) -> Iterator[History]:
    """Lock a new or an earlier state folder, and give its history, once that has been found whole."""
    if not _is_usable(folder):
        raise FileExistsError(
            f"Expected --state to be new, empty or an earlier watch's, but {folder} holds something else, "
            f"and no {FILE}. Restore that, or choose another folder."
        )
    make_folder(folder, PRIVATE_FOLDER)
    lock = lock_of(folder)
    try:
        held = lock.acquire(timeout=_LOCK_TIMEOUT)
    except Timeout:
        raise OSError(
            f"Another watch is using {folder}. Stop it, or give this one its own --state."
        ) from None
    with held:
        if not (folder / FILE).exists():
            _make_private(folder)
        with History(folder, create=True, patience=_HISTORY_TIMEOUT) as history:
            history.require_whole()
            yield history


def upgrade(history: History) -> None:
    """Bring a history to the present version. The caller holds the lock.

    Version 1 let every user read the folder. A later one is left as its owner has set it.
    """
    if history.version == 1:
        _make_private(history.folder)
    history.upgrade()


def _make_private(folder: Path) -> None:
    for path in [folder, *folder.glob(f"{FILE}*")]:
        with suppress(PermissionError):  # A volume may belong to another user.
            path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)


def _is_usable(folder: Path) -> bool:
    """Return whether a folder has a history, or holds nothing of anyone else's."""
    if folder.is_file():
        return False
    if (folder / FILE).exists():
        return True
    return all(
        path.name.startswith((_LOCK_FILE, NEW_FILE, "lost+found")) for path in folder.glob("*")
    )
