"""Listing a watched folder: which of its files are new, changed, moved or gone, and their times."""

from __future__ import annotations

import os
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from ..images import times
from ..images.folders import walk
from ..images.formats import SUFFIXES, read_header
from ..images.video import Video, is_video
from ..store.history import FileRecord, History
from ..text import printable

_FILES_PER_TRANSACTION = 2000  # A large folder must not hold the history's lock for long.
_MOST_LOOK_ALIKES = 3  # Known files of one size, time and checksum that a new one may have been.
_CHECKSUM_BYTES = 4096


class FolderListing:
    """Keeps the history's records of a folder's files in step with the folder.

    Parameters
    ----------
    path : str
        A folder, or one video file, which is then treated as the only file of its folder.
    history : History
    feed : int
        The feed's id.
    """

    def __init__(self, path: str, history: History, feed: int) -> None:
        self._root = path
        self._only_file = None
        if not os.path.isdir(path):
            self._root, self._only_file = os.path.split(path)
        self._history = history
        self._files = history.files
        self._feed = feed

    def path_of(self, name: bytes) -> str:
        """Return the full path of the file that has this name in the history."""
        return os.path.join(self._root, os.fsdecode(name))

    def refresh(self) -> str | None:
        """Record every new or changed image and video. If a folder cannot be read, return why."""
        errors: list[OSError] = []
        names = (
            iter([self._only_file]) if self._only_file else walk(Path(self._root), errors.append)
        )
        while some := list(islice(names, _FILES_PER_TRANSACTION)):
            with self._history.transaction():
                for name in map(os.fsencode, filter(_is_image_or_video, some)):
                    with suppress(OSError):  # It has gone again.
                        self._record(name, os.stat(self.path_of(name)))
        if not errors:
            return None
        folder = os.path.basename(errors[-1].filename)
        return printable(f"The folder {folder} cannot be read: {errors[-1].strerror}.")

    def record_if_changed(self, file: FileRecord) -> bool:
        """Record a file anew if it has changed since it was listed, and return whether it has."""
        with suppress(OSError):  # A file that has gone is dealt with when it is read.
            status = os.stat(self.path_of(file.name))
            if not _is_unchanged(file, status):
                self._record(file.name, status)
                return True
        return False

    def forget_removed(self) -> None:
        """Remove the records of files that were read and have gone.

        A folder that cannot be listed, or is empty, may only be unmounted. Its records stay.
        """
        if not self._is_mounted():
            return
        for names in self._files.done_names(self._feed, _FILES_PER_TRANSACTION):
            with self._history.transaction():
                for name in names:
                    if not os.path.lexists(self.path_of(name)):
                        self._files.remove(self._feed, name)

    def _is_mounted(self) -> bool:
        try:
            with os.scandir(self._root) as entries:
                return any(entries)
        except OSError:
            return False

    def _record(self, name: bytes, status: os.stat_result) -> None:
        known = self._files.get(self._feed, name)
        if known is not None and _is_unchanged(known, status):
            return
        checksum = self._checksum(name, status.st_size)
        if known is None and self._follow_move(name, status, checksum):
            return
        file = FileRecord(
            feed=self._feed,
            name=name,
            size=status.st_size,
            modified=status.st_mtime,
            checksum=checksum,
            seen=time.time(),
            time=self._time_of(name, status),
        )
        if known is not None:
            file = self._with_progress(file, known)
        self._files.put(file)

    def _with_progress(self, file: FileRecord, before: FileRecord) -> FileRecord:
        """Return the new record of a changed file, with whatever was read of it that still counts.

        A video that has only grown goes on from where it was read to. An image that is written anew, as
        latest.jpg is, is a new image, unless it was read without a problem and its time is the same.
        """
        if is_video(os.fsdecode(file.name)):
            was_begun = before.offset >= 0
            if was_begun and self._checksum(file.name, before.size) == before.checksum:
                return replace(file, time=before.time, offset=before.offset)
            return file
        was_read = before.is_done and not before.problem
        return replace(file, is_done=was_read and file.time == before.time)

    def _checksum(self, name: bytes, size: int) -> int:
        """Return a checksum from the middle of a file's first `size` bytes, which stays as a video grows."""
        try:
            with open(self.path_of(name), "rb") as file:
                file.seek(size // 2)
                return zlib.crc32(file.read(min(size // 4, _CHECKSUM_BYTES)))
        except OSError:
            return 0

    def _follow_move(self, name: bytes, status: os.stat_result, checksum: int) -> bool:
        """If a new file is a known one that has left its place, give it that record, and return True."""
        look_alikes = self._files.names_with(
            self._feed,
            size=status.st_size,
            modified=status.st_mtime,
            checksum=checksum,
            limit=_MOST_LOOK_ALIKES,
        )
        for old_name in look_alikes:
            if not os.path.lexists(self.path_of(old_name)):
                self._files.rename(self._feed, old_name, name)
                return True
        return False

    def _time_of(self, name: bytes, status: os.stat_result) -> float:
        """Return a file's feed time: from its name or its content, else that of its last change."""
        path = Path(self.path_of(name))
        in_name = times.from_path(os.fsdecode(name))
        name_has_time_of_day = in_name % times.DAY > 0
        in_header = np.nan
        with suppress(Exception):  # A file that cannot be read is dealt with in its turn.
            if is_video(path):
                video = Video(path)
                with video.opened() as container:
                    return video.start(container)
            if not name_has_time_of_day:
                in_header = read_header(path.read_bytes()).metadata.time
        stated = float(times.finest(np.array(in_name), np.array(in_header)))
        modified = times.from_timestamp(status.st_mtime)
        if not np.isfinite(stated):
            return modified
        is_only_a_date = stated % times.DAY == 0 and np.isnan(in_header)
        if is_only_a_date and modified // times.DAY == stated // times.DAY:
            return modified
        return stated


def _is_image_or_video(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES or is_video(name)


def _is_unchanged(file: FileRecord, status: os.stat_result) -> bool:
    return file.size == status.st_size and file.modified == status.st_mtime
