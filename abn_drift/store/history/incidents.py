"""The record of an incident, and the queries on incidents."""

from __future__ import annotations

import hashlib
import time
from dataclasses import dataclass, field
from typing import Any

from .database import Database, Queries
from .feeds import FeedRecord
from .outbox import ENDED, OPENED, REMINDER, OutboxQueries

SILENT = "silent"  # The key and the cause of the incident of a feed that sends nothing.
BROKEN = "error"  # The key of the incident of a feed whose steps keep failing, and its cause.
UNLEARNT = "unlearnt"  # The key of the incident of a feed whose frames could not be learnt.

_ID_LENGTH = 10  # Hexadecimal digits.


@dataclass(frozen=True)
class IncidentDescription:
    """What the user is told of an incident. The fields are those of `abn-drift history --json`.

    `marks` says what to show on its pictures. It is the JSON of a `recording.marks.Marks`.
    """

    status: str
    cause_kind: str
    cause: str
    action: str
    harm: str
    harm_level: str
    marks: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Incident(IncidentDescription):
    """A stretch of time in which a feed was not normal.

    Attributes
    ----------
    id : str
        The name by which the user knows it.
    feed : int
    feed_name : str
    key : str
        Its name among the feed's open incidents: the session's number for it, or a key such as `SILENT`.
    start, noticed : float
        The feed times at which it began and at which it was opened.
    end : float or None
        The feed time at which it ended. It is None while the incident is open.
    accepted : bool
        Whether it ended because the user accepted the view.
    view : int or None
        The number of the view that was then accepted, from 1, or 0 for one that took the place of what the
        feed was learning. It is -1 if version 1 did not count it, and None once the feed has been learnt
        again.
    is_relearnt : bool
        Whether it ended because the feed is learnt again.
    is_acknowledged : bool
        Whether the user has said that no reminders are needed.
    """

    id: str
    feed: int
    feed_name: str
    key: str
    start: float
    noticed: float
    end: float | None
    accepted: bool
    view: int | None
    is_relearnt: bool
    is_acknowledged: bool

    @property
    def is_of_picture(self) -> bool:
        """Whether the feed's session opened it, for what the images show."""
        return self.key.isdecimal()

    @property
    def needs_reminders(self) -> bool:
        """Whether a reminder of it is sent once a day. A change that is no fault can wait."""
        return self.end is None and self.status != "changed" and not self.is_acknowledged


