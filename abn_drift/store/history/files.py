"""The record of a file in a watched folder, and the queries on such files."""

from __future__ import annotations

from dataclasses import dataclass

from .database import Queries

# Unless it is told to use this index, SQLite goes through all of a feed's files.
_UNREAD = "files INDEXED BY waiting"
_WAITING = "NOT is_done AND missing_since IS NULL"
# A broken file counts as skipped until it is removed. A file that vanished unread goes on counting.
_SKIPPED = "problem IS NOT NULL AND NOT (is_done AND missing_since IS NOT NULL)"


@dataclass(frozen=True)
class FileRecord:
    """An image or a video in a watched folder.

    Attributes
    ----------
    feed : int
    name : bytes
        Its path within the folder, in the file system's encoding.
    size, modified, checksum : int, float, int
        Its size in bytes, the Unix time of its last change, and a checksum of a sample from its middle.
    seen : float
        The Unix time at which it was first found with this size and time of change.
    time : float
        The feed time of the image, or of the video's start.
    offset : float
        How many seconds of a video have been read, or -1 if none.
    is_done : bool
        Whether it has been read to its end, or skipped.
    problem : str or None
        Why it was skipped.
    digest : int or None
        A checksum of an image's whole content.
    is_dated : bool
        Whether its name or content states its `time`, which a copy of it then has too.
    missing_since : float or None
        The Unix time since which it has been gone or out of reach.
    """

    feed: int
    name: bytes
    size: int
    modified: float
    checksum: int
    seen: float
    time: float
    offset: float = -1.0
    is_done: bool = False
    problem: str | None = None
    digest: int | None = None
    is_dated: bool = True
    missing_since: float | None = None


class FileQueries(Queries):
    """The files that have been found in each feed's folder, and how far each has been read."""

    def get(self, feed: int, name: bytes) -> FileRecord | None:
        """Return a file's record, or None if it is not known."""
        return self._db.record(
            FileRecord, "SELECT * FROM files WHERE feed = ? AND name = ?", feed, name
        )

    def put(self, file: FileRecord) -> None:
        """Add a file's record, in place of any earlier one."""
        self._db.put("files", vars(file))

    def mark_done(self, feed: int, name: bytes, problem: str | None) -> None:
        """Record that a file has been read to its end, or was skipped for some `problem`."""
        self._db.execute(
            "UPDATE files SET is_done = 1, problem = ? WHERE feed = ? AND name = ?",
            problem,
            feed,
            name,
        )

    def mark_read_until(self, feed: int, name: bytes, offset: float) -> None:
        """Record that a video has been read up to the frame at `offset` seconds."""
        self._db.execute(
            "UPDATE files SET offset = ? WHERE feed = ? AND name = ?", offset, feed, name
        )

    def has_unread(self, feed: int) -> bool:
        """Return whether any file still waits to be read."""
        return bool(
            self._db.value(f"SELECT 1 FROM {_UNREAD} WHERE feed = ? AND {_WAITING} LIMIT 1", feed)
        )

    def unread(
        self, feed: int, *, unchanged_since: float, seen_by: float, limit: int
    ) -> list[FileRecord]:
        """Return the earliest files that wait to be read, in order of feed time.

        Parameters
        ----------
        feed : int
        unchanged_since : float
            A Unix time. Files that were both modified and seen after it are left out.
        seen_by : float
            A Unix time. Files that were seen after it are left out.
        limit : int
        """
        return self._db.records(
            FileRecord,
            f"SELECT * FROM {_UNREAD} WHERE feed = ? AND {_WAITING} AND min(modified, seen) < ? "
            "AND seen <= ? ORDER BY time, rowid LIMIT ?",
            feed,
            unchanged_since,
            seen_by,
            limit,
        )

    def first(self, feed: int, limit: int) -> list[FileRecord]:
        """Return the first few of a feed's files, by name."""
        query = "SELECT * FROM files WHERE feed = ? ORDER BY name LIMIT ?"
        return self._db.records(FileRecord, query, feed, limit)

    def at_hand(self, feed: int, since: float, until: float) -> list[FileRecord]:
        """Return the files that have been read and are still there, in order of time.

        They are the images between the feed times `since` and `until`, and the videos that begin by `until`.
        """
        return self._db.records(
            FileRecord,
            "SELECT * FROM files WHERE feed = ? AND time <= ? AND (is_done AND time >= ? OR offset >= 0) "
            "AND problem IS NULL AND missing_since IS NULL ORDER BY time, rowid",
            feed,
            until,
            since,
        )

    def stamps(self, feed: int) -> dict[bytes, tuple[int, float]]:
        """Return the size and the time of change of each file that is not known to be missing."""
        query = "SELECT name, size, modified FROM files WHERE feed = ? AND missing_since IS NULL"
        return {name: (size, modified) for name, size, modified in self._db.execute(query, feed)}

    def present_names(self, feed: int) -> list[bytes]:
        """Return the names of the files that have been read, and are not known to be missing."""
        return self._db.column(
            "SELECT name FROM files WHERE feed = ? AND is_done AND missing_since IS NULL", feed
        )

    def mark_missing(self, feed: int, name: bytes, since: float) -> None:
        """Record that a file has been gone or out of reach since a Unix time."""
        self._db.execute(
            "UPDATE files SET missing_since = ? WHERE feed = ? AND name = ?", since, feed, name
        )

    def forget(self, feed: int, missing_before: float) -> None:
        """Remove the records of the files that went missing before a Unix time."""
        self._db.execute(
            "DELETE FROM files WHERE feed = ? AND missing_since < ?", feed, missing_before
        )

    def look_alikes(self, file: FileRecord, limit: int) -> list[FileRecord]:
        """Return the files with this one's checksum that are nearest in time, `limit` on each side."""
        query = "SELECT * FROM files WHERE feed = ? AND checksum = ? AND time {} ? ORDER BY time {} LIMIT ?"
        values = file.feed, file.checksum, file.time, limit
        return [
            *self._db.records(FileRecord, query.format("<=", "DESC"), *values),
            *self._db.records(FileRecord, query.format(">", "ASC"), *values),
        ]

    def count_between(self, feed: int, first: float, last: float, limit: int) -> int:
        """Count the files that are dated between two feed times, but stop at `limit`."""
        return self._db.value(
            "SELECT count(*) FROM (SELECT 1 FROM files WHERE feed = ? AND time BETWEEN ? AND ? LIMIT ?)",
            feed,
            first,
            last,
            limit,
        )

    def count_unreadable(self, feed: int, modified_before: float) -> int:
        """Count the skipped files that last changed before a Unix time."""
        query = f"SELECT count(*) FROM files WHERE feed = ? AND {_SKIPPED} AND modified < ?"
        return self._db.value(query, feed, modified_before)

    def unreadable_names(self, feed: int, limit: int) -> list[bytes]:
        """Return the names of skipped files, the latest first."""
        query = f"SELECT name FROM files WHERE feed = ? AND {_SKIPPED} ORDER BY time DESC LIMIT ?"
        return self._db.column(query, feed, limit)
