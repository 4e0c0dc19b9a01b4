"""Guesses from their names whether the subfolders of a folder of images are classes."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np

from .names import time_in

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
    """Return whether several names differ only in their numbers, as "lot_7" and "lot_12" do."""
    patterns = {re.sub(r"\d+", "0", name) for name in names}
    return len(names) > 1 and len(patterns) == 1


def _names_a_group(name: str) -> bool:
    """Return whether a name has no letters, or holds a date or one of the `_GROUP_WORDS`."""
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
