"""The queries on packed state, whose content `store.monitors` defines."""

from __future__ import annotations

from .database import Queries


class BlobQueries(Queries):
    """Each feed's named blobs, and the signals of its latest frames."""

    def put(self, feed: int, name: str, data: bytes) -> None:
        """Store a blob, in place of any of that name."""
        self._db.put("blobs", {"feed": feed, "name": name, "data": data})

    def get(self, feed: int, name: str) -> bytes | None:
        """Return a blob, or None if there is none of that name."""
        return self._db.value("SELECT data FROM blobs WHERE feed = ? AND name = ?", feed, name)

    def remove(self, feed: int, name: str) -> None:
        """Remove a blob."""
        self._db.execute("DELETE FROM blobs WHERE feed = ? AND name = ?", feed, name)

    def any(self) -> bool:
        """Return whether there is a blob at all, as there is once a reference has been stored."""
        return bool(self._db.value("SELECT 1 FROM blobs LIMIT 1"))

    def append_signals(self, feed: int, count: int, data: bytes, keep: int) -> None:
        """Store the packed signals of a feed's newest frames, and remove those that are too old.

        Parameters
        ----------
        feed : int
        count : int
            How many frames the feed's monitor has taken, with these.
        data : bytes
        keep : int
            The signals of at least so many of the latest frames stay.
        """
        self._db.put("recent_signals", {"feed": feed, "number": count, "data": data})
        self._db.execute(
            "DELETE FROM recent_signals WHERE feed = ? AND number <= ?", feed, count - keep
        )

    def recent_signals(self, feed: int) -> list[bytes]:
        """Return what `append_signals` has kept, the oldest first."""
        return self._db.column(
            "SELECT data FROM recent_signals WHERE feed = ? ORDER BY number", feed
        )
