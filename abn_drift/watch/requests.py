"""`abn-drift accept`: by the `watch` that holds the state folder, or else by the command itself."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..online.monitor import Monitor
from ..store.history import SILENT, History
from ..store.monitors import Shelf

PATIENCE = 120  # Seconds.


def lock_of(folder: Path) -> FileLock:
    """Whoever changes a feed holds it. A kill lets go of it."""
    return FileLock(folder / "watch.lock")


def accept(history: History, feed: dict[str, Any], shelf: Shelf, monitor: Monitor | None) -> str:
    if monitor is None:
        raise ValueError(
            f"Expected a feed that has been learnt, but {feed['name']} is still learning."
        )
    if history.open_id(feed, SILENT):
        raise ValueError(f"Expected a view to accept, but {feed['name']} is silent. Mend it first.")
    ended = monitor.accept()
    for event in ended or ():
        history.end_incident(feed, str(event.incident), event.end, accepted=True)
    shelf.write(monitor)
    feed["status"] = monitor.tally.status
    history.update(feed)
    if ended is None:
        return f"The view of {feed['name']} is normal already."
    return f"The present view of {feed['name']} is normal now. That ended {len(ended)} incident(s)."


def answer(history: History, accepting: Callable[[int], str]) -> None:
    """Answer every request that waits. `accepting` takes a feed's id."""
    for number, feed in history.rows("SELECT id, feed FROM requests WHERE answer IS NULL"):
        with history.transaction():
            try:
                found = accepting(feed), False
            except ValueError as error:
                found = str(error), True
            history.run(
                "UPDATE requests SET answer = ?, is_refused = ? WHERE id = ?", *found, number
            )


def accept_stored(history: History, feed: int) -> str:
    """For a feed that is not being watched."""
    row, shelf = (
        dict(history.rows("SELECT * FROM feeds WHERE id = ?", feed)[0]),
        Shelf(history, feed),
    )
    return accept(history, row, shelf, shelf.read())


def ask(folder: Path, name: str) -> str:
    with History(folder) as history:
        feed = history.value("SELECT id FROM feeds WHERE name = ?", name)
        if feed is None:
            names = [row[0] for row in history.rows("SELECT name FROM feeds")]
            raise ValueError(f"Expected the name of a feed, one of {names}. Pass one of those.")
        number = history.run(
            "INSERT INTO requests (feed, asked) VALUES (?, ?)", feed, time.time()
        ).lastrowid
        try:
            return _awaited(history, folder, number)
        finally:  # Else it could accept some later view, which nobody has seen.
            history.run("DELETE FROM requests WHERE id = ?", number)


def _awaited(history: History, folder: Path, number: int | None) -> str:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            with lock_of(folder).acquire(timeout=0.2):
                answer(history, lambda feed: accept_stored(history, feed))
        except Timeout:
            pass
        text, is_refused = history.rows(
            "SELECT answer, is_refused FROM requests WHERE id = ?", number
        )[0]
        if is_refused:
            raise ValueError(text)
        if text:
            return text
    raise TimeoutError(
        f"The watch on {folder} did not answer in {PATIENCE} s, so nothing was accepted. Try again."
    )
