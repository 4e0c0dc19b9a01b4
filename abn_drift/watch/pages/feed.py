"""What a feed's page shows."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ...store.history import History, Incident
from ..options import FROM_DETECTOR
from .charts import Charts, charts
from .timeline import Timeline, timeline
from .wall import Tile

_MOST_UNREADABLE_NAMES = 5


@dataclass(frozen=True)
class FeedPage:
    """A feed's `tile`, with its past. The `incidents` are the open ones, and then the latest first."""

    tile: Tile
    timeline: Timeline | None
    charts: Charts
    incidents: list[Incident]
    unreadable_names: list[str]
    has_detector: bool


def feed_page(history: History, tile: Tile, seconds: float = math.inf) -> FeedPage:
    """Return a feed's page, which looks back for `seconds`."""
    record = tile.record
    incidents = history.incidents.of_feed(record.id)
    line = timeline(record, history.stretches.of_feed(record.id), incidents, seconds)
    if line is not None:
        incidents = [bar.incident for bar in line.bars]
    names = history.files.unreadable_names(record.id, _MOST_UNREADABLE_NAMES)
    return FeedPage(
        tile=tile,
        timeline=line,
        charts=charts(history, record.id, line.axis) if line else Charts([], 0),
        incidents=sorted(incidents, key=lambda each: (each.end is not None, -each.start)),
        unreadable_names=[name.decode(errors="backslashreplace") for name in names],
        # A history of version 1 has a checksum after the option.
        has_detector=(history.networks.option(record.network) or "").startswith(FROM_DETECTOR),
    )
