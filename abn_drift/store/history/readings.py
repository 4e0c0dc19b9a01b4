"""The record of a reading, and the queries on readings."""

from __future__ import annotations

from dataclasses import dataclass

from .database import Queries


@dataclass(frozen=True)
class Reading:
    """The `value` of one reading over the period that ends at a feed `time`, and its usual range."""

    feed: int
    time: float
    name: str
    value: float
    low: float
    high: float


class ReadingQueries(Queries):
    """Each feed's readings, one set for each of its periods."""

    def add(self, reading: Reading) -> None:
        """Store a reading."""
        self._db.put("readings", vars(reading))

    def of_feed(self, feed: int) -> list[Reading]:
        """Return a feed's readings, in order of time and then of name."""
        return self._db.records(
            Reading, "SELECT * FROM readings WHERE feed = ? ORDER BY time, name", feed
        )

    def averaged(self, feed: int, since: float, step: float) -> list[Reading]:
        """Return a feed's readings from a feed time on, averaged over spans of `step` seconds."""
        return self._db.records(
            Reading,
            "SELECT feed, avg(time) AS time, name, avg(value) AS value, avg(low) AS low, avg(high) AS high "
            "FROM readings WHERE feed = ? AND time >= ? AND value IS NOT NULL "
            "GROUP BY CAST((readings.time - ?) / ? AS INTEGER), name",
            feed,
            since,
            since,
            step,
        )

    def latest(self, feed: int) -> list[Reading]:
        """Return the readings of a feed's last period."""
        query = "SELECT * FROM readings WHERE feed = ? AND time = ?"
        return self._db.records(Reading, query, feed, self.last_time(feed))

    def last_time(self, feed: int) -> float | None:
        """Return the feed time of a feed's latest readings, or None if it has none."""
        return self._db.value("SELECT max(time) FROM readings WHERE feed = ?", feed)

    def forget(self, feed: int, before: float) -> None:
        """Remove a feed's readings from before this feed time."""
        self._db.execute("DELETE FROM readings WHERE feed = ? AND time < ?", feed, before)
