"""The frames that a feed is learnt from, which wait in the state folder until there are enough."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from ..atomic import PRIVATE_FOLDER, make_folder, replace_file
from ..calibration.infer import MIN_DISTINCT_IMAGES
from ..images.decoding import as_picture, key_frame_of
from ..images.held import EncodedPicture, LazyPicture
from ..images.key_frames import KeyFrame
from ..state import pack, unpack
from ..store.history import FeedRecord, History, TrainingFrame
from .frames import Frame
from .gaps import longest_normal_gap
from .masks import lazily_masked
from .options import Span

MAX_FRAMES = 512  # It holds a month of hourly daylight frames, and bounds the time of a fit.
# A sample of more bytes is thinned too, but not to fewer frames than a fit needs for two weeks' days.
_MOST_BYTES = 140e6
_FEWEST_FRAMES = 160
LEARNING = "learning"  # The subfolder of the state folder.
_KEY_FRAME = ".key"  # The suffix of a file that holds a packed `KeyFrame` and its picture's shape.


def folder_of_frames(state: Path, feed: int) -> Path:
    """Return where the training frames of the feed with this id wait."""
    return state / LEARNING / str(feed)


def stride_for(n_frames: float) -> int:
    """Return the power of two by which so many frames are thinned to at most `MAX_FRAMES`."""
    stride = 1
    while n_frames > MAX_FRAMES * stride:
        stride *= 2
    return stride


class TrainingFrames:
    """An even sample of at most `MAX_FRAMES` of a feed's first frames, kept without loss, as they came.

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
        self._may_have_unlisted_files = True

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
        is_sample_large_enough = feed.images_of_learning >= MIN_DISTINCT_IMAGES * feed.stride
        return is_sample_large_enough and covered_until >= feed.first_time + span.seconds

    def offer(self, frame: Frame, n_expected: float = 0) -> None:
        """Keep the feed's next frame if it belongs to the sample, in the caller's transaction.

        When the sample is full, every other frame goes, and half as many are kept from then on. If it is
        known that about `n_expected` frames will come, few are written only to be removed.
        """
        feed = self._feed
        number = feed.images_of_learning
        stride = stride_for(max(number + 1, n_expected))
        # While the sample has only one frame, the stride may also shrink.
        if stride > feed.stride or number < stride:
            self._set_stride(stride)
        if number % feed.stride == 0:
            self._listed.add(self.write(frame, number, str(number)))
            paths = self._paths()
            is_too_large = sum(path.stat().st_size for path in paths) > _MOST_BYTES
            if is_too_large and len(paths) >= 2 * _FEWEST_FRAMES:
                self._set_stride(2 * feed.stride)

    def pictures_and_times(self) -> tuple[list[Any], list[float]]:
        """Return the sample, with the feed's ignored areas painted over, and its feed times, in order.

        No picture is decoded until it is read.
        """
        areas = self._feed.ignored_areas
        pictures = [lazily_masked(_picture_at(path), areas) for path in self._paths()]
        return pictures, [frame.time for frame in self._listed.of_feed(self._feed.id)]

    def clear(self) -> None:
        """Give up all frames, in the caller's transaction."""
        self._listed.clear(self._feed.id)
        self._may_have_unlisted_files = True

    def remove_unlisted_files(self) -> None:
        """Remove the files that the history does not list. Call it outside a transaction."""
        if self._may_have_unlisted_files:
            for path in set(self._folder.glob("*")) - set(self._paths()):
                path.unlink(missing_ok=True)
        self._may_have_unlisted_files = False

    def write(self, frame: Frame, number: int, stem: str) -> TrainingFrame:
        """Write a frame's picture as it came, and return the record to list it by. Any thread may call it."""
        suffix, data = _as_file(frame.shown)
        make_folder(self._folder.parent, PRIVATE_FOLDER)
        replace_file(self._folder / f"{stem}{suffix}", data)
        return TrainingFrame(self._feed.id, number, frame.time, f"{stem}{suffix}")

    def _paths(self) -> list[Path]:
        return [self._folder / frame.file for frame in self._listed.of_feed(self._feed.id)]

    def _set_stride(self, stride: int) -> None:
        if stride > self._feed.stride:
            self._listed.thin(self._feed.id, stride)
            self._may_have_unlisted_files = True
        self._feed.stride = stride


def _as_file(picture: Any) -> tuple[str, bytes]:
    """Return a suffix and bytes: those of an image file, of a video's key frame, or else of a PNG."""
    if isinstance(picture, EncodedPicture):
        return Path(picture.filename).suffix, picture.data
    pixels = np.asarray(picture)
    if key_frame := key_frame_of(picture):
        content = {
            "codec": key_frame.codec,
            "extradata": np.frombuffer(key_frame.extradata, np.uint8),
            "data": np.frombuffer(key_frame.data, np.uint8),
            "shape": pixels.shape,
        }
        return _KEY_FRAME, pack(content).tobytes()
    return ".png", bytes(imagecodecs.png_encode(pixels, level=1))


def _picture_at(path: Path) -> Path | LazyPicture:
    if path.suffix != _KEY_FRAME:
        return path
    return LazyPicture(
        str(path), partial(_shape_of_key_frame, path), partial(_pixels_of_key_frame, path)
    )


def _shape_of_key_frame(path: Path) -> tuple[int, ...]:
    return tuple(unpack(np.fromfile(path, np.uint8))["shape"])


def _pixels_of_key_frame(path: Path) -> np.ndarray:
    content = unpack(np.fromfile(path, np.uint8))
    key_frame = KeyFrame(
        content["codec"], content["extradata"].tobytes(), content["data"].tobytes()
    )
    return np.asarray(as_picture(key_frame.decode()))
