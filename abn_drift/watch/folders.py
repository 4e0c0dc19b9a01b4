"""A folder that keeps filling, or one video file. The history remembers which files have been read."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..images import times
from ..images.folders import walk
from ..images.formats import SUFFIXES, read_header
from ..images.video import Video, is_video, sampled
from ..store.history import History
from ..text import printable
from .silence import AGREEING, longest_usual

SETTLED = 2.0  # Seconds for which a file must have stood unchanged.
_POLL = 2.0  # Seconds between listings, and at least ten times as long as one takes.
_AT_ONCE = 2000
_ALIKE = 3  # Known files of one size, time and checksum that a new one may have been.


class Frame(NamedTuple):
    """A path or a PIL image. With none, it only says that the `file` is finished, or has a `problem`.

    `offset` is its seconds into a video.
    """

    picture: Any
    time: float
    file: bytes | None = None
    offset: float | None = None
    problem: str | None = None


class Folder:
    """With `once`, it is listed a single time. `problem` says why it could not be."""

    is_live = False

    def __init__(
        self, path: str, fps: float, once: bool, history: History, feed: dict[str, Any]
    ) -> None:
        self.root, self._only = (path, "") if os.path.isdir(path) else os.path.split(path)
        self.fps, self.once, self.history, self.feed = fps, once, history, feed["id"]
        self._row = feed
        self.problem: str | None = None
        self._listed_at, self._next_listing = 0.0, 0.0
        self._video: Iterator[Frame] = iter(())

    @property
    def is_drained(self) -> bool:
        """Whether nothing is left, once the files that were listed have had time to settle."""
        unsettled = "SELECT 1 FROM files WHERE feed = ? AND NOT is_done LIMIT 1"
        return time.time() > self._listed_at + SETTLED + 1 or not self.history.value(
            unsettled, self.feed
        )

    def take(self, count: int) -> list[Frame]:
        """The next in order of time. Each is given again until it has been marked."""
        if frames := list(islice(self._video, count)):
            return frames
        if time.time() >= self._next_listing and not self._ready(1):
            self._list()
        for row in self._ready(count):
            path = os.path.join(self.root, os.fsdecode(row["name"]))
            with suppress(OSError):
                status = os.stat(path)
                if (status.st_size, status.st_mtime) != (row["size"], row["modified"]):
                    self._note(row["name"], status)
                    continue
            if is_video(path) and not frames:
                self._video = self._frames(path, row)
                return list(islice(self._video, count))
            if is_video(path):
                break
            frames.append(Frame(path, self._believed(row["time"], frames), row["name"]))
        return frames

    def _believed(self, taken: float, before: list[Frame]) -> float:
        """A time far behind the feed's, or far ahead with no other file, is a wrong clock's."""
        feed = self._row
        if not before and feed["last"] is None:
            return taken
        last = max([*(frame.time for frame in before), feed["last"] or -np.inf])
        expected, leap = (
            last + (0 if before else time.time() - feed["arrived"]),
            longest_usual(feed),
        )
        if last - leap <= taken <= expected + leap:
            return taken
        agreeing = "SELECT count(*) FROM (SELECT 1 FROM files WHERE feed = ? AND time > ? LIMIT ?)"
        is_borne_out = taken > last and (
            feed["images"] + len(before) < AGREEING
            or self.history.value(agreeing, self.feed, taken - leap, AGREEING) == AGREEING
        )
        return taken if is_borne_out else expected

    def mark(self, frame: Frame) -> None:
        """As read, in the transaction that counts it. An unreadable file is tried again if it changes."""
        if frame.offset is None:
            change: tuple[Any, ...] = (
                "is_done = 1, problem = ?",
                frame.problem and printable(frame.problem),
            )
        else:
            change = "offset = ?", frame.offset
        self.history.run(
            f"UPDATE files SET {change[0]} WHERE feed = ? AND name = ?",
            change[1],
            self.feed,
            frame.file,
        )

    def close(self) -> None:
        self._video = iter(())

    def forget_removed(self) -> None:
        """A folder that cannot be listed, or is empty as an unmounted one is, may yet come back."""
        last, is_mounted = -1, False
        with suppress(OSError), os.scandir(self.root) as entries:
            is_mounted = any(entries)
        page = "SELECT rowid, name FROM files WHERE feed = ? AND is_done AND rowid > ? ORDER BY rowid LIMIT ?"
        while is_mounted and (rows := self.history.rows(page, self.feed, last, _AT_ONCE)):
            with self.history.transaction():
                for last, name in rows:
                    if not os.path.lexists(os.path.join(self.root, os.fsdecode(name))):
                        self.history.run("DELETE FROM files WHERE rowid = ?", last)

    def _ready(self, count: int) -> list[Any]:
        return self.history.rows(
            "SELECT * FROM files WHERE feed = ? AND NOT is_done AND min(modified, seen) < ? "
            "AND (NOT ? OR seen <= ?) ORDER BY time, rowid LIMIT ?",
            *(self.feed, time.time() - SETTLED, self.once, self._listed_at, count),
        )

    def _list(self) -> None:
        began, self.problem = time.time(), None

        def note_problem(error: OSError) -> None:
            name = os.path.basename(error.filename)
            self.problem = printable(f"The folder {name} cannot be read: {error.strerror}.")

        names = iter([self._only]) if self._only else walk(Path(self.root), note_problem)
        while some := list(islice(names, _AT_ONCE)):
            with self.history.transaction():
                for name in some:
                    if os.path.splitext(name)[1].lower() in SUFFIXES or is_video(name):
                        with suppress(OSError):  # It has gone again.
                            self._note(os.fsencode(name), os.stat(os.path.join(self.root, name)))
        self._listed_at = time.time()
        self._next_listing = (
            np.inf if self.once else began + max(_POLL, 10 * (self._listed_at - began))
        )

    def _note(self, name: bytes, status: os.stat_result) -> None:
        """A file that is written anew, as latest.jpg is, is a new image unless its name gives its time."""
        known = self.history.rows(
            "SELECT * FROM files WHERE feed = ? AND name = ?", self.feed, name
        )
        row, text = known[0] if known else None, os.fsdecode(name)
        if row and (row["size"], row["modified"]) == (status.st_size, status.st_mtime):
            return
        about = status.st_size, status.st_mtime, self._sample(text, status.st_size)
        if not row and self._is_moved(name, about):
            return
        taken, offset = self._time_of(text, status), -1.0
        is_done = bool(row and row["is_done"] and not row["problem"])
        if row and is_video(text):  # It goes on where it was read to, unless it has been replaced.
            if row["offset"] >= 0 and self._sample(text, row["size"]) == row["sample"]:
                taken, offset = row["time"], row["offset"]
            is_done = False
        elif row:
            is_done &= taken == row["time"]
        self.history.run(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            *(self.feed, name, *about, time.time(), taken, offset, is_done),
        )

    def _sample(self, name: str, size: int) -> int:
        """A checksum from the middle of the first `size` bytes, which stays as a video grows."""
        with suppress(OSError), open(os.path.join(self.root, name), "rb") as file:
            file.seek(size // 2)
            return zlib.crc32(file.read(min(size // 4, 4096)))
        return 0

    def _is_moved(self, name: bytes, about: tuple[int, float, int]) -> bool:
        """Whether it is a known file that has left its place, whose record it then takes."""
        alike = "SELECT rowid, name FROM files WHERE feed = ? AND size = ? AND modified = ? AND sample = ?"
        for number, old in self.history.rows(f"{alike} LIMIT {_ALIKE}", self.feed, *about):
            if not os.path.lexists(os.path.join(self.root, os.fsdecode(old))):
                self.history.run("UPDATE files SET name = ? WHERE rowid = ?", name, number)
                return True
        return False

    def _time_of(self, name: str, status: os.stat_result) -> float:
        path, named, inside = Path(self.root, name), times.from_path(name), np.nan
        with suppress(Exception):  # A file that cannot be read is dealt with in its turn.
            if is_video(name):
                with Video(path).opened() as container:
                    return Video(path).start(container)
            if not named % times.DAY > 0:
                inside = read_header(path.read_bytes()).metadata.time
        found = float(times.finest(np.array(named), np.array(inside)))
        modified = times.from_timestamp(status.st_mtime)
        is_same_day = found % times.DAY == 0 and modified // times.DAY == found // times.DAY
        return found if np.isfinite(found) and not (is_same_day and np.isnan(inside)) else modified

    def _frames(self, path: str, row: Any) -> Iterator[Frame]:
        problem = None
        try:
            with Video(path).opened() as container:
                for offset, image in sampled(container, self.fps, row["offset"], skip_broken=True):
                    yield Frame(image, row["time"] + offset, row["name"], offset)
        except ValueError as error:
            problem = str(error)
        yield Frame(None, row["time"], row["name"], problem=problem)
