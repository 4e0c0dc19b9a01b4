"""Describing a file of a watched folder for the history: its time, and checksums of its content."""

from __future__ import annotations

import os
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash

from ..images import times
from ..images.formats import read_header
from ..images.names import most_exact_time, time_in
from ..images.video import Video, is_video
from ..store.history import FileRecord
from .options import Options

_CHECKSUM_BYTES = 4096  # A checksum reads only this much, so that it is cheap for a video too.


def describe(
    feed: int, name: bytes, path: str, status: os.stat_result, options: Options
) -> FileRecord:
    """Return the record of a file as if it were new. `name` is its `path` within the watched folder.

    Its time is the one in its name, or else in its content, or else that of its last change. A file that
    cannot be opened is recorded as missing, with the reason. One that has gone raises `FileNotFoundError`.
    """
    modified = times.from_timestamp(status.st_mtime, options.timezone)
    # The folders above a watched one say nothing of an image's time, but may date a recording.
    dated_path = path if is_video(path) else os.fsdecode(name)
    named = time_in(dated_path, options.time_format, options.timezone)
    file = FileRecord(
        feed=feed,
        name=name,
        size=status.st_size,
        modified=status.st_mtime,
        checksum=0,
        seen=time.time(),
        time=most_exact_time(named, np.nan, modified),
        is_dated=named.is_exact,
    )
    try:
        file = replace(file, checksum=checksum(path, file.size))
        content = None if is_video(path) else Path(path).read_bytes()
    except FileNotFoundError:
        raise
    except OSError as error:
        return replace(file, problem=error.strerror, missing_since=time.time())

    if content is None:
        with suppress(ValueError):  # A file that cannot be decoded is dealt with in its turn.
            file = replace(file, time=Video(path).start(named, options.timezone))
        return file
    # SQLite's integers are signed, so the digest gives up one of its 64 bits.
    file = replace(file, digest=xxhash.xxh3_64_intdigest(content) >> 1)
    embedded = np.nan if named.is_exact else _time_in_header(content)
    if np.isfinite(embedded):
        return replace(file, time=embedded, is_dated=True)
    return file


def checksum(path: str, size: int) -> int:
    """Return a checksum from the middle of a file's first `size` bytes, which stays as a video grows."""
    with open(path, "rb") as file:
        file.seek(size // 2)
        return zlib.crc32(file.read(min(size // 4, _CHECKSUM_BYTES)))


def _time_in_header(content: bytes) -> float:
    try:
        return read_header(content).metadata.time
    except Exception:  # A file that cannot be decoded is dealt with in its turn.
        return np.nan
