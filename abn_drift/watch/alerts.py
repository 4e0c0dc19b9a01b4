"""Sending the announcements that wait in the history's outbox, until each has been taken."""

from __future__ import annotations

import math
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ..store.history import OPENED, PRINTED, Announcement, History, HistoryUnavailable, Incident
from ..text import printable
from .log import LOG
from .messages import Failure, Message, Target
from .recipients import recipients_of
from .summary import as_fields, headline
from .webhooks import Webhook

_POLL = 0.2  # Seconds between looks at the outbox.
_LONGEST_WAIT = 600  # Seconds between tries, which double from one.
_LAST_TRIES = 3  # When `watch --once` has read all.
_PATIENCE = 8  # Tries, after which a refused announcement no longer holds up other incidents' news.
_HURRY = 2  # Seconds for which announcements still go out after a signal.
_LOCK_PATIENCE = 2  # Seconds for which a locked history is waited for at a time.


class _Printer:
    """The target that prints."""

    name = PRINTED

    def __init__(self, out: TextIO) -> None:
        self._out = out

    def send(self, message: Message) -> None:
        with suppress(OSError):  # Nobody may be reading.
            print(f"{message.title}. {message.text}", file=self._out, flush=True)


class Announcer:
    """Prints each announcement, and sends it to every target.

    Parameters
    ----------
    folder : Path
        The state folder.
    targets : sequence of Target
    pictures : bool
        Whether to attach its thumbnails to the news that an incident has opened.
    out : file
        Where announcements are printed.
    """

    def __init__(
        self, folder: Path, targets: Sequence[Target], pictures: bool, out: TextIO
    ) -> None:
        self._couriers = [
            _Courier(folder, _Printer(out), attaches_pictures=False),
            *(_Courier(folder, target, pictures) for target in targets),
        ]
        self._is_started = False

    def start(self, history: History) -> None:
        """Record the targets, and begin to send, first of all what an earlier run has left."""
        with history.transaction():
            history.outbox.set_targets([courier.target.name for courier in self._couriers])
        for courier in self._couriers:
            courier.thread.start()
        self._is_started = True

    def tell(self, title: str, body: str, is_good_news: bool) -> None:
        """Announce something that the history cannot hold, since it cannot be written."""
        notice = Message(title, body, "success" if is_good_news else "failure", "notice")
        for courier in self._couriers:
            courier.notices.append(notice)
            if not self._is_started:
                courier.send_notices()

    def stop(self, is_urgent: bool = False) -> bool:
        """Stop after a few last tries, or one if it `is_urgent`, and return whether all was taken.

        What is left waits for the next run.
        """
        for courier in self._couriers:
            courier.last_tries = 1 if is_urgent else _LAST_TRIES
            if is_urgent:
                courier.deadline = time.monotonic() + _HURRY
            courier.stopping.set()
        for courier in self._couriers:
            if self._is_started:
                courier.thread.join()
        return not any(courier.has_failed for courier in self._couriers)


