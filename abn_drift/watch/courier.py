"""Sending one target the announcements that wait in the history's outbox, until it has taken each."""

from __future__ import annotations

import math
import tempfile
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..store.history import ENDED, SILENT, Announcement, History, HistoryUnavailable, Incident
from .announcements import are_joint_silences, message_of
from .log import LOG
from .messages import Failure, Message, Target
from .targets import send
from .thumbnails import WHEN_NOTICED

_POLL = 0.2  # Seconds between looks at the outbox.
_LONGEST_WAIT = 600  # The wait between tries starts at a second, and doubles up to this many.
_NOTICE_RETRY_WAIT = 60  # Seconds between tries of a notice, which is not in the outbox.
_WAITS_BEFORE_EXIT = (0, 1, 2)  # Seconds before each of the tries with which `watch --once` ends.
# After this many tries, a refused announcement no longer holds up those of other incidents.
_TRIES_IN_ORDER = 8
_URGENT_STOP_TIMEOUT = 2  # Seconds for which announcements still go out after a signal.
_LOCK_TIMEOUT = 2  # Seconds for which a locked history is waited for at a time.
# Seconds for which the end of a silence is held back, so that the other feeds of the same outage can share
# its message. Streams connect again within 30 s.
_OUTAGE_END_DELAY = 45


class _Waiting(NamedTuple):
    """An announcement that waits, with its incident."""

    announcement: Announcement
    incident: Incident


