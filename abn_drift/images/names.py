"""Reads the time in a file's path. A path that can be read in two ways gives none."""

from __future__ import annotations

import re
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import numpy as np

from . import times

# A date, year first, and perhaps a time of day. Six bare digits after a date are a time only in the
# forms that cameras write, since they might as well be a frame's number: 20240517_093000 and
# 2024-05-17T093000 have a time, and 2024-05-17_093000 has only a date.
_YEAR_FIRST = r"""
    (?P<year>(?:19|20)\d\d) (?P<mark>[-_./]?) (?P<month>\d\d) (?P=mark) (?P<day>\d\d)
    (?: (?: [T_ -] | / (?! \d\d . \d\d . (?:19|20)\d\d (?!\d) ) )    # not before 21-07-2016
        (?P<clock> \d\d h \d\d (?: m \d\d )?                         # 09h30m00
          | \d\d (?P<colon>[-_:.]) \d\d                              # 09-30 or 09-30-00, but not 01_14-07-30
            (?: (?P=colon) \d\d | (?! (?P<next>[-_:.]) \d\d (?P=next) \d\d (?!\d) ) )
        )
      | (?: T | (?<=\d{8}) [_ -]? ) (?P<digits>\d{6}) \d{0,6}        # 093000, and any fraction
    )? (?!\d)
    (?: (?: [.,] \d{1,6} )? [\W_]? (?P<half>[AaPp]) \.? [Mm] (?![A-Za-z]) )?"""
# A date with its year last. Its day and month cannot always be told apart, so it is not read. It is matched
# only so that its year is not taken for the start of a date: 21-07-2016-09-15 is not in September.
_MONTH_NAME = (
    r"(?i: jan | feb | mar | apr | may | jun | jul | aug | sep | oct | nov | dec ) [A-Za-z]{0,6}"
)
_YEAR_LAST = rf"""
    (?: [0-3]?\d (?P<other_mark>[-_./]) [0-3]?\d (?P=other_mark)
      | [0-3]?\d [-_. ]? {_MONTH_NAME} [-_. ]?
      | {_MONTH_NAME} [-_. ]? [0-3]?\d [-_., ]+
    ) (?:19|20)\d\d (?!\d)"""
_DATE = re.compile(rf"(?<!\d) (?: {_YEAR_FIRST} | {_YEAR_LAST} )", re.VERBOSE | re.ASCII)

# What each code of a `TimeFormat` matches.
_CODES = {
    **dict.fromkeys("mdHIMS", r"\d\d?"),
    **dict.fromkeys("aAbBp", r"[A-Za-z]+"),
    "Y": r"\d{4}",
    "y": r"\d\d",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "s": r"\d{10}(?:\d{3})*",  # Unix time, in seconds or in thousandths, millionths or less.
}
_UNIX_DIGITS = 10


class NamedTime(NamedTuple):
    """The time that a file's path gives.

    Attributes
    ----------
    time : float
        Seconds since 1970 on the camera's clock, or NaN if the path gives none.
    is_exact : bool
        Whether the file's own name gives the time of day. If not, `time` is a date alone or the time of a
        folder, which many files share.
    """

    time: float = np.nan
    is_exact: bool = False