class _Courier:
    """Gives one target its news in order, from a thread of its own, so one that is down delays no other."""

    def __init__(self, folder: Path, target: Target, attaches_pictures: bool) -> None:
        self.target = target
        self.thread = threading.Thread(
            target=self._serve, name=f"announcements to {target.name}", daemon=True
        )
        self.stopping = threading.Event()
        self.last_tries = 1
        self.deadline = math.inf  # By `time.monotonic`. No sending begins after it.
        self.has_failed = False
        self.notices: deque[Message] = deque()
        self._folder = folder
        self._attaches_pictures = attaches_pictures
        self._notices_due = 0.0
        # What has come of the last attempt, until the history has taken that. So a full disk repeats nothing.
        self._unrecorded: tuple[Announcement, Failure | None] | None = None

    def send_notices(self) -> None:
        """Send the notices that wait in memory, unless the last attempt has only just failed."""
        while self.notices and time.monotonic() >= self._notices_due:
            failure = _send(self.target, self.notices[0])
            if failure is None or failure.may_have_arrived:
                self.notices.popleft()
            else:
                self._notices_due = time.monotonic() + _LONGEST_WAIT / 10

    def _serve(self) -> None:
        """Send until `stopping` is set. While the history cannot be used, it is opened again and again."""
        is_clear = False
        is_last = False
        while not is_last:
            is_last = self.stopping.wait(_POLL)  # It then gets one more chance.
            with (
                suppress(HistoryUnavailable),
                History(self._folder, patience=_LOCK_PATIENCE) as history,
            ):
                while not self.stopping.wait(_POLL):
                    self.send_notices()
                    self._send_due(history, time.time())
                is_last = True
                is_clear = self._send_last(history)
            self.send_notices()
        if not is_clear:
            self.has_failed = True
            LOG.warning("Announcements to %s wait for the next run.", self.target.name)

    def _send_last(self, history: History) -> bool:
        for attempt in range(self.last_tries):
            time.sleep(attempt)
            # In a hurry, what has just failed is not tried again.
            if self._send_due(history, math.inf if self.last_tries > 1 else time.time()):
                return True
        return False

    def _send_due(self, history: History, now: float) -> bool:
        """Send what is due at the Unix time `now`, and return whether nothing is left."""
        self._record_attempt(history)
        held_incidents = set()
        for announcement in history.outbox.waiting_for(self.target.name):
            if time.monotonic() > self.deadline:
                return False
            if announcement.incident in held_incidents:
                continue
            if announcement.due <= now and self._announce(history, announcement):
                continue
            held_incidents.add(announcement.incident)
            if announcement.attempts < _PATIENCE:
                break
        return not held_incidents

    def _announce(self, history: History, announcement: Announcement) -> bool:
        """Send an announcement or put it off, and return whether it is over and done with."""
        incident = history.incidents.get(announcement.incident)
        title, body = map(printable, headline(incident, announcement.event))
        kind = _kind_of(incident, announcement.event)
        with _thumbnails(history, incident, self._attaches_pictures and kind != "success") as paths:
            message = Message(title, body, kind, announcement.event, as_fields(incident), paths)
            failure = _send(self.target, message)
        self._unrecorded = announcement, failure
        if failure is not None and failure.may_have_arrived:
            self.has_failed = True
            LOG.warning(
                "An announcement to %s may have arrived, and is not sent again. %s",
                self.target.name,
                failure.reason,
            )
        elif failure is not None and failure.reason != announcement.reason:
            LOG.warning(
                "An announcement to %s failed, and will be tried again. %s",
                self.target.name,
                failure.reason,
            )
        self._record_attempt(history)
        return failure is None or failure.may_have_arrived

    def _record_attempt(self, history: History) -> None:
        if self._unrecorded is None:
            return
        announcement, failure = self._unrecorded
        if failure is None:
            history.outbox.mark_sent(announcement)
        elif failure.may_have_arrived:
            history.outbox.mark_failed(announcement, math.inf, failure.reason)
        else:
            wait = min(2**announcement.attempts, _LONGEST_WAIT)
            history.outbox.mark_failed(announcement, time.time() + wait, failure.reason)
        self._unrecorded = None


def targets_of(notify: Sequence[str], webhooks: Sequence[str] = ()) -> list[Target]:
    """Check the URLs of `--notify` and `--webhook`, and return their targets. Nothing is sent."""
    targets: list[Target] = [*recipients_of(notify)]
    for place, url in enumerate(webhooks, 1):
        webhook = Webhook(url)
        if any(webhook.name == target.name for target in targets):
            webhook.name += f" ({place})"
        targets.append(webhook)
    return targets


def send_tests(targets: Sequence[Target]) -> dict[str, Failure | None]:
    """Send each target one message, and return what came of it by the target's name."""
    text = "This is how a camera's incidents will reach you. Nothing is wrong."
    message = Message("watch: a test", text, "success", "test")
    return {target.name: _send(target, message) for target in targets}


def _send(target: Target, message: Message) -> Failure | None:
    try:
        return target.send(message)
    except Exception as error:  # Its words may hold a password.
        return Failure(f"Sending it raised {type(error).__name__}.")


def _kind_of(incident: Incident, event: str) -> str:
    if event != OPENED:
        return "success"
    return "failure" if incident.status == "fault" else "warning"


@contextmanager
def _thumbnails(history: History, incident: Incident, are_wanted: bool) -> Iterator[list[str]]:
    """Give the paths of an incident's thumbnails, as temporary files. With a full disk there are none."""
    paths = []
    with ExitStack() as stack:
        thumbnails = history.thumbnails.of_owner(incident.feed, incident.id) if are_wanted else []
        with suppress(OSError):
            folder = (
                Path(stack.enter_context(tempfile.TemporaryDirectory())) if thumbnails else Path()
            )
            for thumbnail in thumbnails:
                path = folder / f"{incident.id}-{thumbnail.slot}.jpg"
                path.write_bytes(thumbnail.jpeg)
                paths.append(str(path))
        yield paths
