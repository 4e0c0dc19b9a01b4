"""Telling a file that was copied, moved or restored from a new image that only looks the same.

A frozen camera writes the same bytes again and again, and each of those files must count.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..store.history import FileRecord


def have_same_content(one: FileRecord, other: FileRecord) -> bool:
    """Return whether two records are of the same bytes. Videos and early records have no digest."""
    if (one.size, one.checksum) != (other.size, other.checksum):
        return False
    return one.digest is None or other.digest is None or one.digest == other.digest


def has_come_back(file: FileRecord, known: FileRecord) -> bool:
    """Return whether a file is the one that went missing from its place, whatever its last change."""
    return known.missing_since is not None and have_same_content(file, known)


def original_of(
    file: FileRecord, known: Iterable[FileRecord], has_gone: Callable[[FileRecord], bool]
) -> FileRecord | None:
    """Return the known file that shows the same moment as a new one, or None.

    It has the same content. If both state their time, that is the same too. If neither does, it has the same
    name in another folder, or has gone and was last changed at the same time. If only one does, the other is
    such a copy of the newest image as latest.jpg is.
    """
    same = [each for each in known if each.name != file.name and have_same_content(file, each)]
    dated = [each for each in same if each.is_dated]
    undated = [each for each in same if not each.is_dated]
    if file.is_dated:
        originals = [each for each in dated if each.time == file.time] if dated else undated
    elif dated:
        originals = dated
    else:
        originals = [
            each
            for each in undated
            if os.path.basename(each.name) == os.path.basename(file.name)
            or (each.modified == file.modified and has_gone(each))
        ]
    # Of a file that was copied before, the copy that has yet to be read stands for all.
    return min(originals, key=lambda each: each.is_done, default=None)


def with_progress_of(file: FileRecord, original: FileRecord) -> FileRecord:
    """Return the record of a file that takes another's place, and is read from where that was read to."""
    return replace(
        file,
        time=file.time if file.is_dated else original.time,
        offset=original.offset,
        is_done=original.is_done,
        problem=original.problem,
    )
