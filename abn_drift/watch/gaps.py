"""How long a feed may go without an image, given its usual gaps."""

from __future__ import annotations

from ..images import times
from ..store.history import FeedRecord

LASTING = 60.0  # Seconds. A failure or a silence that is over sooner is never an incident.
MARGIN = 2  # A feed is silent after this many of its usual gaps.
_YOUNG_MARGIN = 24  # The margin in a feed's first days, when it may not have shown a night yet.
_FEWEST_IMAGES = 4  # With fewer, a feed's usual gap is not known.
_LONG_WEEKEND = 3.5 * times.DAY  # The gap that is allowed while a feed's own gaps are not known.


def longest_normal_gap(feed: FeedRecord) -> float:
    """Return the seconds between two images beyond which there was an outage, or a clock is wrong."""
    return max(_LONG_WEEKEND, MARGIN * feed.usual_gap)


def silence_limit(feed: FeedRecord) -> float:
    """Return the seconds without an image after which a feed of files is silent."""
    has_gaps = feed.images >= _FEWEST_IMAGES and feed.usual_gap > 0
    is_gap_known = has_gaps and feed.learnt_until is not None
    limit = max(LASTING if is_gap_known else _LONG_WEEKEND, MARGIN * feed.usual_gap)
    age = (feed.last_time or 0) - (feed.first_time or 0)
    if age < _LONG_WEEKEND:
        limit = max(limit, min(_YOUNG_MARGIN * feed.usual_gap, times.DAY))
    return limit
