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
LEARNING = "learning"  # The subfolder of the state folder.


def folder_of_frames(state: Path, feed: int) -> Path:
    """Return where the training frames of the feed with this id wait."""
    return state / LEARNING / str(feed)


def stride_for(n_frames: int) -> int:
    """Return the power of two by which so many frames are thinned to at most `MAX_FRAMES`."""
    stride = 1
    while n_frames > MAX_FRAMES * stride:
        stride *= 2
    return stride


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
        self._folder = folder_of_frames(state, feed.id)
        self._listed = history.training_frames
        self._feed = feed

    def are_enough(self, span: Span, next_time: float) -> bool:
        """Return whether the frames so far fill the span, given the feed time of the next one."""
        feed = self._feed
        if feed.chosen_until is not None:
            return next_time > feed.chosen_until and feed.images_of_learning >= MIN_DISTINCT_IMAGES
        if feed.images_of_learning < max(span.images, MIN_DISTINCT_IMAGES):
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
        number = feed.images_of_learning
        if stride_for(number + 1) > feed.stride:
            feed.stride *= 2
            self._listed.thin(feed.id, feed.stride)
        if number % feed.stride == 0:
            self._listed.add(self.write(frame, number, str(number)))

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
                path.unlink(missing_ok=True)

    def write(self, frame: Frame, number: int, stem: str) -> TrainingFrame:
        """Write an image file's bytes, or a decoded frame as a PNG, and return the record to list it by.

        Any thread may call it.
        """
        if isinstance(frame.picture, EncodedPicture):
            suffix, data = Path(frame.picture.filename).suffix, frame.picture.data
        else:
            suffix, data = ".png", bytes(imagecodecs.png_encode(np.asarray(frame.picture), level=1))
        make_folder(self._folder.parent, PRIVATE_FOLDER)
        replace_file(self._folder / f"{stem}{suffix}", data)
        return TrainingFrame(self._feed.id, number, frame.time, f"{stem}{suffix}")
