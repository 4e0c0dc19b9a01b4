"""The types of the command line's values. Each function converts a text, or says what was expected."""

from __future__ import annotations

import math
import os
from argparse import ArgumentTypeError
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from ..watch.options import Span

if TYPE_CHECKING:
    from ..images.names import TimeFormat

_HIGHEST_PORT = 65_535


def existing_path(text: str) -> Path:
    """Convert the path of a file or a folder that exists."""
    if not os.path.exists(text):
        raise ArgumentTypeError(f"{text} does not exist")
    return Path(text)


def output_file(text: str) -> Path:
    """Convert the path of a file that is to be written."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise ArgumentTypeError(f"{text} must name a file in a folder that exists")
    return path


def rate(text: str) -> float:
    """Convert a finite number above 0."""
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"expected a number above 0, got {text}")
    return float(text)


def duration(text: str) -> float:
    """Convert a duration with a unit, such as "30min" or "14d", to seconds."""
    import pandas

    is_bare_number = text.replace(".", "").isdecimal()  # pandas would take it for nanoseconds.
    if not is_bare_number:
        with suppress(ValueError):
            # pandas writes days and weeks in capitals.
            seconds = pandas.Timedelta(text.replace("d", "D").replace("w", "W")).total_seconds()
            if seconds > 0:
                return seconds
    raise ArgumentTypeError(f"expected a duration such as 90s, 30min, 12h or 14d, got {text!r}")


def span(text: str) -> Span:
    """Convert a number of images or a duration."""
    from ..calibration.infer import MIN_DISTINCT_IMAGES

    if not text.isdecimal():
        return Span(seconds=duration(text))
    if int(text) < MIN_DISTINCT_IMAGES:
        raise ArgumentTypeError(
            f"expected {MIN_DISTINCT_IMAGES} images or more, or a duration such as 14d, got {text}"
        )
    return Span(images=int(text))


def time_format(text: str) -> TimeFormat:
    """Convert the format of the times in files' names."""
    from ..images.names import TimeFormat

    try:
        return TimeFormat(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def timezone(text: str) -> ZoneInfo:
    """Convert the name of a time zone."""
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise ArgumentTypeError(
            f"expected a zone such as Europe/Berlin or UTC, got {text!r}"
        ) from None


def first_moment(text: str) -> float:
    """Convert a date or a time to a feed time."""
    return _moment(text, is_last=False)


def last_moment(text: str) -> float:
    """Convert a time to a feed time, and a date to that of its last second."""
    return _moment(text, is_last=True)


def port(text: str) -> int:
    """Convert the number of a port."""
    if not text.isdecimal() or int(text) > _HIGHEST_PORT:
        raise ArgumentTypeError(f"expected a port from 0 to {_HIGHEST_PORT}, got {text!r}")
    return int(text)


def host_and_port(text: str) -> tuple[str, int]:
    """Convert "PORT", "HOST:PORT" or "off", which gives port 0. The default host is this machine alone."""
    host, _, number = text.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if text == "off":
        return host, 0
    try:
        return host, port(number)
    except ArgumentTypeError:
        raise ArgumentTypeError(f"expected PORT, HOST:PORT or off, got {text!r}") from None


def _moment(text: str, is_last: bool) -> float:
    from ..watch.words import parse_time

    try:
        return parse_time(text, is_last)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
