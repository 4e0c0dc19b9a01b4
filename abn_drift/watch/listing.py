"""Listing a watched folder: which of its files are new, changed, copied or gone."""

from __future__ import annotations

import os
import stat
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..images import times
from ..images.folders import describe_others, is_image, walk, without_sidecars
from ..images.video import is_video, is_video_file
from ..online.pace import SHORTEST_REAL_GAP
from ..store.history import FeedRecord, FileRecord, History
from ..text import printable
from . import copies, file_records
from .activity import Activity, Stamp, stamp_of
from .options import Options

_FILES_PER_TRANSACTION = 1000  # A large folder must not hold the history's lock for long.
# A new file is compared with this many known ones of the same checksum, on each side of it in time.
_MOST_LOOK_ALIKES = 4
_FORGETTING_INTERVAL = 3600  # Seconds between removals of the records of long-gone files.
# A file that comes back within so many seconds is not counted again. Then its record goes.
_REMEMBERED_FOR = 90 * times.DAY
# Seconds for which only whole listings are made after a partial one has missed a file. Some shares give a
# folder no time of change, and some cameras overwrite their oldest files.
_WHOLE_LISTINGS_FOR = 3600
_REPEATED_HOUR = 3600  # When summer time ends, a camera gives an hour's names to new images.
# If this many first files lie closer together than `SHORTEST_REAL_GAP` each, their times of change are taken
# for those of a copy, and not of the camera.
_FILES_TO_SEEM_COPIED = 20
_UNDATED = (
    "No time could be read in its files, and their last changes lie too close together to fill --learn. If "
    "their names hold the time, pass --time-format (%s for Unix times), and remove the feed with abn-drift "
    "feeds, so that they are read again. If not, pass a number of images as --learn."
)


