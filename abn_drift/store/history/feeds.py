"""The record of a feed, and the queries on feeds."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass

from .database import Queries

Box = tuple[float, float, float, float]  # Left, top, right and bottom, as fractions of the frame.

# The tables in which a row belongs to one feed. A request stays, since its answer is yet to be fetched.
_TABLES_OF_FEEDS = (
    "files",
    "training_frames",
    "blobs",
    "buffered_frames",
    "thumbnails",
    "readings",
    "stretches",
    "incidents",
)


@dataclass
class FeedRecord:
    """The counters and times of one feed.

    It is the only record that changes. The feed's runner updates it as frames come, and saves it in the
    transaction that counts them.

    Attributes
    ----------
    id : int
    name : str
    status : str
        The status that the feed's session last gave.
    note : str or None
        What is wrong with the feed's source at present.
    shortfall : str or None
        Why the feed could not be learnt, or was learnt from too little.
    images, dropped, incidents : int
        How many images were ever taken, frames dropped and incidents opened.
    first_time : float or None
        The feed time from which the span of learning counts: that of the first image, moved on by
        any outage while the feed was being learnt. It starts afresh when the feed is learnt again.
    learnt_until : float or None
        The feed time of the last image that was learnt. It is None while the feed is being learnt.
    last_time : float or None
        The feed time of the latest image.
    kept_from : float or None
        Incidents that ended before this feed time are removed, and so are earlier readings.
    arrived_at : float or None
        The Unix time at which the latest image was taken in.
    longest_gap, usual_gap : float
        The longest and the second longest gap between images, in seconds.
    stride : int
        One in so many images is kept as a training frame.
    offset : float
        How many seconds of a recording at a URL have been read, or -1 if none.
    is_watched : bool
        Whether the last `watch` was given this feed.
    left_out : str or None
        A sentence for the user on which frames were left out of its learning.
    learnt_span : str or None
        The `--learn` under which it was learnt.
    address_tag : str or None
        A tag that tells its URL from others that give the same name. See `watch.addresses.Address`.
    has_video_snapshots : bool
        Whether its snapshots are decoded as video, because it has learnt them so.
    given_name : str or None
        The name under which `watch` is given the feed's source, if the feed has since been renamed.
    key_frames_since : float or None
        The feed time since which it has been tested on key frames, or 0 if it was learnt from them too.
    takes_all_frames : bool
        Whether its key frames have proved unlike its reference, so that all frames are decoded.
    source_tag : str or None
        A short hash of the source that it last had.
    normal_until : float or None
        The feed time of the last frame that has been taken for normal, by its tests or by the user.
    timezone : str or None
        The zone of the camera's clock, if that is stated.
    network : int
        The number of its network among those of the state folder.
    ignored : str
        The `ignored_areas`, as JSON.
    accepted_views : int
        How many views have been accepted since it was learnt.
    images_before_learning : int
        How many of its `images` came before its latest learning began.
    chosen_since, chosen_until : float or None
        The feed times between which the user has asked for it to be learnt again, where given.
    """

    id: int
    name: str
    status: str
    note: str | None
    shortfall: str | None
    images: int
    dropped: int
    incidents: int
    first_time: float | None
    learnt_until: float | None
    last_time: float | None
    kept_from: float | None
    arrived_at: float | None
    longest_gap: float
    usual_gap: float
    stride: int
    offset: float
    is_watched: bool
    left_out: str | None
    learnt_span: str | None
    address_tag: str | None
    has_video_snapshots: bool
    given_name: str | None
    key_frames_since: float | None
    takes_all_frames: bool
    source_tag: str | None
    normal_until: float | None
    timezone: str | None
    network: int
    ignored: str
    accepted_views: int
    images_before_learning: int
    chosen_since: float | None
    chosen_until: float | None

    @property
    def ignored_areas(self) -> tuple[Box, ...]:
        """The parts of the frame that the feed is learnt and tested without."""
        return tuple(map(tuple, json.loads(self.ignored)))  # type: ignore[arg-type]

    @property
    def images_of_learning(self) -> int:
        """While the feed is being learnt, the number of images that its learning has taken in."""
        return self.images - self.images_before_learning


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
