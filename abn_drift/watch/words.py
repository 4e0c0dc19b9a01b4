"""Times, durations and counts, as an operator would say them."""

from __future__ import annotations

from datetime import datetime

import humanize

from ..images.times import DAY, from_datetime, iso


def format_time(feed_time: float) -> str:
    """Return a feed time in the form "2024-03-01 06:00:00"."""
    return iso(feed_time).replace("T", " ")


def parse_time(text: str, is_last: bool = False) -> float:
    """Return the feed time of a text in ISO 8601. A date means its first second, or its last if `is_last`."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is not None:
        raise ValueError(
            "Expected a time on the camera's clock, with no zone, such as 2025-06-01 or "
            f"'2025-06-01 08:00', got {text!r}."
        )
    is_date = len(text) <= len("2025-06-01")
    if is_date and is_last:
        return from_datetime(moment) + DAY - 1
    return from_datetime(moment)


def how_long(seconds: float) -> str:
    """Return a duration in round words, such as "14 hours"."""
    if DAY <= seconds < 3 * DAY:  # Whole days would make "a day" of 47 hours.
        return humanize.precisedelta(round(seconds / 3600) * 3600, minimum_unit="hours")
    return humanize.naturaldelta(max(seconds, 0), months=False)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
