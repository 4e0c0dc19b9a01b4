"""Sends the announcements that wait in the history, until each has been taken."""

from __future__ import annotations

import hashlib
import sqlite3
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import apprise

from ..cautions import caution
from ..store.history import PRINTED, History
from ..text import printable
from .summary import headline

_LONGEST_WAIT = 600  # Seconds between tries, which double from one.
_LAST_TRIES = 3
_PATIENCE = 8  # Tries, after which one that is refused no longer holds up other incidents' news.


class Announcer:
    """Each target has a thread, so one that is down delays no other. A target gets its news in order."""

    def __init__(self, folder: Path, urls: Sequence[str], pictures: bool, out: TextIO) -> None:
        self.folder, self.pictures, self.out = folder, pictures, out
        self._targets: dict[str, Any] = {PRINTED: None}
        for place, url in enumerate(urls, 1):
            target = apprise.Apprise()
            if not target.add(url):
                raise ValueError(
                    f"Expected an Apprise URL as --notify number {place}, such as json://host/path."
                )
            private = "".join(each.url(privacy=True).partition("?")[0] for each in target)
            name = f"{private.partition(':')[0]} {hashlib.sha256(private.encode()).hexdigest()[:8]}"
            self._targets[f"{name} ({place})" if name in self._targets else name] = target
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._serve, args=[n], daemon=True) for n in self._targets
        ]

    def start(self, history: History) -> None:
        with history.transaction():
            history.targets = list(self._targets)
            history.run("UPDATE announcements SET due = 0")
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """After a few last tries. What is left waits for the next run."""
        self._stopping.set()
        for thread in self._threads:
            if thread.ident:
                thread.join()

    def _serve(self, target: str) -> None:
        with History(self.folder) as history:
            while not self._stopping.wait(0.2):
                with suppress(sqlite3.OperationalError):  # Busy or full, for now.
                    self._send_due(history, target, time.time())
            for attempt in range(_LAST_TRIES):
                time.sleep(attempt)
                if self._send_due(history, target, float("inf")):
                    return
            caution(f"Announcements to {target} could not be sent. They wait for the next run.")

    def _send_due(self, history: History, target: str, now: float) -> bool:
        """Whether none is left."""
        held = set()
        for row in history.rows(
            "SELECT rowid, * FROM announcements WHERE target = ? ORDER BY rowid", target
        ):
            if row["incident"] in held:
                continue
            if row["due"] <= now and self._is_sent(history, row):
                continue
            held.add(row["incident"])
            if row["attempts"] < _PATIENCE:
                break
        return not held

    def _is_sent(self, history: History, row: Any) -> bool:
        with suppress(Exception):  # Its words may hold the target's password.
            if self._send(history, row):
                history.run("DELETE FROM announcements WHERE rowid = ?", row["rowid"])
                return True
        due = time.time() + min(2 ** min(row["attempts"], 20), _LONGEST_WAIT)
        history.run(
            "UPDATE announcements SET attempts = attempts + 1, due = ? WHERE rowid = ?",
            due,
            row["rowid"],
        )
        if not row["attempts"]:
            caution(f"An announcement to {row['target']} failed, and will be tried again.")
        return False

    def _send(self, history: History, row: Any) -> bool:
        (incident,) = history.incidents("incidents.id = ?", row["incident"])
        title, body = map(printable, headline(incident, row["event"]))
        if row["target"] == PRINTED:
            with suppress(OSError):  # Nobody may be reading.
                print(f"{title}. {body}", file=self.out, flush=True)
            return True
        is_news = row["event"] == "opened"
        kind = {"fault": "failure"}.get(incident["status"], "warning") if is_news else "success"
        with tempfile.TemporaryDirectory() as folder:
            shown = "SELECT slot, jpeg FROM pictures WHERE feed = ? AND owner = ?"
            paths = []
            for slot, jpeg in history.rows(shown, incident["feed"], incident["id"]) * (
                self.pictures and is_news
            ):
                paths.append(Path(folder, f"{incident['id']}-{slot}.jpg"))
                paths[-1].write_bytes(jpeg)
            options = {
                "body_format": apprise.NotifyFormat.TEXT,
                "attach": list(map(str, paths)) or None,
            }
            return bool(
                self._targets[row["target"]].notify(
                    body, title, apprise.NotifyType(kind), **options
                )
            )
