"""The queries on packed state, whose content `store.sessions` defines."""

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

    def any_named(self, *names: str) -> bool:
        """Return whether any feed has a blob with one of these names."""
        return any(self._db.value("SELECT 1 FROM blobs WHERE name = ?", name) for name in names)

    def put_frame(self, feed: int, lane: str, clock: float, data: bytes) -> None:
        """Store the packed signals of a frame in one of a feed's lanes."""
        self._db.put("lane_frames", {"feed": feed, "lane": lane, "clock": clock, "data": data})

    def remove_frame(self, feed: int, lane: str, clock: float) -> None:
        """Remove a frame from a lane."""
        self._db.execute(
            "DELETE FROM lane_frames WHERE feed = ? AND lane = ? AND clock = ?", feed, lane, clock
        )

    def frames(self, feed: int, lane: str) -> list[bytes]:
        """Return the frames of a lane, the oldest first."""
        return self._db.column(
            "SELECT data FROM lane_frames WHERE feed = ? AND lane = ? ORDER BY clock", feed, lane
        )