class IncidentQueries(Queries):
    """The incidents of all feeds. Opening or ending one also puts its announcements in the outbox.

    An incident that is *held* has yet to last for as long as its feed asks. It is neither listed nor
    announced, and if it ends meanwhile it leaves no trace.
    """

    def __init__(self, database: Database, outbox: OutboxQueries) -> None:
        super().__init__(database)
        self._outbox = outbox

    def open(
        self,
        feed: FeedRecord,
        key: str,
        description: IncidentDescription,
        *,
        start: float,
        noticed: float,
        is_held: bool = False,
    ) -> str:
        """Open an incident, and return its id. A replay of the same images gives it the same id.

        If the feed has an open incident with this `key`, that one only takes the new description, and is
        not announced again.

        Parameters
        ----------
        feed : FeedRecord
            Its count of incidents is raised. The caller saves it, in the same transaction.
        key : str
            The incident's name among the feed's open ones.
        description : IncidentDescription
        start, noticed : float
            Feed times.
        is_held : bool, default=False
            Whether to hold the incident until `release` is called for it.
        """
        incident = self.open_id(feed.id, key)
        if incident is not None:
            self._db.update("incidents", incident, vars(description))
            return incident
        incident = self._new_id(f"{feed.name} {feed.incidents + 1} {start}")
        row = {"id": incident, "feed": feed.id, "key": key, "start": start, "noticed": noticed}
        self._db.put("incidents", {**row, **vars(description), "is_held": True})
        if not is_held:
            self._publish(feed, incident, noticed)
        return incident

    def release(self, feed: FeedRecord, began_by: float, now: float) -> None:
        """Stop holding the incidents that began by a feed time. They count as noticed `now`."""
        query = "SELECT id FROM incidents WHERE feed = ? AND end IS NULL AND is_held AND start <= ?"
        for incident in self._db.column(query, feed.id, began_by):
            self._publish(feed, incident, now)

    def end(
        self,
        feed: int,
        key: str,
        time: float,
        *,
        accepted: bool = False,
        view: int | None = None,
        is_relearnt: bool = False,
    ) -> None:
        """End the open incident with this key, if there is one, at a feed time.

        It never ends before it was noticed, though the frames may show later that it was over by then. The
        keywords are those of `Incident`.
        """
        incident = self.open_id(feed, key)
        if incident is None:
            return
        if self._db.value("SELECT is_held FROM incidents WHERE id = ?", incident):
            self._remove(feed, incident)
            return
        self._db.execute(
            "UPDATE incidents SET end = max(start, noticed, ?) WHERE id = ?", time, incident
        )
        how = {"accepted": accepted, "view": view, "is_relearnt": is_relearnt}
        self._db.update("incidents", incident, how)
        self._outbox.add(incident, ENDED)

    def reopen(self, incident: str) -> None:
        """Open an incident again whose view is no longer accepted, and announce it anew."""
        self._outbox.discard(incident)
        self._db.update("incidents", incident, {"end": None, "accepted": False, "view": None})
        self._announce(incident, OPENED)

    def forget_views(self, feed: int, first: int = -1) -> None:
        """Record that a feed no longer has the accepted views from this number on."""
        self._db.execute(
            "UPDATE incidents SET view = NULL WHERE feed = ? AND view >= ?", feed, first
        )

    def acknowledge(self, incident: str) -> None:
        """Record that an incident needs no reminders."""
        self._db.update("incidents", incident, {"is_acknowledged": True})

    def remind(self, announced_before: float) -> None:
        """Add reminders of the watched feeds' incidents that were last announced before a Unix time."""
        # Version 1 kept no such time, so the wait of its incidents begins now.
        self._db.execute(
            "UPDATE incidents SET announced_at = ? WHERE end IS NULL AND announced_at IS NULL",
            time.time(),
        )
        due = self._listed("end IS NULL AND is_watched AND announced_at < ?", announced_before)
        for incident in due:
            if incident.needs_reminders:
                self._announce(incident.id, REMINDER)

    def forget(self, feed: int, ended_before: float) -> None:
        """Remove old incidents and their thumbnails, once all present targets have heard of them."""
        old = self._db.column(
            "SELECT id FROM incidents WHERE feed = ? AND end < ?", feed, ended_before
        )
        for incident in old:
            if not self._outbox.is_waiting(incident):
                self._remove(feed, incident)

    def open_id(self, feed: int, key: str) -> str | None:
        """Return the id of the feed's open incident with this key, or None."""
        return self._db.value(
            "SELECT id FROM incidents WHERE feed = ? AND key = ? AND end IS NULL", feed, key
        )

    def get(self, incident: str) -> Incident:
        """Return the incident that has this id, or raise a `LookupError`."""
        return self._select("incidents.id = ?", incident)[0]

    def all(self) -> list[Incident]:
        """Return the incidents of all feeds, in order of their start."""
        return self._listed("1")

    def of_feed(self, feed: int, with_held: bool = False) -> list[Incident]:
        """Return a feed's incidents, in order of their start."""
        return self._select("feed = ?", feed) if with_held else self._listed("feed = ?", feed)

    def still_open(self, feed: int) -> list[Incident]:
        """Return a feed's open incidents, in order of their start."""
        return self._listed("feed = ? AND end IS NULL", feed)

    def open_with_key(self, key: str) -> list[Incident]:
        """Return the watched feeds' open incidents that have this key."""
        return self._listed("end IS NULL AND is_watched AND key = ?", key)

    def newest_ids(self, limit: int) -> list[str]:
        """Return the ids of at most `limit` incidents: the open ones first, and then the latest."""
        return self._db.column(
            "SELECT id FROM incidents WHERE NOT is_held ORDER BY end IS NOT NULL, start DESC LIMIT ?",
            limit,
        )

    def count_lasting(
        self, feed: int, key: str, *, shortest: float, longest: float, ended_after: float
    ) -> int:
        """Count a feed's recent incidents with this key that lasted `shortest` to `longest` seconds."""
        return self._db.value(
            "SELECT count(*) FROM incidents WHERE feed = ? AND key = ? AND end > ? "
            "AND end - start BETWEEN ? AND ?",
            feed,
            key,
            ended_after,
            shortest,
            longest,
        )

    def _new_id(self, origin: str) -> str:
        """Return an unused id that is derived from `origin`.

        The first choice is taken if a feed was renamed, and another of its old name replays its images.
        """
        incident = hashlib.sha256(origin.encode()).hexdigest()[:_ID_LENGTH]
        is_taken = self._db.value("SELECT 1 FROM incidents WHERE id = ?", incident)
        return self._new_id(incident) if is_taken else incident

    def _publish(self, feed: FeedRecord, incident: str, noticed: float) -> None:
        """Stop holding an incident: count it, and announce it as noticed at this feed time."""
        feed.incidents += 1
        self._db.update("incidents", incident, {"is_held": False, "noticed": noticed})
        self._announce(incident, OPENED)

    def _announce(self, incident: str, event: str) -> None:
        self._db.update("incidents", incident, {"announced_at": time.time()})
        self._outbox.add(incident, event)

    def _remove(self, feed: int, incident: str) -> None:
        self._outbox.discard(incident)
        self._db.execute("DELETE FROM thumbnails WHERE feed = ? AND owner = ?", feed, incident)
        self._db.execute("DELETE FROM incidents WHERE id = ?", incident)

    def _listed(self, where: str, *values: Any) -> list[Incident]:
        """Return the incidents that meet a condition, without those that are held."""
        return self._select(f"NOT is_held AND {where}", *values)

    def _select(self, where: str, *values: Any) -> list[Incident]:
        return self._db.records(
            Incident,
            "SELECT incidents.*, feeds.name AS feed_name FROM incidents JOIN feeds ON feed = feeds.id "
            f"WHERE {where} ORDER BY start, incidents.rowid",
            *values,
        )
