"""The queries on incidents."""

from __future__ import annotations

import hashlib
from typing import Any

from .database import Database, Queries
from .outbox import OutboxQueries
from .records import ENDED, OPENED, FeedRecord, Incident, IncidentDescription

_ID_LENGTH = 10  # Hexadecimal digits.


class IncidentQueries(Queries):
    """The incidents of all feeds. Opening or ending one also puts its announcements in the outbox."""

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
        """
        incident = self.open_id(feed.id, key)
        if incident is not None:
            self._db.update("incidents", incident, vars(description))
            return incident
        feed.incidents += 1
        origin = f"{feed.name} {feed.incidents} {start}"
        incident = hashlib.sha256(origin.encode()).hexdigest()[:_ID_LENGTH]
        row = {"id": incident, "feed": feed.id, "key": key, "start": start, "noticed": noticed}
        self._db.put("incidents", {**row, **vars(description)})
        self._outbox.add(incident, OPENED)
        return incident

    def end(self, feed: int, key: str, time: float, accepted: bool = False) -> None:
        """End the open incident with this key, if there is one, at a feed time.

        It never ends before it was noticed, though the frames may show later that it was over by then.
        """
        incident = self.open_id(feed, key)
        if incident is None:
            return
        self._db.execute(
            "UPDATE incidents SET end = max(start, noticed, ?), accepted = ? WHERE id = ?",
            time,
            accepted,
            incident,
        )
        self._outbox.add(incident, ENDED)

    def forget(self, feed: int, ended_before: float) -> None:
        """Remove old incidents and their thumbnails, once all present targets have heard of them."""
        old = self._db.column(
            "SELECT id FROM incidents WHERE feed = ? AND end < ?", feed, ended_before
        )
        for incident in old:
            if self._outbox.is_waiting(incident):
                continue
            self._outbox.discard(incident)
            self._db.execute("DELETE FROM thumbnails WHERE feed = ? AND owner = ?", feed, incident)
            self._db.execute("DELETE FROM incidents WHERE id = ?", incident)

    def open_id(self, feed: int, key: str) -> str | None:
        """Return the id of the feed's open incident with this key, or None."""
        return self._db.value(
            "SELECT id FROM incidents WHERE feed = ? AND key = ? AND end IS NULL", feed, key
        )

    def get(self, incident: str) -> Incident:
        """Return the incident that has this id."""
        return self._select("WHERE incidents.id = ?", incident)[0]

    def all(self) -> list[Incident]:
        """Return the incidents of all feeds, in order of their start."""
        return self._select("")

    def of_feed(self, feed: int) -> list[Incident]:
        """Return a feed's incidents, in order of their start."""
        return self._select("WHERE feed = ?", feed)

    def open_keys(self, feed: int) -> list[str]:
        """Return the keys of a feed's open incidents."""
        return self._db.column("SELECT key FROM incidents WHERE feed = ? AND end IS NULL", feed)

    def newest_ids(self, limit: int) -> list[str]:
        """Return the ids of at most `limit` incidents: the open ones first, and then the latest."""
        return self._db.column(
            "SELECT id FROM incidents ORDER BY end IS NOT NULL, start DESC LIMIT ?", limit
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

    def _select(self, where: str, *values: Any) -> list[Incident]:
        return self._db.records(
            Incident,
            "SELECT incidents.*, feeds.name AS feed_name FROM incidents JOIN feeds ON feed = feeds.id "
            f"{where} ORDER BY start, incidents.rowid",
            *values,
        )
