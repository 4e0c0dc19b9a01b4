"""Telling a file that was copied, moved or restored from a new image that only looks the same.

A frozen camera writes the same bytes again and again, and each of those files must count.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from ..store.history import FileRecord


class Original(NamedTuple):
    """The known `file` that shows a new one's moment. If it `is_replaced`, the new one is read instead."""

    file: FileRecord
    is_replaced: bool


def have_same_content(one: FileRecord, other: FileRecord) -> bool:
    """Return whether two records are of the same bytes. Videos and early records have no digest."""
    if (one.size, one.checksum) != (other.size, other.checksum):
        return False
    return one.digest is None or other.digest is None or one.digest == other.digest


def has_come_back(file: FileRecord, known: FileRecord) -> bool:
    """Return whether a file is the one that went missing from its place, whatever its last change."""
    if known.missing_since is None:
        return False
    is_unchanged = (file.size, file.modified) == (known.size, known.modified)
    return is_unchanged or have_same_content(file, known)


def original_of(
    file: FileRecord,
    known: Iterable[FileRecord],
    is_rewritten: bool,
    has_gone: Callable[[FileRecord], bool],
) -> Original | None:
    """Return the known file that shows the same moment as a new one, or None.

    It has the same content, and is no other member of the new one's numbered series. It is one of these:

    - a file of the same name in another folder;
    - a file that has gone, and was last changed at the same time;
    - the newest image, of which the new file is a second name such as latest.jpg, or the reverse.

    `is_rewritten` says that the new file's name has held another image, as a second name does.
    """
    same = [each for each in known if each.name != file.name and have_same_content(file, each)]
    # Of a file that was copied before, the copy that has yet to be read stands for all.
    same.sort(key=lambda each: each.is_done)
    in_other_series = [each for each in same if _series_of(each) != _series_of(file)]
    for each in in_other_series:
        has_same_name = os.path.basename(each.name) == os.path.basename(file.name)
        states_other_time = each.is_dated and file.is_dated and each.time != file.time
        if has_same_name and not states_other_time:
            return Original(each, is_replaced=True)
    for each in same:
        is_same_time = each.time == file.time or not file.is_dated
        if each.modified == file.modified and is_same_time and has_gone(each):
            return Original(each, is_replaced=True)
    if len(in_other_series) < len(same):
        return None  # The file's own series has shown this picture, so the camera is frozen.
    for each in in_other_series:
        if is_rewritten or _is_alias_of(file, each):
            return Original(each, is_replaced=False)
        if _is_alias_of(each, file):
            return Original(each, is_replaced=True)
    return None


def with_progress_of(file: FileRecord, original: FileRecord) -> FileRecord:
    """Return the record of a file that takes another's place, and is read from where that was read to.

    An image has just been opened, so it is within reach. A video may yet fail where it did before.
    """
    is_still_a_problem = original.is_done or file.digest is None
    return replace(
        file,
        time=file.time if file.is_dated else original.time,
        offset=original.offset,
        is_done=original.is_done,
        problem=original.problem if is_still_a_problem else None,
    )


def _series_of(file: FileRecord) -> bytes:
    """Return a file's path without its numbers, which all the files of one camera share."""
    return re.sub(rb"\d+", b"#", file.name)


def _is_alias_of(file: FileRecord, other: FileRecord) -> bool:
    """Return whether a file's name cannot tell one moment from another, where the other file's can."""
    if other.is_dated and not file.is_dated:
        return True
    return _has_number(other) and not _has_number(file)


def _has_number(file: FileRecord) -> bool:
    stem, _ = os.path.splitext(os.path.basename(file.name))
    return bool(re.search(rb"\d", stem))
