"""When each image was taken.

A time is a number of seconds since 1970 on the camera's own clock, with no time zone. So `time % DAY`
is the local time of day. NaN stands for an unknown time.
"""

from __future__ import annotations

from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from .labels import per_image

DAY = 86_400  # In seconds.
FURTHEST_ZONE = 14 * 3600  # In seconds. No zone lies further from UTC.
_EPOCH = datetime(1970, 1, 1)


class Stamped(str):
    """An image's name that carries its `time`, as the names of a video's frames do."""

    time: float

    @classmethod
    def of(cls, name: str, time: float) -> Stamped:
        """Attach a time to a name."""
        stamped = cls(name)
        stamped.time = time
        return stamped


def from_timestamp(timestamp: float, zone: tzinfo | None = None) -> float:
    """Convert a POSIX timestamp to a time on the clock of a zone, which is by default this machine's."""
    return from_datetime(datetime.fromtimestamp(timestamp, zone))


def from_datetime(moment: datetime) -> float:
    """Return the time that a moment's own clock shows."""
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds()


def from_exif(text: str) -> float:
    """Parse a time as EXIF writes it, such as "2024:05:17 09:30:00"."""
    return from_datetime(datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S"))


def shortest_between(first: float, last: float, zone: tzinfo | None = None) -> float:
    """Return the fewest seconds that can really have passed between two times on a camera's clock.

    The clock may have changed to summer time meanwhile. If its `zone` is not known, it may be in any.
    """
    zones = [zone] if zone else _all_zones()

    def offset_at(time: float, zone: tzinfo) -> float:
        return _utc_offset((_EPOCH + timedelta(seconds=time)).replace(tzinfo=zone))

    leap = max(offset_at(last, each) - offset_at(first, each) for each in zones)
    return last - first - leap


def stated(times: Any, n: int) -> np.ndarray:
    """Convert a user's `times=` for `n` images to an array of shape (n,).

    They may be datetimes, ISO 8601 texts or numbers of seconds. One with a time zone keeps its local
    time of day.
    """
    import pandas  # It is slow to import, and most calls state no times.

    values = per_image(times, n, "times")
    if values.dtype.kind in "iuf":
        return values.astype(float)
    # Times of mixed zones can only be parsed together as UTC, so their offsets are added back.
    try:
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


def _utc_offset(moment: datetime) -> float:
    """Return how many seconds a moment's zone is ahead of UTC, or 0 if it has none."""
    offset = moment.utcoffset() if moment.tzinfo else None
    return offset.total_seconds() if offset else 0


@cache
def _all_zones() -> list[tzinfo]:
    return [ZoneInfo(name) for name in available_timezones()]