class FolderListing:
    """Keeps the history's records of a folder's files in step with the folder.

    It never touches the folder within a transaction, so a share that hangs holds up no other feed.

    Parameters
    ----------
    path : str
        A folder, or one video file, which is then treated as the only file of its folder.
    history : History
    feed : FeedRecord
        The feed's record, which is only read.
    options : Options

    Attributes
    ----------
    problem : str or None
        Why the last listing found nothing to read.
    remark : str or None
        What the last listing left out, if it did find something to read.
    looked_at : float
        When the folder last answered, by `time.monotonic`.
    is_abandoned : bool
        Any thread may set it, and nothing is written from then on.
    """

    def __init__(self, path: str, history: History, feed: FeedRecord, options: Options) -> None:
        self.problem: str | None = None
        self.remark: str | None = None
        self.looked_at = time.monotonic()
        self.is_abandoned = False
        self._root = path
        self._only_file = None
        if is_video_file(path):
            self._root, self._only_file = os.path.split(path)
        self._history = history
        self._files = history.files
        self._feed = feed
        self._options = options
        self._next_forgetting = 0.0
        # Where the folder has lately changed. It is None while only whole listings can be relied on.
        self._activity: Activity | None = None
        self._listed_at = 0.0
        self._whole_listings_until = 0.0
        # The records that are yet to be written, by name, and their names by checksum.
        self._unwritten: dict[bytes, FileRecord] = {}
        self._unwritten_names: dict[int, list[bytes]] = defaultdict(list)

    def path_of(self, name: bytes) -> str:
        """Return the full path of the file that has this name in the history."""
        return os.path.join(self._root, os.fsdecode(name))

    def refresh(self) -> None:
        """Record every new or changed image and video, and those that have gone."""
        began = time.time()
        errors: list[OSError] = []
        found, others = [], []
        stamps: dict[str, Stamp | None] = {}
        known = self._files.stamps(self._feed.id)
        names = [self._only_file] if self._only_file else walk(Path(self._root), errors.append)
        for name in names:
            self.looked_at = time.monotonic()
            if not (is_image(name) or is_video(name)):
                others.append(name)
                stamps[name] = None
                continue
            try:
                stamps[name] = stamp_of(os.stat(os.path.join(self._root, name)))
                if stamps[name] != known.get(os.fsencode(name)):
                    self._record(os.fsencode(name))
                    if self._activity is not None and self._was_missed(name):
                        self._whole_listings_until = began + _WHOLE_LISTINGS_FOR
                found.append(name)
            except OSError as error:
                if self._only_file or not isinstance(error, FileNotFoundError):
                    errors.append(error)
            if len(self._unwritten) >= _FILES_PER_TRANSACTION:
                self._write()
        self._write()
        self._set_problem_and_remark(errors, found, others)
        self._mark_gone_files(found)
        if self._only_file or self.problem or began < self._whole_listings_until:
            self._activity = None
        else:
            self._activity = Activity(self._root, stamps)
        self._listed_at = began

    def refresh_active(self) -> bool:
        """Record what is new where the folder has lately changed. Return False if `refresh` is needed."""
        if self._activity is None:
            return False
        began = time.time()
        try:
            for name in self._activity.changes(began):
                self.looked_at = time.monotonic()
                if is_image(name) or is_video(name):
                    with suppress(FileNotFoundError):
                        self._record(os.fsencode(name))
                if len(self._unwritten) >= _FILES_PER_TRANSACTION:
                    self._write()
        except OSError:
            return False
        self._write()
        self._listed_at = began
        return True

    def record_if_changed(self, file: FileRecord) -> bool:
        """Record a file anew if it has changed since it was listed, and return whether it has."""
        self.looked_at = time.monotonic()
        has_changed = self._record(file.name)
        self._write()
        return has_changed

    def put(self, file: FileRecord) -> None:
        """Write a file's record."""
        self._note(file)
        self._write()

    def _was_missed(self, name: str) -> bool:
        """Return whether a file that has only now been found had changed before the last listing."""
        return os.stat(os.path.join(self._root, name)).st_ctime < self._listed_at

    def _set_problem_and_remark(
        self, errors: list[OSError], found: list[str], others: list[str]
    ) -> None:
        sentences = []
        if errors:
            name = os.path.basename(errors[-1].filename or self._root)
            sentences.append(f"{name} cannot be read: {errors[-1].strerror}.")
        if others and (unexplained := without_sidecars(others, found)):
            sentences.append(f"It leaves out {describe_others(unexplained)}.")
        if self._feed.learnt_until is None and self._seem_copied_without_times():
            sentences.append(_UNDATED)
        text = printable(" ".join(sentences)) or None
        # If a folder has had images, it is no problem that only other files are left in it for a while.
        has_only_others = bool(others) and not self._feed.images
        if not found and (errors or has_only_others):
            self.problem, self.remark = text, None
        else:
            self.problem, self.remark = None, text

    def _seem_copied_without_times(self) -> bool:
        """Return whether the feed's first files state no time, and were changed faster than cameras write."""
        first = self._files.first(self._feed.id, _FILES_TO_SEEM_COPIED)
        if len(first) < _FILES_TO_SEEM_COPIED or any(file.is_dated for file in first):
            return False
        return np.ptp([file.time for file in first]) < len(first) * SHORTEST_REAL_GAP

    def _mark_gone_files(self, found: list[str]) -> None:
        """Mark the files that have gone, and forget those that went long ago."""
        gone = set(self._files.present_names(self._feed.id)) - set(map(os.fsencode, found))
        if gone:
            with self._history.transaction():
                for name in gone:
                    self._files.mark_missing(self._feed.id, name, time.time())
        if found and time.monotonic() > self._next_forgetting:  # An empty folder may be unmounted.
            self._next_forgetting = time.monotonic() + _FORGETTING_INTERVAL
            self._files.forget(self._feed.id, missing_before=time.time() - _REMEMBERED_FOR)

    def _record(self, name: bytes) -> bool:
        """Note a file that is new, has changed or has come back, and return whether it is such."""
        path = self.path_of(name)
        status = os.stat(path)
        known = self._files.get(self._feed.id, name)
        if known and (known.size, known.modified) == (status.st_size, status.st_mtime):
            if known.missing_since is None:
                return False
            if known.is_done:  # It is back, and need not be opened.
                self._note(replace(known, missing_since=None))
                return True
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise OSError(0, "It is no regular file", path)

        file = file_records.describe(self._feed.id, name, path, status, self._options)
        if file.missing_since is not None:
            self._note_out_of_reach(file, known)
            return True
        if known and copies.has_come_back(file, known):
            file = copies.with_progress_of(file, known)
        elif known:
            file = self._as_changed(file, known)
        is_unread = not file.is_done and file.offset < 0
        if is_unread:
            file = self._as_copy(file, is_rewritten=bool(known and known.is_done))
        self._note(file)
        return True

    def _note_out_of_reach(self, file: FileRecord, known: FileRecord | None) -> None:
        """Count a new file that cannot be opened. A known one keeps its record, with what was read of it."""
        if known is None:
            self._note(file)
        elif known.missing_since is None:
            raise OSError(0, file.problem, self.path_of(file.name))

    def _as_changed(self, file: FileRecord, before: FileRecord) -> FileRecord:
        """Return the new record of a changed file, with whatever was read of it that still counts.

        A video that has only grown goes on from where it was read to. An image that is written anew, as
        latest.jpg is, is a new image. But one that keeps its time has only been touched or edited, unless it
        is another picture from the feed's last hour.
        """
        path = self.path_of(file.name)
        if is_video(path):
            was_begun = before.offset >= 0
            if was_begun and file_records.checksum(path, before.size) == before.checksum:
                return replace(file, time=before.time, offset=before.offset)
            return file
        was_read = before.is_done and not before.problem
        is_recent = file.time >= (self._feed.last_time or 0) - _REPEATED_HOUR
        is_other_picture = is_recent and not copies.have_same_content(file, before)
        is_only_edited = file.time == before.time and not is_other_picture
        return replace(file, is_done=was_read and is_only_edited)

    def _as_copy(self, file: FileRecord, is_rewritten: bool) -> FileRecord:
        """If a file shows the same moment as a known one, see that only one of the two is read."""
        stored = self._files.look_alikes(file, _MOST_LOOK_ALIKES)
        alike = {each.name: each for each in stored}
        for name in self._unwritten_names[file.checksum][-_MOST_LOOK_ALIKES:]:
            alike[name] = self._unwritten[name]
        candidates = [self._unwritten.get(name, each) for name, each in alike.items()]
        original = copies.original_of(file, candidates, is_rewritten, self._has_gone)
        if original is None:
            return file
        if not original.is_replaced:
            return replace(file, is_done=True)
        self._note(replace(original.file, is_done=True, problem=None))
        return copies.with_progress_of(file, original.file)

    def _has_gone(self, file: FileRecord) -> bool:
        return not os.path.lexists(self.path_of(file.name))

    def _note(self, file: FileRecord) -> None:
        """Hold a record until the next `_write`."""
        self._unwritten[file.name] = file
        self._unwritten_names[file.checksum].append(file.name)

    def _write(self) -> None:
        files = list(self._unwritten.values())
        self._unwritten.clear()
        self._unwritten_names.clear()
        if files:
            with self._history.transaction():
                if self.is_abandoned:
                    raise InterruptedError("Another listing may have taken this one's place.")
                for file in files:
                    self._files.put(file)
