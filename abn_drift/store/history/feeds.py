"""The queries on feeds."""

from __future__ import annotations

from collections.abc import Iterable

from .database import Queries
from .records import FeedRecord

# The tables in which a row belongs to one feed. A request stays, since its answer is yet to be fetched.
_TABLES_OF_FEEDS = (
    "files",
    "training_frames",
    "blobs",
    "lane_frames",
    "thumbnails",
    "readings",
    "stretches",
    "incidents",
)


class FeedQueries(Queries):
    """Every feed that the state folder has ever watched."""

    def get_or_add(self, name: str) -> FeedRecord:
        """Return the feed of this name, which is added if it is new."""
        self._db.execute("INSERT OR IGNORE INTO feeds (name) VALUES (?)", name)
        return self.named(name)

    def named(self, name: str) -> FeedRecord:
        """Return the feed that has this name."""
        return self._db.records(FeedRecord, "SELECT * FROM feeds WHERE name = ?", name)[0]

    def get(self, feed: int) -> FeedRecord | None:
        """Return the feed that has this id, or None if there is none."""
        return self._db.record(FeedRecord, "SELECT * FROM feeds WHERE id = ?", feed)

    def given_as(self, name: str) -> FeedRecord | None:
        """Return the feed that has this name, or else the one that was renamed from it, or None."""
        query = "SELECT * FROM feeds WHERE name = ? OR given_name = ? ORDER BY name != ?"
        return self._db.record(FeedRecord, query, name, name, name)

    def all(self) -> list[FeedRecord]:
        """Return all feeds, in the order in which they were added."""
        return self._db.records(FeedRecord, "SELECT * FROM feeds ORDER BY id")

    def tags(self) -> dict[str, str | None]:
        """Return each feed's `address_tag`, under its name and under any that it was renamed from."""
        feeds = self.all()
        renamed = {feed.given_name: feed.address_tag for feed in feeds if feed.given_name}
        return renamed | {feed.name: feed.address_tag for feed in feeds}

    def save(self, feed: FeedRecord) -> None:
        """Write every field of a feed's record."""
        self._db.update("feeds", feed.id, vars(feed))

    def set_watched(self, feeds: Iterable[int]) -> None:
        """Mark the feeds with these ids as watched, and all others as left out."""
        self._db.execute("UPDATE feeds SET is_watched = 0")
        for feed in feeds:
            self._db.update("feeds", feed, {"is_watched": True})

    def remove(self, feed: int) -> None:
        """Remove a feed with all that the history holds of it, in the caller's transaction."""
        self._db.execute(
            "DELETE FROM announcements WHERE incident IN (SELECT id FROM incidents WHERE feed = ?)",
            feed,
        )
        for table in _TABLES_OF_FEEDS:
            self._db.execute(f"DELETE FROM {table} WHERE feed = ?", feed)
        self._db.execute("DELETE FROM feeds WHERE id = ?", feed)
