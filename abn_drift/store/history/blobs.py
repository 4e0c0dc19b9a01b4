"""The queries on packed state, whose content `store.sessions` defines."""

from __future__ import annotations

import sqlite3
import zlib

from .database import Queries


def checksum_of(data: bytes) -> int:
    """Return the checksum that is stored beside a blob. SQLite checks only its own structure."""
    return zlib.crc32(data)


class BlobQueries(Queries):
    """Each feed's named blobs, and its buffered frames. Reading a damaged one raises a `ValueError`."""

    def put(self, feed: int, name: str, data: bytes) -> None:
        """Store a blob, in place of any of that name."""
        self._db.put("blobs", {"feed": feed, "name": name, **_with_checksum(data)})

    def get(self, feed: int, name: str) -> bytes | None:
        """Return a blob, or None if there is none of that name."""
        query = "SELECT data, checksum FROM blobs WHERE feed = ? AND name = ?"
        row = self._db.execute(query, feed, name).fetchone()
        return None if row is None else _checked(row)

    def remove(self, feed: int, name: str) -> None:
        """Remove a blob."""
        self._db.execute("DELETE FROM blobs WHERE feed = ? AND name = ?", feed, name)

    def has(self, feed: int, name: str) -> bool:
        """Return whether a feed has a blob of this name."""
        return bool(self._db.value("SELECT 1 FROM blobs WHERE feed = ? AND name = ?", feed, name))

    def clear(self, feed: int) -> None:
        """Remove all of a feed's blobs and frames."""
        self._db.execute("DELETE FROM blobs WHERE feed = ?", feed)
        self._db.execute("DELETE FROM buffered_frames WHERE feed = ?", feed)

    def put_frame(self, feed: int, buffer: str, clock: float, data: bytes) -> None:
        """Store the packed signals of a frame in one of a feed's buffers."""
        self._db.put(
            "buffered_frames",
            {"feed": feed, "buffer": buffer, "clock": clock, **_with_checksum(data)},
        )

    def remove_frame(self, feed: int, buffer: str, clock: float) -> None:
        """Remove a frame from a buffer."""
        self._db.execute(
            "DELETE FROM buffered_frames WHERE feed = ? AND buffer = ? AND clock = ?",
            feed,
            buffer,
            clock,
        )

    def frames(self, feed: int, buffer: str) -> list[bytes]:
        """Return the frames of a buffer, the oldest first."""
        query = "SELECT data, checksum FROM buffered_frames WHERE feed = ? AND buffer = ? ORDER BY clock"
        return [_checked(row) for row in self._db.execute(query, feed, buffer)]


def _with_checksum(data: bytes) -> dict[str, bytes | int]:
    return {"data": data, "checksum": checksum_of(data)}


def _checked(row: sqlite3.Row) -> bytes:
    """Return a row's data if it matches its checksum. A history of version 1 has no checksums."""
    if row["checksum"] not in (None, checksum_of(row["data"])):
        raise ValueError(
            "Expected what was learnt of this feed to match its checksum, but it is damaged. Restore the "
            "state folder from a backup, or learn the feed again, with abn-drift feeds DIR relearn NAME."
        )
    return row["data"]
