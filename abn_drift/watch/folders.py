"""Reading the frames of a folder that keeps filling, or of one video file."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..images import times
from ..images.decoding import sampled
from ..images.held import EncodedPicture
from ..images.video import Video, is_video
from ..store.history import FeedRecord, FileRecord, History
from ..text import printable
from . import clock
from .frames import Frame, n_bytes_of
from .gaps import longest_normal_gap, silence_limit
from .listing import FolderListing
from .log import LOG
from .options import Options
from .sampling import Sampling, asked_fps

SETTLED = 2.0  # Seconds for which a file must stand unchanged, since it may still be being written.
_POLL = 2.0  # The fewest seconds from one listing to the next.
_LISTING_SHARE = 0.1  # The most of the time that listing a large folder may take.
# The most of the time that whole listings may take, as long as partial ones find all that is new.
_WHOLE_LISTING_SHARE = 0.005
_GRACE = 10.0  # Seconds for which a file that is out of reach holds up the later ones.
_MOST_BYTES = 64 * 2**20  # The bound on the image files or decoded frames of one step.


class Folder:
    """Gives a folder's images and videos in order of time. The history remembers which have been read.

    It takes the parameters of `FolderReader`. Unlike that, its methods block until the disk answers.

    Attributes
    ----------
    listing : FolderListing
    video_seconds : float or None
        The duration of the source, if it is one video file.
    is_drained : bool
        Whether every listed file has been read, or is still changing, or the folder cannot be read.
    may_have_more : bool
        Whether a call of `next_frames` could give any frames.
    """

    def __init__(self, path: str, history: History, feed: FeedRecord, options: Options) -> None:
        self.listing = FolderListing(path, history, feed, options)
        self.video_seconds: float | None = None
        self.is_drained = False
        self._path = path
        self._files = history.files
        self._feed = feed
        self._options = options
        self._has_unread = False
        self._listed_at = 0.0
        self._next_listing = 0.0
        self._whole_listing_at = 0.0
        self._whole_listing_took = 0.0
        self._failing_since: float | None = None  # Since when files have been out of reach.
        self._has_passed_over = False  # Whether a file was given up since the last listing.
        self._video: Iterator[Frame] = iter(())  # The rest of the video that is being read.

    @property
    def may_have_more(self) -> bool:
        """Whether any file waits, or a listing is due."""
        return self._has_unread or time.time() >= self._next_listing

    def next_frames(self, count: int) -> list[Frame]:
        """Return the next images, or the next frames of one video.

        An image is returned again and again, until the caller has marked it as read.
        """
        frames = self._next_of_video(count)
        if not frames:
            is_listing_due = time.time() >= self._next_listing
            if is_listing_due and (self._is_stuck or not self._settled_files(1)):
                self._list()
            if self.listing.problem is None:
                frames = self._frames_of_files(count)
        self._has_unread = self._files.has_unread(self._feed.id)
        self.is_drained = not frames and not self._is_waiting
        return frames

    @property
    def _is_waiting(self) -> bool:
        """Whether a file may yet settle, or come back."""
        if not self._has_unread:
            return False
        if self._failing_since is not None:
            return self._is_in_grace or self.listing.problem is None
        is_settling = time.time() <= self._listed_at + SETTLED + 1
        return self.listing.problem is None and (is_settling or bool(self._settled_files(1)))

    @property
    def _is_stuck(self) -> bool:
        """Whether a file is out of reach or has been passed over, so that the records may be out of date."""
        return self._failing_since is not None or self._has_passed_over

    @property
    def _is_in_grace(self) -> bool:
        """Whether a file that is out of reach still holds up the later ones."""
        return self._failing_since is not None and time.monotonic() < self._failing_since + _GRACE

    @property
    def _needs_whole_listing(self) -> bool:
        """Whether a partial listing, which can miss a file, will not do.

        The whole folder is listed now and then, and once before the feed would be called silent.
        """
        if self._is_stuck:
            return True
        interval = self._whole_listing_took / _WHOLE_LISTING_SHARE
        if time.time() - self._whole_listing_at >= interval:
            return True
        halfway_to_silence = (self._feed.arrived_at or math.inf) + silence_limit(self._feed) / 2
        return self._whole_listing_at < halfway_to_silence <= time.time()

    def _list(self) -> None:
        began = time.time()
        if self._needs_whole_listing or not self.listing.refresh_active():
            self.listing.refresh()
            self._whole_listing_at, self._whole_listing_took = began, time.time() - began
        self._has_passed_over = False
        self._listed_at = time.time()
        self._next_listing = began + max(_POLL, (self._listed_at - began) / _LISTING_SHARE)
        if self._options.once and self._failing_since is None:
            self._next_listing = math.inf

    def _settled_files(self, count: int) -> list[FileRecord]:
        """Return the next files to read. With `once`, any that changed after the listing are left."""
        return self._files.unread(
            self._feed.id,
            unchanged_since=time.time() - SETTLED,
            seen_by=self._listed_at if self._options.once else math.inf,
            limit=count,
        )

    def _frames_of_files(self, count: int) -> list[Frame]:
        frames: list[Frame] = []
        n_bytes = 0
        files = self._settled_files(count)
        if not files:
            self._failing_since = None
        for file in files:
            path = self.listing.path_of(file.name)
            if n_bytes > _MOST_BYTES or (frames and is_video(path)):
                break
            try:
                if self.listing.record_if_changed(file):
                    continue
                if self._has_passed_over:  # Earlier files may be back too, and come first.
                    self._next_listing = 0.0
                    break
                if is_video(path):
                    self._video = self._frames_of_video(path, file)
                    return self._next_of_video(count)
                picture = EncodedPicture(path, Path(path).read_bytes())
            except OSError as error:
                if self._gives_up_on(file, error):
                    continue
                break
            self._failing_since = None
            n_bytes += file.size
            earlier = [frame.time for frame in frames]
            taken = self._time_of(file, earlier, silence_limit(self._feed))
            frames.append(Frame(picture, taken, file.name))
        return frames

    def _next_of_video(self, count: int) -> list[Frame]:
        frames = []
        n_bytes = 0
        for frame in islice(self._video, count):
            frames.append(frame)
            n_bytes += n_bytes_of(frame.picture)
            if n_bytes > _MOST_BYTES:
                break
        return frames

    def _gives_up_on(self, file: FileRecord, error: OSError) -> bool:
        """Return whether to pass over a file that is out of reach. It is read if it is found again.

        At first it holds up the later files, so that a share that drops for a moment keeps their order.
        """
        is_first_failure = file.problem is None
        if is_first_failure and self._failing_since is None:
            self._failing_since = time.monotonic()
            self._next_listing = 0.0  # The file may have been moved.
        if is_first_failure and self._is_in_grace:
            return False
        problem = printable(f"{self.listing.path_of(file.name)} cannot be read: {error.strerror}.")
        self.listing.put(replace(file, problem=problem, missing_since=time.time()))
        if is_first_failure:
            self._has_passed_over = True
            LOG.warning("%s: %s", self._feed.name, problem)
        return True

    def _time_of(self, file: FileRecord, earlier: list[float], usual_leap: float) -> float:
        """Return the time that counts for a file. Its last change, or two more files, confirm a leap."""

        def is_confirmed(passed: float) -> bool:
            modified = times.from_timestamp(file.modified, self._options.timezone)
            if abs(file.time - modified) <= usual_leap:
                return True
            needed = clock.FILES_TO_CONFIRM_A_LEAP
            latest = max(clock.latest_possible(), file.time + longest_normal_gap(self._feed))
            return self._files.count_between(self._feed.id, passed, latest, needed) == needed

        return clock.plausible_time(file.time, self._feed, earlier, usual_leap, is_confirmed)

    def _frames_of_video(self, path: str, file: FileRecord) -> Iterator[Frame]:
        """Yield a video's unread frames, and then one without a picture, which finishes the file."""
        read = max(file.offset, 0)
        resumed = replace(file, time=file.time + read)
        start = self._time_of(resumed, [], longest_normal_gap(self._feed)) - read
        problem = None
        try:
            is_whole_feed = path == self._path
            seconds = Video(path).duration()
            if is_whole_feed:
                self.video_seconds = seconds
            fps, key_gap = Sampling.of_recording(
                asked_fps(self._feed, self._options), seconds, is_whole_feed
            )
            with Video(path).opened() as container:
                images = sampled(
                    container, fps, file.offset, skip_broken=True, longest_key_gap=key_gap
                )
                for offset, image in images:
                    self._failing_since = None
                    self.listing.looked_at = time.monotonic()
                    yield Frame(image, start + offset, file.name, offset)
        except ValueError as error:
            if isinstance(error.__cause__, OSError):  # The file may be whole, and out of reach.
                self._gives_up_on(self._files.get(file.feed, file.name) or file, error.__cause__)
                return
            problem = str(error)
        yield Frame(None, start, file.name, problem=problem)
