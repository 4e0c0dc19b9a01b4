"""The pictures that a state folder keeps, training frames and thumbnails, and the queries on them."""

from __future__ import annotations

from dataclasses import dataclass

from .database import Database, Queries
from .tables import THUMBNAILS


@dataclass(frozen=True)
class TrainingFrame:
    """A frame that waits to be learnt: its `number` in the feed, its feed `time` and its `file`'s name."""

    feed: int
    number: int
    time: float
    file: str


@dataclass(frozen=True)
class Thumbnail:
    """A small JPEG of the frame at a feed `time`.

    Its `owner` is an incident's id, or the name of one of the feed's own series. Each `slot` of an owner
    holds one thumbnail.
    """

    feed: int
    owner: str
    slot: int
    time: float
    jpeg: bytes


class TrainingFrameQueries(Queries):
    """The frames that wait to be learnt. Their files lie beside the history, in the state folder."""

    def add(self, frame: TrainingFrame) -> None:
        """Add a training frame."""
        self._db.put("training_frames", vars(frame))

    def of_feed(self, feed: int) -> list[TrainingFrame]:
        """Return a feed's training frames, in the order in which they came."""
        return self._db.records(
            TrainingFrame, "SELECT * FROM training_frames WHERE feed = ? ORDER BY number", feed
        )

    def thin(self, feed: int, stride: int) -> None:
        """Keep only the frames whose number is a multiple of `stride`."""
        self._db.execute(
            "DELETE FROM training_frames WHERE feed = ? AND number % ? != 0", feed, stride
        )

    def clear(self, feed: int) -> None:
        """Remove all of a feed's training frames."""
        self._db.execute("DELETE FROM training_frames WHERE feed = ?", feed)


class ThumbnailQueries(Queries):
    """The thumbnails of feeds and of their incidents."""

    @classmethod
    def in_memory(cls) -> ThumbnailQueries:
        """Return the queries on a new table of thumbnails, which is never written to a disk."""
        return cls(Database.in_memory(THUMBNAILS))

    def put(self, thumbnail: Thumbnail) -> None:
        """Add a thumbnail, in place of the one that its slot held."""
        self._db.put("thumbnails", vars(thumbnail))

    def slot_to_fill(self, feed: int, owner: str, n_slots: int) -> int:
        """Return the first of a series' slots that is empty, or else the one that was filled first."""
        slots = self._db.column(
            "SELECT slot FROM thumbnails WHERE feed = ? AND owner = ? ORDER BY rowid",
            feed,
            owner,
        )
        return min(set(range(n_slots)) - set(slots), default=slots[0] if slots else 0)

    def times(self, feed: int, owner: str) -> dict[int, float]:
        """Return the feed time of each of an owner's thumbnails, by its slot."""
        query = "SELECT slot, time FROM thumbnails WHERE feed = ? AND owner = ?"
        return dict(self._db.execute(query, feed, owner).fetchall())

    def get(self, feed: int, owner: str, slot: int) -> Thumbnail | None:
        """Return the thumbnail in a slot, or None if that is empty."""
        query = "SELECT * FROM thumbnails WHERE feed = ? AND owner = ? AND slot = ?"
        return self._db.record(Thumbnail, query, feed, owner, slot)

    def keep_last(self, feed: int, owner: str, count: int) -> None:
        """Remove all of a series' thumbnails but the `count` that were added last."""
        self._db.execute(
            "DELETE FROM thumbnails WHERE rowid IN (SELECT rowid FROM thumbnails "
            "WHERE feed = ? AND owner = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            feed,
            owner,
            count,
        )

    def of_owner(self, feed: int, owner: str) -> list[Thumbnail]:
        """Return the thumbnails of an incident or of a series, in the order of their slots."""
        return self._db.records(
            Thumbnail,
            "SELECT * FROM thumbnails WHERE feed = ? AND owner = ? ORDER BY slot",
            feed,
            owner,
        )
