"""Lists the images in a folder, and guesses whether its subfolders are classes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..cautions import caution
from .formats import FORMAT_NAMES, SUFFIXES
from .names import time_in
from .video import is_video

SUBFOLDERS = ("auto", "classes", "groups", "ignore")  # The values of the option `subfolders`.

# Files and folders that operating systems leave among a user's own, in lower case.
_CLUTTER = {
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "icon\r",
}
# Words that name where or when images were taken, or a split, and so a group rather than a class.
_GROUP_WORDS = re.compile(
    """cam|cams|camera|cctv|webcam|scanner|sensor|device|channel|ch|feed|stream|line|station|site
    |plant|machine|lot|batch|run|session|shift|clip|video|seq|sequence|scene|take|track|roll|drive
    |day|week|month|year|morning|afternoon|evening|today|yesterday
    |train|training|val|valid|validation|test|testing
    |north|south|east|west|front|back|rear|left|right|gate|entrance|exit|dock
    |(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?
    |jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?
    |nov(ember)?|dec(ember)?""",
    re.VERBOSE,
)
# Words that make a numbered series one of classes. "c" and "n" begin the ids of classes in
# well-known data sets.
_CLASS_WORDS = re.compile(
    "class|cls|c|n|label|category|cat|type|kind|grade|level|stage|digit|defect"
)
# Numbered classes count from near 0. Numbers that all reach this are years, dates or serial numbers.
_FIRST_CLASS_LIMIT = 100


def walk(folder: Path, on_error: Callable[[OSError], Any] | None = None) -> Iterator[str]:
    """Yield the files under `folder` at any depth, as relative paths with forward slashes.

    Hidden files and the clutter of operating systems are skipped. Links are followed, but no folder
    is entered twice, and a link to another of these files is left out. The error from an unreadable
    folder is passed to `on_error`, or else raised.
    """
    top = Path(os.path.realpath(folder))
    visited = set()
    for root, folders, files in os.walk(folder, onerror=on_error or _raise, followlinks=True):
        real_path = os.path.realpath(root)
        if real_path in visited:
            folders.clear()
            continue
        visited.add(real_path)
        folders[:] = sorted(filter(is_content, folders))
        prefix = "".join(f"{part}/" for part in Path(root).relative_to(folder).parts)
        for name in sorted(filter(is_content, files), key=_natural_order):
            if not is_second_name(os.path.join(root, name), top):
                yield prefix + name


def list_folder(folder: Path) -> list[str]:
    """List a folder's images, or its videos if it has no images.

    The paths are relative, and in natural order: frame9 comes before frame10. Files of other types
    give a warning, or an error if they outnumber the images.
    """
    names = list(walk(folder))
    readable = [name for name in names if is_image(name)]
    if not readable:
        readable = [name for name in names if is_video(name)]
    others = sorted(set(names) - set(readable))
    unexplained = without_sidecars(others, readable)
    if not readable or len(unexplained) > len(readable):
        got = (
            f"{len(readable)} of them and {describe_others(unexplained)}" if unexplained else "none"
        )
        raise ValueError(
            f"Expected images ({', '.join(FORMAT_NAMES)}) in {folder}, got {got}. Convert or move "
            "any others, or pass a list of the files to read."
        )
    if others:
        caution(f"Left out {describe_others(others)}, in {folder}.")
    return sorted(readable, key=_natural_order)


def is_image(name: str) -> bool:
    """Return whether a file's name has the suffix of an image."""
    return os.path.splitext(name)[1].lower() in SUFFIXES


def are_classes(names: Collection[str]) -> bool:
    """Guess from their names whether subfolders are classes, and not dates, cameras or lots."""
    if all(name.isdecimal() for name in names):
        return min(map(int, names)) < _FIRST_CLASS_LIMIT
    if _is_numbered_series(names):
        first = min(names)
        has_class_word = any(_CLASS_WORDS.fullmatch(word) for word in _words(first))
        return has_class_word and not _names_a_group(first)
    possible_classes = [name for name in names if not (_names_a_group(name) or _is_a_code(name))]
    # Among three or more groups, one may have a name such as "misc".
    needed = 2 if len(names) > 2 else 1
    return len(possible_classes) >= needed


def _is_numbered_series(names: Collection[str]) -> bool:
    patterns = {re.sub(r"\d+", "0", name) for name in names}
    return len(names) > 1 and len(patterns) == 1


def _names_a_group(name: str) -> bool:
    has_letter = re.search(r"[^\W\d_]", name)
    if not has_letter or np.isfinite(time_in(name).time):
        return True
    return any(_GROUP_WORDS.fullmatch(word) for word in _words(name))


def _is_a_code(name: str) -> bool:
    """Return whether a name is like "24B7" or "L2024-07": several digits, and no word of three letters."""
    return len(re.findall(r"\d", name)) > 1 and not re.search(r"[^\W\d_]{3}", name)


def _words(name: str) -> list[str]:
    """Split a name into lower-case words: "northGate_2" gives "north" and "gate"."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall("[a-z]+", spaced.lower())


def without_sidecars(others: list[str], images: list[str]) -> list[str]:
    """Drop the files that are named after an image, and so hold its labels, metadata or raw form."""
    stems = {_stem(name) for name in images} | {os.path.basename(name) for name in images}
    return [name for name in others if _stem(name) not in stems]


def _stem(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0]


def describe_others(others: list[str]) -> str:
    """Count the files that are neither images nor videos, and name one."""
    return f"{len(others)} file(s) of other types, such as {min(others)}"


def _raise(error: OSError) -> None:
    raise error


def is_content(name: str) -> bool:
    """Return whether a file or a folder is neither hidden nor an operating system's clutter."""
    return not name.startswith(".") and name.lower() not in _CLUTTER


def is_second_name(path: str, top: Path) -> bool:
    """Return whether a path is a link to a file that `walk` finds under `top` by itself."""
    if not os.path.islink(path):
        return False
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(top) or not target.suffix:
        return False
    return all(map(is_content, target.relative_to(top).parts))


def _natural_order(name: str) -> tuple[list[Any], str]:
    """Return a sort key that compares the numbers in a name by their values."""
    parts: list[Any] = re.split(r"([0-9]+)", name)
    parts[1::2] = map(int, parts[1::2])
    return parts, name
