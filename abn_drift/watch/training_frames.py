"""The frames that a feed is learnt from, which wait in the state folder until there are enough."""

from __future__ import annotations

from pathlib import Path

import imagecodecs
import numpy as np

from ..atomic import PRIVATE_FOLDER, make_folder, replace_file
from ..calibration.infer import MIN_DISTINCT_IMAGES
from ..images.held import EncodedPicture
from ..store.history import FeedRecord, History, TrainingFrame
from .frames import Frame
from .gaps import longest_normal_gap
from .options import Span

MAX_FRAMES = 512  # They hold a month of hourly daylight, and bound the disk and the time of a fit.


class TrainingFrames:
    """An even sample of at most `MAX_FRAMES` of a feed's first frames, kept without loss.

    The history lists them, and their files lie in `learning/<the feed's id>/`. A file is written before
    its transaction commits and is removed only after, so the history never lists one that is missing.

    Parameters
    ----------
    state : Path
        The state folder.
    history : History
    feed : FeedRecord
        The feed's record, whose `stride` is kept up to date.
    """

    def __init__(self, state: Path, history: History, feed: FeedRecord) -> None:
        self._folder = state / "learning" / str(feed.id)
        self._listed = history.training_frames
        self._feed = feed

    def are_enough(self, span: Span, next_time: float) -> bool:
        """Return whether the frames so far fill the span, given the feed time of the next one."""
        feed = self._feed
        if feed.images < max(span.images, MIN_DISTINCT_IMAGES):
            return False
        assert feed.first_time is not None
        assert feed.last_time is not None
        # An outage before the next frame does not help to fill the span.
        covered_until = min(next_time, feed.last_time + longest_normal_gap(feed))
        return covered_until >= feed.first_time + span.seconds

    def offer(self, frame: Frame) -> None:
        """Keep the feed's next frame if it belongs to the sample, in the caller's transaction.

        When the sample is full, every other frame goes, and half as many are kept from then on.
        """
        feed = self._feed
        number = feed.images
        if number == MAX_FRAMES * feed.stride:
            feed.stride *= 2
            self._listed.thin(feed.id, feed.stride)
        if number % feed.stride == 0:
            name = self._write_file(number, frame)
            self._listed.add(TrainingFrame(feed.id, number, frame.time, name))

    def paths_and_times(self) -> tuple[list[Path], list[float]]:
        """Return the files of the sample and their feed times, in the order in which they came."""
        frames = self._listed.of_feed(self._feed.id)
        return [self._folder / frame.file for frame in frames], [frame.time for frame in frames]

    def clear(self) -> None:
        """Give up all frames, in the caller's transaction."""
        self._listed.clear(self._feed.id)

    def remove_unlisted_files(self) -> None:
        """Remove the files that the history does not list. Call it outside a transaction."""
        listed = {frame.file for frame in self._listed.of_feed(self._feed.id)}
        for path in self._folder.glob("*"):
            if path.name not in listed:
                path.unlink()

    def _write_file(self, number: int, frame: Frame) -> str:
        """Write an image file's bytes, or a decoded frame as a PNG. Return the new file's name."""
        if isinstance(frame.picture, EncodedPicture):
            suffix, data = Path(frame.picture.filename).suffix, frame.picture.data
        else:
            suffix, data = ".png", bytes(imagecodecs.png_encode(np.asarray(frame.picture), level=1))
        make_folder(self._folder.parent, PRIVATE_FOLDER)
        replace_file(self._folder / f"{number}{suffix}", data)
        return f"{number}{suffix}"