class Courier:
    """Sends one target its announcements in order. It has its own thread, so it delays no other target.

    Attributes
    ----------
    target : Target
    illustrated_feeds : collection of int
        The ids of the feeds whose thumbnails are attached to the announcements of an open incident.
    is_paused : bool
        Whether sending is suspended, because the config no longer lists the target.
    has_failed : bool
        Whether any announcement may not have arrived.
    """

    def __init__(self, folder: Path, target: Target) -> None:
        self.target = target
        self.illustrated_feeds: Collection[int] = ()
        self.is_paused = False
        self.has_failed = False
        self._folder = folder
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        # After an urgent stop, the `time.monotonic` from which no more sending begins.
        self._deadline: float | None = None
        self._notices: deque[Message] = deque()
        self._notices_due = 0.0
        self._delaying_since: float | None = None
        # The outcome of the last attempt, until it is stored. With a full disk, no message is then repeated.
        self._unrecorded: tuple[list[Announcement], Failure | None] | None = None

    def start(self) -> None:
        """Begin to send, unless it has begun."""
        if self._thread is None:
            name = f"announcements to {self.target.name}"
            self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
            self._thread.start()

    def add_notice(self, notice: Message) -> None:
        """Send a message that is not in the outbox. Before `start`, this thread sends it."""
        self._notices.append(notice)
        if self._thread is None:
            self._send_notices()

    def ask_to_stop(self, is_urgent: bool) -> None:
        """Have the thread try once more to send what waits, or a few times unless `is_urgent`, and end."""
        if is_urgent:
            self._deadline = time.monotonic() + _URGENT_STOP_TIMEOUT
        self._stopping.set()

    def join(self) -> None:
        """Wait until it has stopped."""
        if self._thread is not None:
            self._thread.join()

    def _send_notices(self) -> None:
        while self._notices and time.monotonic() >= self._notices_due:
            failure = send(self.target, self._notices[0])
            if failure is None or failure.may_have_arrived:
                self._notices.popleft()
            else:
                self._notices_due = time.monotonic() + _NOTICE_RETRY_WAIT

    def _serve(self) -> None:
        """Send until asked to stop. While the history cannot be used, it is opened again and again."""
        while not self._stopping.wait(_POLL):
            with suppress(HistoryUnavailable), self._open_history() as history:
                while not self._stopping.wait(_POLL):
                    self._send_notices()
                    self._send_due(history, time.time())
            self._send_notices()
        is_all_sent = False
        with suppress(HistoryUnavailable), self._open_history() as history:
            is_all_sent = self._send_before_exit(history)
        self._send_notices()
        if not is_all_sent:
            self.has_failed = True
            LOG.warning("Announcements to %s wait for the next run.", self.target.name)

    def _open_history(self) -> History:
        return History(self._folder, patience=_LOCK_TIMEOUT)

    def _send_before_exit(self, history: History) -> bool:
        """Try to send all that waits, even if it is not due yet, and return whether nothing is left."""
        if self._deadline is not None:  # After a signal, there is only time for what is due.
            return self._send_due(history, time.time())
        for wait in _WAITS_BEFORE_EXIT:
            time.sleep(wait)
            if self._send_due(history, math.inf):
                return True
        return False

    def _send_due(self, history: History, now: float) -> bool:
        """Send what is due at the Unix time `now`, and return whether nothing is left."""
        self._record_attempt(history)
        with history.snapshot():
            announcements = history.outbox.waiting_for(self.target.name)
            waiting = [
                _Waiting(each, history.incidents.get(each.incident)) for each in announcements
            ]
        is_all_sent = True
        while waiting and not self.is_paused:
            if self._deadline is not None and time.monotonic() > self._deadline:
                return False
            first = waiting[0].announcement
            batch = self._next_batch(waiting)
            if not self._waits_for_more(history, batch):
                if first.due <= now and self._announce(history, batch):
                    waiting = [each for each in waiting if each not in batch]
                    continue
                if first.attempts < _TRIES_IN_ORDER:
                    return False
            # The batch is passed over, and with it all later announcements of its incidents.
            is_all_sent = False
            held = {each.incident.id for each in batch}
            waiting = [each for each in waiting if each.incident.id not in held]
        return is_all_sent

    def _next_batch(self, waiting: list[_Waiting]) -> list[_Waiting]:
        """Return the first announcement. That of a silence is joined by those of the same outage."""
        first = waiting[0]
        if not self.target.takes_joint_messages or first.incident.key != SILENT:
            return [first]
        next_of_feed: dict[int, _Waiting] = {}
        for each in waiting:
            if each.incident.key == SILENT:
                next_of_feed.setdefault(each.incident.feed, each)
        return [
            each
            for each in next_of_feed.values()
            if each.announcement.event == first.announcement.event
            and are_joint_silences(first.incident, each.incident)
        ]

    def _waits_for_more(self, history: History, batch: list[_Waiting]) -> bool:
        """Return whether the end of a silence should wait a moment, as other feeds may be coming back."""
        announcement, incident = batch[0]
        if announcement.event != ENDED or incident.key != SILENT:
            return False
        if not self.target.takes_joint_messages or self._stopping.is_set():
            return False
        still_silent = history.incidents.open_with_key(SILENT)
        if not any(are_joint_silences(incident, other) for other in still_silent):
            return False
        if self._delaying_since is None:
            self._delaying_since = time.monotonic()
        return time.monotonic() < self._delaying_since + _OUTAGE_END_DELAY

    def _announce(self, history: History, batch: list[_Waiting]) -> bool:
        """Send a batch as one message, and return False if that must be tried again."""
        announcement, incident = batch[0]
        message = message_of([each.incident for each in batch], announcement.event)
        is_illustrated = (
            incident.feed in self.illustrated_feeds
            and announcement.event != ENDED
            and len(batch) == 1
        )
        with _thumbnails(history, incident, is_illustrated) as paths:
            failure = send(self.target, message._replace(attachments=paths))
        self._unrecorded = [each.announcement for each in batch], failure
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
        if failure is None and announcement.event == ENDED and incident.key == SILENT:
            self._delaying_since = None
        self._record_attempt(history)
        return failure is None or failure.may_have_arrived

    def _record_attempt(self, history: History) -> None:
        """Store the outcome of the last attempt in the outbox, unless that has been done."""
        if self._unrecorded is None:
            return
        announcements, failure = self._unrecorded
        with history.transaction():
            for announcement in announcements:
                if failure is None:
                    history.outbox.mark_sent(announcement)
                elif failure.may_have_arrived:
                    history.outbox.mark_failed(announcement, math.inf, failure.reason)
                else:
                    wait = min(2**announcement.attempts, _LONGEST_WAIT)
                    history.outbox.mark_failed(announcement, time.time() + wait, failure.reason)
        self._unrecorded = None


@contextmanager
def _thumbnails(history: History, incident: Incident, are_wanted: bool) -> Iterator[list[str]]:
    """Give the paths of an incident's thumbnails, as temporary files. With a full disk there are none."""
    paths = []
    with ExitStack() as stack:
        if are_wanted:
            with suppress(OSError):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                for thumbnail in history.thumbnails.of_owner(incident.feed, incident.id):
                    if thumbnail.slot <= WHEN_NOTICED:
                        path = folder / f"{incident.id}-{thumbnail.slot}.jpg"
                        path.write_bytes(thumbnail.jpeg)
                        paths.append(str(path))
        yield paths