class TimeFormat:
    """The way in which a camera writes times into its paths, as the user states it.

    Parameters
    ----------
    text : str
        In the codes of `datetime.strptime`, such as "%d-%m-%Y-%H-%M-%S". "%s" is a Unix time, and "*" stands
        for any part of one name. It may match anywhere in a path.
    """

    def __init__(self, text: str) -> None:
        parts = re.split(r"(%.?|\*)", text, flags=re.DOTALL)
        self._codes = [part[1:] for part in parts if part.startswith("%")]
        codes = set(self._codes)
        has_day = "j" in codes or ("d" in codes and codes & set("mbB"))
        has_date = "s" in codes or (has_day and codes & set("Yy"))
        is_known = codes <= _CODES.keys() and len(codes) == len(self._codes)
        knows_half_of_day = "I" not in codes or "p" in codes
        if not (has_date and is_known and knows_half_of_day):
            raise ValueError(
                "Expected a format with a whole date, such as %d-%m-%Y-%H-%M-%S, or %s for Unix times, got "
                f"{text!r}. Use each of {' '.join(f'%{code}' for code in sorted(_CODES))} at most once, "
                "and %I only with %p."
            )
        self._pattern = re.compile(rf"(?<!\d){''.join(map(_as_pattern, parts))}(?!\d)", re.ASCII)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TimeFormat) and vars(self) == vars(other)

    def read(self, path: str, zone: tzinfo | None = None) -> NamedTime:
        """Return the first time of this format in a path. `zone` is that of the camera's clock."""
        for match in self._pattern.finditer(path):
            if "s" in self._codes:
                digits = match[self._codes.index("s") + 1]
                timestamp = float(f"{digits[:_UNIX_DIGITS]}.{digits[_UNIX_DIGITS:]}")
                return NamedTime(times.from_timestamp(timestamp, zone), is_exact=True)
            try:
                moment = datetime.strptime(
                    " ".join(match.groups()), " ".join(f"%{code}" for code in self._codes)
                )
            except ValueError:
                continue
            return NamedTime(times.from_datetime(moment), is_exact="M" in self._codes)
        return NamedTime()


def time_in(path: Any, stated: TimeFormat | None = None, zone: tzinfo | None = None) -> NamedTime:
    """Return the time in a path, by the `stated` format if that matches. Anything but a string has none.

    Otherwise dates must be written year first. The deepest part of the path that has one decides. Within it a
    time of day beats a date alone, and of two times, which are a range, the first counts.
    """
    if isinstance(path, times.Stamped):
        # Midnight cannot be told from a date alone, and an unknown time is never exact.
        return NamedTime(path.time, is_exact=path.time % times.DAY > 0)
    if not isinstance(path, str):
        return NamedTime()
    path = path.replace("\\", "/")
    if stated is not None:
        found = stated.read(path, zone)
        if np.isfinite(found.time):
            return found
    best = NamedTime()
    best_rank = -1, False  # The depth in the path, and whether there is a time of day.
    for match in _DATE.finditer(path):
        moment, has_time_of_day = _read_year_first(match)
        depth = path.count("/", 0, match.end())
        if moment is not None and (depth, has_time_of_day) > best_rank:
            best_rank = depth, has_time_of_day
            is_in_own_name = depth == path.count("/")
            best = NamedTime(times.from_datetime(moment), has_time_of_day and is_in_own_name)
    return best


def most_exact_time(named: NamedTime, embedded: float, modified: float = np.nan) -> float:
    """Choose the most exact time that a file has, in seconds since 1970. Any candidate may be NaN.

    Parameters
    ----------
    named : NamedTime
        The time in the file's path.
    embedded : float
        The time in the file's own metadata.
    modified : float
        The time that the file's last change implies. Copying a file can reset that, so it replaces a date
        in the path only if it lies on that date, in some time zone.
    """
    if named.is_exact:
        return named.time
    if np.isfinite(embedded):
        return embedded
    if np.isnan(named.time):
        return modified
    noon = named.time // times.DAY * times.DAY + times.DAY / 2
    is_on_that_date = abs(modified - noon) <= times.DAY / 2 + times.FURTHEST_ZONE
    return modified if is_on_that_date else named.time


def _read_year_first(match: re.Match[str]) -> tuple[datetime | None, bool]:
    """Return the moment that a match of `_DATE` names, if any, and whether that has a time of day."""
    if match["year"] is None:
        return None, False
    try:
        date = datetime(int(match["year"]), int(match["month"]), int(match["day"]))
    except ValueError:
        return None, False
    clock = match["clock"] or match["digits"]
    if clock is None:
        return date, False
    hour, minute, second, *_ = (*map(int, re.findall(r"\d\d", clock)), 0)
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"] in "Pp" else 0)
    try:
        return date.replace(hour=hour, minute=minute, second=second), True
    except ValueError:  # Those digits are no time of day, and the date stands.
        return date, False


def _as_pattern(part: str) -> str:
    """Return the regular expression for one part of a `TimeFormat`: a code, a "*" or plain text."""
    if part == "*":
        return "[^/]*?"
    if part.startswith("%"):
        return f"({_CODES[part[1:]]})"
    return re.escape(part)
