"""The queries on feeds."""

from __future__ import annotations

from collections.abc import Iterable

from .database import Queries
from .records import FeedRecord


class FeedQueries(Queries):
    """Every feed that the state folder has ever watched."""

    def get_or_add(self, name: str) -> FeedRecord:
        """Return the feed of this name, which is added if it is new."""
        self._db.execute("INSERT OR IGNORE INTO feeds (name) VALUES (?)", name)
        return self.named(name)

    def named(self, name: str) -> FeedRecord:
        """Return the feed that has this name."""
        return self._db.records(FeedRecord, "SELECT * FROM feeds WHERE name = ?", name)[0]

    def get(self, feed: int) -> FeedRecord:
        """Return the feed that has this id."""
        return self._db.records(FeedRecord, "SELECT * FROM feeds WHERE id = ?", feed)[0]

    def all(self) -> list[FeedRecord]:
        """Return all feeds, in the order in which they were added."""
        return self._db.records(FeedRecord, "SELECT * FROM feeds ORDER BY id")

    def save(self, feed: FeedRecord) -> None:
        """Write every field of a feed's record."""
        self._db.update("feeds", feed.id, vars(feed))

    def set_watched(self, names: Iterable[str]) -> None:
        """Mark the feeds of these names as watched, and all others as left out."""
        self._db.execute("UPDATE feeds SET is_watched = 0")
        for name in names:
            self._db.execute("UPDATE feeds SET is_watched = 1 WHERE name = ?", name)
