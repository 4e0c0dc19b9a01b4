"""Sending the announcements that wait in the history's outbox, until each has been taken."""

from __future__ import annotations

import hashlib
import math
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import apprise

from ..store.history import OPENED, PRINTED, Announcement, History, HistoryUnavailable, Incident
from ..text import printable
from .log import LOG
from .summary import headline

_POLL = 0.2  # Seconds between looks at the outbox.
_LONGEST_WAIT = 600  # Seconds between tries, which double from one.
_LAST_TRIES = 3  # When `watch` stops, which should not take long.
_PATIENCE = 8  # Tries, after which a refused announcement no longer holds up other incidents' news.


class Announcer:
    """Prints each announcement, and sends it to every `--notify` URL.

    Each target has its own thread, so one that is down delays no other. A target gets its news in order.

    Parameters
    ----------
    folder : Path
        The state folder.
    urls : sequence of str
        Apprise URLs. They may hold passwords, and are neither stored nor logged.
    pictures : bool
        Whether to attach its thumbnails to the news that an incident has opened.
    out : file
        Where announcements are printed.
    """

    def __init__(self, folder: Path, urls: Sequence[str], pictures: bool, out: TextIO) -> None:
        self._folder = folder
        self._attaches_pictures = pictures
        self._out = out
        self._services = _services_by_name(urls)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, history: History) -> None:
        """Record the targets, and begin to send, first of all what an earlier run has left."""
        targets = [PRINTED, *self._services]
        with history.transaction():
            history.outbox.set_targets(targets)
            history.outbox.make_all_due()
        for target in targets:
            thread = threading.Thread(
                target=self._serve, args=[target], name=f"announcements to {target}", daemon=True
            )
            thread.start()
            self._threads.append(thread)

    def stop(self) -> None:
        """Stop after a few last tries. What is left waits for the next run."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _serve(self, target: str) -> None:
        with History(self._folder) as history:
            while not self._stopping.wait(_POLL):
                with suppress(HistoryUnavailable):
                    self._send_due(history, target, time.time())
            for attempt in range(_LAST_TRIES):
                time.sleep(attempt)
                if self._send_due(history, target, math.inf):
                    return
        LOG.warning("Announcements to %s could not be sent. They wait for the next run.", target)

    def _send_due(self, history: History, target: str, now: float) -> bool:
        """Send what is due at the Unix time `now`, and return whether nothing is left."""
        held_incidents = set()
        for announcement in history.outbox.waiting_for(target):
            if announcement.incident in held_incidents:
                continue
            if announcement.due <= now and self._try_to_send(history, announcement):
                continue
            held_incidents.add(announcement.incident)
            if announcement.attempts < _PATIENCE:
                break
        return not held_incidents

    def _try_to_send(self, history: History, announcement: Announcement) -> bool:
        """Send an announcement or put it off, and return whether it was sent."""
        with suppress(Exception):  # Its message is not logged, since it may hold a password.
            if self._send(history, announcement):
                history.outbox.mark_sent(announcement)
                return True
        wait = min(2**announcement.attempts, _LONGEST_WAIT)
        history.outbox.mark_failed(announcement, due=time.time() + wait)
        if announcement.attempts == 0:
            LOG.warning(
                "An announcement to %s failed, and will be tried again.", announcement.target
            )
        return False

    def _send(self, history: History, announcement: Announcement) -> bool:
        incident = history.incidents.get(announcement.incident)
        title, body = map(printable, headline(incident, announcement.event))
        if announcement.target == PRINTED:
            with suppress(OSError):  # Nobody may be reading.
                print(f"{title}. {body}", file=self._out, flush=True)
            return True
        with tempfile.TemporaryDirectory() as scratch:
            attachments = []
            if self._attaches_pictures and announcement.event == OPENED:
                attachments = _write_thumbnails(history, incident, Path(scratch))
            is_sent = self._services[announcement.target].notify(
                body,
                title,
                _notify_type(incident, announcement.event),
                body_format=apprise.NotifyFormat.TEXT,
                attach=attachments or None,
            )
        return bool(is_sent)


def _services_by_name(urls: Sequence[str]) -> dict[str, apprise.Apprise]:
    """Open each URL, and name it by its scheme and a hash. A new password leaves the name as it is."""
    services: dict[str, apprise.Apprise] = {}
    for place, url in enumerate(urls, 1):
        service = apprise.Apprise()
        if not service.add(url):
            raise ValueError(
                f"Expected an Apprise URL as --notify number {place}, such as json://host/path."
            )
        masked_url = "".join(each.url(privacy=True).partition("?")[0] for each in service)
        scheme = masked_url.partition(":")[0]
        name = f"{scheme} {hashlib.sha256(masked_url.encode()).hexdigest()[:8]}"
        if name in services:
            name += f" ({place})"
        services[name] = service
    return services


def _notify_type(incident: Incident, event: str) -> apprise.NotifyType:
    if event != OPENED:
        return apprise.NotifyType("success")
    return apprise.NotifyType("failure" if incident.status == "fault" else "warning")


def _write_thumbnails(history: History, incident: Incident, folder: Path) -> list[str]:
    """Write an incident's thumbnails to a folder, and return their paths."""
    paths = []
    for thumbnail in history.thumbnails.of_owner(incident.feed, incident.id):
        path = folder / f"{incident.id}-{thumbnail.slot}.jpg"
        path.write_bytes(thumbnail.jpeg)
        paths.append(str(path))
    return paths
