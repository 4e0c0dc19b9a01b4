"""The thumbnails of a feed, from which its incidents are illustrated."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from ..images import pictures
from ..images.files import common_form, name_of
from ..images.form import as_type
from ..images.resize import resize, working_size
from ..images.times import DAY
from ..store.history import History, Thumbnail

# The captions of an incident's thumbnails, by slot.
CAPTIONS = ("As it was learnt", "Before", "After", "After")

# The owners of a feed's own two series. The history holds these names.
_LATEST = "latest"
_LEARNT = "learnt"

_LATEST_SLOTS = 32  # One for each check in the time for which an incident can wait to be opened.
_SIDE = 320  # Pixels. The page shows four thumbnails in a row.
_JPEG_QUALITY = 80
_HOUR = 3600


def make_thumbnail(picture: Any) -> bytes:
    """Return a small JPEG of a picture.

    An image of more than 8 bits is stretched from its least value to its greatest.
    """
    pixels = pictures.load(picture, common_form([picture]))[0]
    if not np.isfinite(pixels).all():
        raise ValueError(f"Expected finite pixels in {name_of(picture)}, got NaN or infinity.")
    _, height, width, channels = pixels.shape
    is_colour = channels >= 3
    shown = pixels[..., :3] if is_colour else pixels[..., :1]
    size = working_size(height, width, _SIDE)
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


class FeedThumbnails:
    """A feed's latest thumbnails, one for each hour of the day as it was learnt, and its incidents'.

    Times are feed times. All is written in the caller's transaction.
    """

    def __init__(self, history: History, feed: int) -> None:
        self._stored = history.thumbnails
        self._feed = feed

    def add_latest(self, time: float, jpeg: bytes) -> None:
        """Keep the thumbnail of the feed's latest frame, in place of the oldest once there are enough."""
        slot = self._stored.slot_to_fill(self._feed, _LATEST, _LATEST_SLOTS)
        self._stored.put(Thumbnail(self._feed, _LATEST, slot, time, jpeg))

    def add_learnt(self, time: float, jpeg: bytes) -> None:
        """Keep the thumbnail of a frame that is being learnt, as the one for its hour of the day."""
        hour = int(time % DAY // _HOUR)
        self._stored.put(Thumbnail(self._feed, _LEARNT, hour, time, jpeg))

    def illustrate(self, incident: str, start: float) -> None:
        """Give an incident up to four thumbnails, in the slots that `CAPTIONS` describes.

        They are the learnt one of the nearest hour, the last before the incident's `start`, and the first
        and the last since then. A slow fault has no other "before" than the learnt one.
        """
        latest = self._in_order_of_time(_LATEST)
        if not latest:
            return
        before = [each for each in latest if each.time < start]
        after = [each for each in latest if each.time >= start]
        chosen = (
            self._learnt_nearest(latest[-1].time),
            before[-1] if before else None,
            after[0] if len(after) > 1 else None,
            after[-1] if after else None,
        )
        for slot, thumbnail in enumerate(chosen):
            if thumbnail is not None:
                self._stored.put(replace(thumbnail, owner=incident, slot=slot))

    def _learnt_nearest(self, time: float) -> Thumbnail | None:
        """Return the learnt thumbnail whose time of day is nearest to that of `time`."""

        def seconds_apart(thumbnail: Thumbnail) -> float:
            return abs((thumbnail.time - time + DAY / 2) % DAY - DAY / 2)

        return min(self._in_order_of_time(_LEARNT), key=seconds_apart, default=None)

    def _in_order_of_time(self, owner: str) -> list[Thumbnail]:
        return sorted(self._stored.of_owner(self._feed, owner), key=lambda each: each.time)
