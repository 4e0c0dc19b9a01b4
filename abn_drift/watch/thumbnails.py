"""The thumbnails of a feed, from which its incidents are illustrated."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..images.form import as_type
from ..images.resize import resize, working_size
from ..images.times import DAY
from ..store.history import History, Incident, Thumbnail
from ..store.history.pictures import ThumbnailQueries
from .frames import pixels_of

# The slots of an incident's thumbnails. Those of its unfamiliar images are numbered by their digests.
AS_LEARNT, JUST_BEFORE, JUST_AFTER, WHEN_NOTICED, IN_SAME_LIGHT = range(5)

# The owners of a feed's own series. The history holds these names.
_NEWEST = "newest"  # The last frame.
_LATEST = "latest"  # The frames at which it was last checked.
_LEARNT = "learnt"  # One for each hour of the day, as it was learnt.
_USUAL = "usual"  # Two for each hour of the day, from its last days without an incident.
_UNFAMILIAR = "unfamiliar"  # The last frames with new content.

# One slot for each check that can lie between an incident's start and its opening.
_LATEST_SLOTS = 32
# Seconds between an hour's two thumbnails. Most faults are noticed sooner, so the older lies before them.
_USUAL_FOR = 4 * DAY
_UNFAMILIAR_SLOTS = 128
_SIDE = 640  # The longer side of a thumbnail, in pixels. The page shows two in a row.
EXAMPLE_SIDE = 160  # The same for an unfamiliar image, of which the page shows six.
_JPEG_QUALITY = 75
_HOUR = 3600
_SAME_LIGHT = 45 * 60  # Times of day that are within this many seconds count as the same.


class Shot(NamedTuple):
    """Where the history holds a thumbnail, and its feed `time`."""

    feed: int
    owner: str
    slot: int
    time: float


def make_thumbnail(picture: Any, side: int = _SIDE) -> bytes:
    """Return a JPEG of a picture, at most `side` pixels across.

    An image of more than 8 bits is stretched from its least value to its greatest.
    """
    pixels = pixels_of(picture)[None]
    _, height, width, channels = pixels.shape
    is_colour = channels >= 3
    shown = pixels[..., :3] if is_colour else pixels[..., :1]
    size = working_size(height, width, side)
    if pixels.dtype == np.uint8:
        small = resize(shown, *size)[0]
    else:
        small = resize(shown.astype(np.float32), *size)[0]
        small = 255 * (small - small.min()) / (np.ptp(small) or 1)
    if not is_colour:
        small = small[..., 0]
    file = io.BytesIO()
    Image.fromarray(as_type(small, np.uint8)).save(file, "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()


def hour_of(time: float) -> int:
    """Return the number of a feed time's hour since 1970."""
    return int(time // _HOUR)


def hour_of_day(time: float) -> int:
    """Return the hour of a feed time on the camera's clock, from 0 to 23."""
    return hour_of(time) % 24


class FeedThumbnails:
    """A feed's series of thumbnails, and those of its incidents.

    Times are feed times. All is written in the caller's transaction.
    """

    def __init__(self, history: History, feed: int) -> None:
        self._stored = self._transient = history.thumbnails
        self._feed = feed

    def hold_transient_in_memory(self) -> None:
        """Write no more of the thumbnails that serve only until later ones come or an incident takes them."""
        if self._transient is self._stored:
            self._transient = self._stored.in_memory()

    def set_newest(self, time: float, jpeg: bytes) -> None:
        """Keep the thumbnail of the feed's last frame."""
        self._stored.put(Thumbnail(self._feed, _NEWEST, 0, time, jpeg))

    def add_latest(self, time: float, jpeg: bytes) -> None:
        """Keep the thumbnail of a frame that was checked, in place of the oldest once there are enough."""
        slot = self._transient.slot_to_fill(self._feed, _LATEST, _LATEST_SLOTS)
        self._transient.put(Thumbnail(self._feed, _LATEST, slot, time, jpeg))

    def lacks_usual(self, time: float) -> bool:
        """Return whether the feed has no recent thumbnail, without an incident, of this hour of the day."""
        times = self._stored.times(self._feed, _USUAL)
        return all(
            abs(time - times.get(slot, -math.inf)) > _USUAL_FOR for slot in _usual_slots(time)
        )

    def add_usual(self, time: float, jpeg: bytes) -> None:
        """Keep a thumbnail without an incident, in place of the older of its hour's two."""
        times = self._stored.times(self._feed, _USUAL)
        slot = min(_usual_slots(time), key=lambda slot: times.get(slot, -math.inf))
        self._stored.put(Thumbnail(self._feed, _USUAL, slot, time, jpeg))

    def add_learnt(self, time: float, jpeg: bytes) -> None:
        """Keep the thumbnail of a frame that is being learnt, as the one for its hour of the day."""
        self._stored.put(Thumbnail(self._feed, _LEARNT, hour_of_day(time), time, jpeg))

    def add_unfamiliar(self, time: float, jpeg: bytes, digest: int) -> None:
        """Keep the thumbnail of a frame with new content, in case an incident comes to show it."""
        self._transient.put(Thumbnail(self._feed, _UNFAMILIAR, digest, time, jpeg))
        self._transient.keep_last(self._feed, _UNFAMILIAR, _UNFAMILIAR_SLOTS)

    def forget_normal(self) -> None:
        """Remove the thumbnails that show what the feed has taken for normal."""
        for owner in _LEARNT, _USUAL:
            self._stored.keep_last(self._feed, owner, 0)

    def illustrate(self, incident: str, start: float, digests: Iterable[int] = ()) -> None:
        """Give an incident that began at `start` its thumbnails, and those of these unfamiliar images."""
        latest = list({each.time: each for each in self.shots(_LATEST, _NEWEST)}.values())
        if not latest:
            return
        before = [each for each in latest if each.time < start]
        after = [each for each in latest if each.time >= start]
        now = latest[-1].time
        chosen = {AS_LEARNT: _at_time_of_day(now, self.shots(_LEARNT))}
        if before:
            chosen[JUST_BEFORE] = before[-1]
        if len(after) > 1:
            chosen[JUST_AFTER] = after[0]
        if after:
            chosen[WHEN_NOTICED] = after[-1]
            chosen[IN_SAME_LIGHT] = _at_time_of_day(now, self.shots(_USUAL, _LATEST), start)
        for digest in digests:
            chosen[digest] = Shot(self._feed, _UNFAMILIAR, digest, now)
        for slot, shot in chosen.items():
            if shot is None:
                continue
            thumbnail = self._table_of(shot.owner).get(shot.feed, shot.owner, shot.slot)
            if thumbnail is not None:
                self._stored.put(replace(thumbnail, owner=incident, slot=slot))

    def newest(self) -> Shot | None:
        """Return the feed's latest picture, or None if it has none."""
        return max(self.shots(_NEWEST) or self.shots(_LATEST), key=_time_of, default=None)

    def comparison(self, incident: Incident) -> dict[str, Shot]:
        """Return the pictures that show an incident, by their roles, as far as there are any.

        "after" is the feed's latest picture while the incident is open, and then that from when it was
        "noticed". "before" and "learnt" are from the same time of day as "after". A slow fault may show
        only against "learnt".
        """
        own = {shot.slot: shot for shot in self.shots(incident.id)}
        earlier = [own[slot] for slot in (JUST_BEFORE, IN_SAME_LIGHT) if slot in own]
        learnt = [own[AS_LEARNT]] if AS_LEARNT in own else []
        after = noticed = own.get(WHEN_NOTICED)
        newest = self.newest()
        if incident.end is None and newest is not None and newest.time >= incident.start:
            after = newest
            earlier += self.shots(_USUAL)
            learnt += self.shots(_LEARNT)
        if after is None:
            return {}
        as_learnt = _at_time_of_day(after.time, learnt, incident.start)
        before = _at_time_of_day(after.time, earlier + learnt, incident.start)
        shots: dict[str, Shot] = {}
        roles = {"before": before, "after": after, "noticed": noticed, "learnt": as_learnt}
        for role, shot in roles.items():
            if shot is not None and shot.time not in map(_time_of, shots.values()):
                shots[role] = shot
        return shots

    def shots(self, *owners: str) -> list[Shot]:
        """Return the thumbnails of some incidents or series, in order of time."""
        found = [
            Shot(self._feed, owner, slot, time)
            for owner in owners
            for slot, time in self._table_of(owner).times(self._feed, owner).items()
        ]
        return sorted(found, key=_time_of)

    def _table_of(self, owner: str) -> ThumbnailQueries:
        return self._transient if owner in (_LATEST, _UNFAMILIAR) else self._stored


def _at_time_of_day(time: float, shots: list[Shot], before: float = math.inf) -> Shot | None:
    """Return the last shot from `before` a time that has the time of day of `time`, or else the nearest."""

    def rank(shot: Shot) -> tuple[float, float]:
        seconds_apart = abs((shot.time - time + DAY / 2) % DAY - DAY / 2)
        return max(seconds_apart, _SAME_LIGHT), -shot.time

    return min((shot for shot in shots if shot.time < before), key=rank, default=None)


def _usual_slots(time: float) -> tuple[int, int]:
    hour = hour_of_day(time)
    return hour, hour + 24


def _time_of(shot: Shot) -> float:
    return shot.time
