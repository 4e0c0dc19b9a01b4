"""Reading the frames of a folder that keeps filling, or of one video file."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from itertools import islice

from ..images.video import Video, is_video, sampled
from ..store.history import FeedRecord, FileRecord, History
from ..text import printable
from .frames import Frame, FrameReader
from .listing import FolderListing
from .silence import FILES_TO_CONFIRM_A_LEAP, longest_normal_gap

SETTLED = 2.0  # Seconds for which a file must stand unchanged, since it may still be being written.
_POLL = 2.0  # The fewest seconds from one listing to the next.
_LISTING_SHARE = 0.1  # The most of the time that listing a large folder may take.


class FolderReader(FrameReader):
    """Reads a folder's images and videos in order of time. The history remembers which have been read.

    Parameters
    ----------
    path : str
        A folder, or one video file.
    fps : float
        How many frames to take from each second of a video.
    once : bool
        Whether to list the folder a single time.
    history : History
    feed : FeedRecord
        The feed's record, which is only read.
    """

    def __init__(
        self, path: str, fps: float, once: bool, history: History, feed: FeedRecord
    ) -> None:
        self.fps = fps
        self._once = once
        self._files = history.files
        self._feed = feed
        self._listing = FolderListing(path, history, feed.id)
        self._listed_at = 0.0
        self._next_listing = 0.0
        self._video: Iterator[Frame] = iter(())  # The rest of the video that is being read.

    @property
    def is_drained(self) -> bool:
        """Whether every listed file has been read, or has had time to settle and is still changing."""
        if time.time() > self._listed_at + SETTLED + 1:
            return True
        return not self._files.has_unread(self._feed.id)

    def take(self, count: int) -> list[Frame]:
        """Return the next images, or the next frames of one video. An image comes until it is marked."""
        frames = list(islice(self._video, count))
        if frames:
            return frames
        if time.time() >= self._next_listing and not self._settled_files(1):
            self._list()
        for file in self._settled_files(count):
            if self._listing.record_if_changed(file):
                continue
            path = self._listing.path_of(file.name)
            if not is_video(path):
                frames.append(Frame(path, self._plausible_time(file.time, frames), file.name))
            elif frames:
                break
            else:
                self._video = self._frames_of_video(path, file)
                return list(islice(self._video, count))
        return frames

    def mark_read(self, frame: Frame) -> None:
        """Record how far a file has been read. One that was unreadable is tried again if it changes."""
        assert frame.file is not None
        if frame.offset is None:
            problem = printable(frame.problem) if frame.problem else None
            self._files.mark_done(self._feed.id, frame.file, problem)
        else:
            self._files.mark_read_until(self._feed.id, frame.file, frame.offset)

    def forget_removed(self) -> None:
        """Remove the records of files that were read and have gone."""
        self._listing.forget_removed()

    def close(self) -> None:
        """Close the video that is being read."""
        self._video = iter(())

    def _list(self) -> None:
        began = time.time()
        self.problem = self._listing.refresh()
        self._listed_at = time.time()
        if self._once:
            self._next_listing = math.inf
        else:
            self._next_listing = began + max(_POLL, (self._listed_at - began) / _LISTING_SHARE)

    def _settled_files(self, count: int) -> list[FileRecord]:
        """Return the next files to read. With `once`, any that changed after the listing are left."""
        return self._files.unread(
            self._feed.id,
            unchanged_since=time.time() - SETTLED,
            seen_by=self._listed_at if self._once else math.inf,
            limit=count,
        )

    def _plausible_time(self, stated: float, ahead: list[Frame]) -> float:
        """Return an image's stated time, or the expected one if the camera's clock seems to be wrong.

        It seems wrong if it is far behind the feed's time, or far ahead with too few other files to
        confirm that. `ahead` are the frames that come before this one and have not been counted yet.
        """
        feed = self._feed
        known_times = [frame.time for frame in ahead]
        if feed.last_time is not None:
            known_times.append(feed.last_time)
        if not known_times:
            return stated
        last = max(known_times)
        expected = last
        if not ahead and feed.arrived_at is not None:
            expected += time.time() - feed.arrived_at
        tolerance = longest_normal_gap(feed)
        if stated < last - tolerance:
            return expected
        if stated <= expected + tolerance:
            return stated
        if feed.images + len(ahead) < FILES_TO_CONFIRM_A_LEAP:
            return stated  # The few before it may be the misdated ones.
        agreeing = self._files.count_later_than(
            feed.id, stated - tolerance, FILES_TO_CONFIRM_A_LEAP
        )
        return stated if agreeing == FILES_TO_CONFIRM_A_LEAP else expected

    def _frames_of_video(self, path: str, file: FileRecord) -> Iterator[Frame]:
        """Yield a video's unread frames, and then one without a picture, which finishes the file."""
        problem = None
        try:
            with Video(path).opened() as container:
                for offset, image in sampled(container, self.fps, file.offset, skip_broken=True):
                    yield Frame(image, file.time + offset, file.name, offset)
        except ValueError as error:
            problem = str(error)
        yield Frame(None, file.time, file.name, problem=problem)
