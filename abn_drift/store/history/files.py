"""The queries on the files of watched folders."""

from __future__ import annotations

from collections.abc import Iterator

from .database import Queries
from .records import FileRecord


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

    def rename(self, feed: int, old: bytes, new: bytes) -> None:
        """Let a record follow its file to a new name."""
        self._db.execute("UPDATE files SET name = ? WHERE feed = ? AND name = ?", new, feed, old)

    def remove(self, feed: int, name: bytes) -> None:
        """Remove a file's record."""
        self._db.execute("DELETE FROM files WHERE feed = ? AND name = ?", feed, name)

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
            self._db.value("SELECT 1 FROM files WHERE feed = ? AND NOT is_done LIMIT 1", feed)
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
            "SELECT * FROM files WHERE feed = ? AND NOT is_done AND min(modified, seen) < ? "
            "AND seen <= ? ORDER BY time, rowid LIMIT ?",
            feed,
            unchanged_since,
            seen_by,
            limit,
        )

    def done_names(self, feed: int, page_size: int) -> Iterator[list[bytes]]:
        """Yield the names of the files that are done, in pages between which records may be removed."""
        last_rowid = -1
        while True:
            rows = self._db.execute(
                "SELECT rowid, name FROM files WHERE feed = ? AND is_done AND rowid > ? "
                "ORDER BY rowid LIMIT ?",
                feed,
                last_rowid,
                page_size,
            ).fetchall()
            if not rows:
                return
            last_rowid = rows[-1]["rowid"]
            yield [row["name"] for row in rows]

    def names_with(
        self, feed: int, *, size: int, modified: float, checksum: int, limit: int
    ) -> list[bytes]:
        """Return the names of some known files that have this size, time of change and checksum."""
        return self._db.column(
            "SELECT name FROM files WHERE feed = ? AND size = ? AND modified = ? AND checksum = ? "
            "LIMIT ?",
            feed,
            size,
            modified,
            checksum,
            limit,
        )

    def count_later_than(self, feed: int, time: float, limit: int) -> int:
        """Count the files that are dated after a feed time, but stop at `limit`."""
        return self._db.value(
            "SELECT count(*) FROM (SELECT 1 FROM files WHERE feed = ? AND time > ? LIMIT ?)",
            feed,
            time,
            limit,
        )

    def count_unreadable(self, feed: int, modified_before: float) -> int:
        """Count the skipped files that last changed before a Unix time."""
        return self._db.value(
            "SELECT count(*) FROM files WHERE feed = ? AND problem IS NOT NULL AND modified < ?",
            feed,
            modified_before,
        )

    def unreadable_names(self, feed: int, limit: int) -> list[bytes]:
        """Return the names of skipped files, the latest first."""
        return self._db.column(
            "SELECT name FROM files WHERE feed = ? AND problem IS NOT NULL ORDER BY time DESC LIMIT ?",
            feed,
            limit,
        )
