"""A feed's small pictures: its latest, one for each hour as it was learnt, and those of its incidents."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image

from ..images import pictures
from ..images.files import common_form
from ..images.form import as_type
from ..images.resize import resize, working_size
from ..images.times import DAY
from ..online.monitor import KEPT, STEP
from ..store.history import History

LATEST, LEARNT = "latest", "learnt"
# An incident's slots, and their captions.
CAPTIONS = ("As it was learnt", "Before", "After", "After")
_SIDE, _HOUR = 320, 3600


def thumbnail(picture: Any) -> bytes:
    """A JPEG. Deep images are shown from their least value to their greatest."""
    pixels = pictures.load(picture, common_form([picture]))[0]
    if not np.isfinite(pixels).all():
        raise ValueError(f"Expected finite pixels in {picture}, got NaN or infinity.")
    shown = pixels[..., : 3 if pixels.shape[3] >= 3 else 1]
    size = working_size(shown.shape[1], shown.shape[2], _SIDE)
    if pixels.dtype == np.uint8:
        x = resize(shown, *size)[0]
    else:
        x = resize(shown.astype("f"), *size)[0]
        x = 255 * (x - x.min()) / (np.ptp(x) or 1)
    file = io.BytesIO()
    Image.fromarray(as_type(x if x.shape[2] == 3 else x[..., 0], np.uint8)).save(
        file, "JPEG", quality=80
    )
    return file.getvalue()


class Album:
    def __init__(self, history: History, feed: int) -> None:
        self.history, self.feed = history, feed

    def add(self, owner: str, slot: int, time: float, jpeg: bytes) -> None:
        self.history.run(
            "REPLACE INTO pictures VALUES (?, ?, ?, ?, ?)", self.feed, owner, slot, time, jpeg
        )

    def add_latest(self, number: int, time: float, jpeg: bytes, is_normal: bool) -> None:
        """`is_normal` says that it belongs to what is being learnt."""
        self.add(LATEST, number // STEP % (KEPT // STEP), time, jpeg)
        if is_normal:
            self.add(LEARNT, int(time % DAY // _HOUR), time, jpeg)

    def illustrate(self, incident: str, start: float) -> None:
        """The learnt picture is that of the nearest hour, since a slow fault has no other "before"."""
        latest, learnt = (self._of(owner) for owner in (LATEST, LEARNT))
        before, after = (
            [p for p in latest if (p["time"] >= start) == side] for side in (False, True)
        )

        def hours_apart(picture: Any) -> float:
            return abs((picture["time"] - latest[-1]["time"] + DAY / 2) % DAY - DAY / 2)

        usual = sorted(learnt, key=hours_apart)[:1] if latest else []
        for slot, found in enumerate((usual, before[-1:], after[:-1][:1], after[-1:])):
            for picture in found:
                self.add(incident, slot, picture["time"], picture["jpeg"])

    def _of(self, owner: str) -> list[Any]:
        return self.history.rows(
            "SELECT * FROM pictures WHERE feed = ? AND owner = ? ORDER BY time", self.feed, owner
        )
