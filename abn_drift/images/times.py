"""When each image was taken.

A time is a number of seconds since 1970 on the camera's own clock, with no time zone. So `time % DAY`
is the local time of day. NaN stands for an unknown time.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from .labels import per_image

DAY = 86_400  # In seconds.
_EPOCH = datetime(1970, 1, 1)
# A date, year first, and perhaps a time of day. Six bare digits after a date are a time only in the
# forms that cameras write, since they might as well be a frame's number: 20240517_093000 and
# 2024-05-17T093000 have a time, and 2024-05-17_093000 has only a date.
_DATE_AND_TIME = re.compile(
    r"""(?<!\d) (?P<year>(?:19|20)\d\d) (?P<mark>[-_./]?) (?P<month>\d\d) (?P=mark) (?P<day>\d\d)
    (?: [T_ /-] (\d\d) [-_:.h] (\d\d) (?: [-_:.m] (\d\d) )?        # 09-30 or 09-30-00
      | (?: T | (?<=\d{8}) [_ -]? ) (\d\d) (\d\d) (\d\d) \d{0,6}   # 093000, and any fraction
    )? (?!\d)""",
    re.VERBOSE,
)


class Stamped(str):
    """An image's name that carries its `time`, as the names of a video's frames do."""

    time: float

    @classmethod
    def of(cls, name: str, time: float) -> Stamped:
        """Attach a time to a name."""
        stamped = cls(name)
        stamped.time = time
        return stamped


def from_timestamp(timestamp: float) -> float:
    """Convert a POSIX timestamp to a time on this machine's local clock."""
    return _seconds(datetime.fromtimestamp(timestamp))


def between(first: float, last: float) -> float:
    """Return the seconds that really passed between two times.

    The camera's clock is taken to change to and from summer time when this machine's does.
    """
    try:
        start = (_EPOCH + timedelta(seconds=first)).timestamp()
        end = (_EPOCH + timedelta(seconds=last)).timestamp()
    except (ValueError, OverflowError, OSError):
        return last - first
    return end - start


def from_path(path: Any) -> float:
    """Return the last valid date in a path, with the time of day if that follows it.

    Dates must be written year first. Anything but a string, and a path with no date, gives NaN.
    """
    if isinstance(path, Stamped):
        return path.time
    time = np.nan
    if not isinstance(path, str):
        return time
    for match in _DATE_AND_TIME.finditer(path.replace("\\", "/")):
        year, _, month, day, *clock = match.groups()
        date = [int(year), int(month), int(day)]
        time_of_day = [int(part) for part in clock if part]
        # The fuller reading comes second and wins. If its time of day is impossible, the date stands.
        for fields in (date, date + time_of_day):
            with suppress(ValueError):
                time = _seconds(datetime(*fields))  # type: ignore[arg-type]
    return time


def from_exif(text: str) -> float:
    """Parse a time as EXIF writes it, such as "2024:05:17 09:30:00"."""
    return _seconds(datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S"))


def finest(in_path: np.ndarray, in_exif: np.ndarray) -> np.ndarray:
    """Choose for each image the time in its path if that has a time of day, and else any in its EXIF."""
    has_time_of_day = in_path % DAY > 0  # Midnight cannot be told from a date alone.
    return np.where(has_time_of_day | np.isnan(in_exif), in_path, in_exif)


def stated(times: Any, n: int) -> np.ndarray:
    """Convert a user's `times=` for `n` images to an array of shape (n,).

    They may be datetimes, ISO 8601 texts or numbers of seconds. One with a time zone keeps its local
    time of day.
    """
    import pandas  # It is slow to import, and most calls state no times.

    values = per_image(times, n, "times")
    if values.dtype.kind in "iuf":
        return values.astype(float)
    try:  # Times of mixed zones can only be parsed together as UTC, so their offsets are added back.
        in_utc = pandas.to_datetime(values, utc=True, format="ISO8601")
    except (ValueError, TypeError) as error:
        raise ValueError(
            "Expected times as datetimes, ISO 8601 texts or numbers of seconds, got such as "
            f"{values[0]!r}. Convert them, or leave times= out."
        ) from error
    seconds = (in_utc - pandas.Timestamp(0, tz="UTC")).total_seconds()
    offsets = [_utc_offset(pandas.Timestamp(value)) for value in values.tolist()]
    return np.array(seconds) + offsets


def span(times: np.ndarray) -> tuple[str | None, str | None]:
    """Return the first and the last time in ISO 8601, or two Nones if any is unknown."""
    try:
        return iso(times.min()), iso(times.max())
    except (ValueError, OverflowError):  # `iso` raises these for NaN, and for a year out of range.
        return None, None


def iso(time: float) -> str:
    """Write a time in ISO 8601, to the nearest second and with no zone."""
    return (_EPOCH + timedelta(seconds=round(time))).isoformat()


def _seconds(moment: datetime) -> float:
    return (moment - _EPOCH).total_seconds()


def _utc_offset(moment: datetime) -> float:
    """Return how many seconds a moment's zone is ahead of UTC, or 0 if it has none."""
    offset = moment.utcoffset() if moment.tzinfo else None
    return offset.total_seconds() if offset else 0
