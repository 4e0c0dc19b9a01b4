"""Deciding whether to believe the time of a file, so that a wrong one moves nothing else."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..images import times
from ..store.history import FeedRecord
from .gaps import longest_normal_gap

# This many files must agree before a leap of the camera's clock is believed. If a feed has had fewer
# before a leap, they are taken to be misdated.
FILES_TO_CONFIRM_A_LEAP = 3
_CLOCK_ERROR = 3600  # Seconds by which a clock may be fast, and still count as right.


def latest_possible() -> float:
    """Return the latest feed time that any right clock can show now."""
    return time.time() + times.FURTHEST_ZONE + _CLOCK_ERROR


def is_corrected(last: float, stated: float) -> bool:
    """Return whether a feed's clock stands in the future, and an image now states a possible time."""
    return stated <= latest_possible() < last - times.DAY


def plausible_time(
    stated: float,
    feed: FeedRecord,
    earlier: list[float],
    usual_leap: float,
    is_confirmed: Callable[[float], bool],
) -> float:
    """Return a file's stated time, or the expected one if the camera's clock seems to be wrong.

    It seems wrong if it is days behind the feed's time, or has leapt into the future. Any other leap forward
    must be confirmed.

    Parameters
    ----------
    stated : float
        The feed time that the file's name, content or last change gives.
    feed : FeedRecord
    earlier : list of float
        The times of the frames that come before this one, and have not been counted yet.
    usual_leap : float
        The seconds by which a time may lie beyond the expected one without needing confirmation.
    is_confirmed : callable
        Given a feed time, it tells whether anything else shows that the feed has passed it.
    """
    last = feed.last_time
    for each in earlier:
        last = each if last is None or is_corrected(last, each) else max(last, each)
    if last is None:
        return stated
    expected = last
    if not earlier and feed.arrived_at is not None:
        expected += time.time() - feed.arrived_at

    if stated < last - longest_normal_gap(feed):
        return stated if is_corrected(last, stated) else expected
    if stated <= expected + usual_leap:
        return stated
    if last <= latest_possible() < stated:
        return expected
    # So early in a feed, it may be the files before the leap that are wrong.
    may_follow_misdated = feed.images + len(earlier) < FILES_TO_CONFIRM_A_LEAP
    return stated if may_follow_misdated or is_confirmed(expected + usual_leap) else expected
