"""The stretches of time in which a feed's images came, and the queries on them."""

from __future__ import annotations

from dataclasses import dataclass

from .database import Queries


@dataclass(frozen=True)
class Stretch:
    """The feed times between which a feed's images kept coming, and what was done with them.

    Its `state` is "learning", "tested" or "untested".
    """

    feed: int
    start: float
    end: float
    state: str


class StretchQueries(Queries):
    """When each feed's images came, and whether they were learnt or tested. A timeline is drawn from this."""

    def add_image(self, feed: int, time: float, state: str, longest_gap: float) -> None:
        """Extend a feed's last stretch to an image's feed time, or begin a new stretch.

        A new one begins with another state, or after more than `longest_gap` seconds without an image.
        """
        query = "SELECT rowid, end, state FROM stretches WHERE feed = ? ORDER BY rowid DESC LIMIT 1"
        last = self._db.execute(query, feed).fetchone()
        follows = last is not None and 0 <= time - last["end"] <= longest_gap
        if follows and last["state"] == state:
            self._db.execute("UPDATE stretches SET end = ? WHERE rowid = ?", time, last["rowid"])
        else:
            start = last["end"] if follows else time
            self._db.put("stretches", vars(Stretch(feed, start, time, state)))

    def of_feed(self, feed: int) -> list[Stretch]:
        """Return a feed's stretches, in the order in which they came."""
        query = "SELECT * FROM stretches WHERE feed = ? ORDER BY rowid"
        return self._db.records(Stretch, query, feed)

    def forget(self, feed: int, before: float) -> None:
        """Remove a feed's stretches that ended before this feed time."""
        self._db.execute("DELETE FROM stretches WHERE feed = ? AND end < ?", feed, before)
