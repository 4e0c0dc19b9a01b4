"""A feed's timeline: when its images came, what was done with them, and its incidents."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from ...images.times import DAY, iso
from ...store.history import FeedRecord, Incident, Stretch
from .phrases import day, minute

NO_IMAGES = "none"
# Time is cut into cells of one of these lengths, in seconds. It is the shortest that gives few enough cells,
# but never more than a day, so that a day without images always shows.
_CELLS = (1, 10, 60, 600, 3600, DAY)
_MOST_CELLS = 200
_SHORTEST_AXIS = 10  # Seconds. A feed with one image still needs an axis of some length.
_N_LABELS = 5


class Axis(NamedTuple):
    """The feed times at the two ends of a timeline or a chart."""

    first: float
    last: float

    def share(self, moment: float | None) -> float:
        """Return how far along a time lies, from 0 to 1. None, for what has not ended, is the far end."""
        if moment is None:
            return 1.0
        return min(max((moment - self.first) / (self.last - self.first), 0.0), 1.0)

    @property
    def labels(self) -> list[str]:
        """The words for evenly spaced times from end to end."""
        step = (self.last - self.first) / (_N_LABELS - 1)
        moments = [self.first + index * step for index in range(_N_LABELS)]
        if step >= 2 * DAY:
            return [day(each) for each in moments]
        if step >= 10 * 60:
            return [minute(each) for each in moments]
        return [f"{day(each)}, {iso(each)[11:]}" for each in moments]


class Bar(NamedTuple):
    """An incident in its `lane`, which it shares with none that overlaps it."""

    incident: Incident
    lane: int


@dataclass(frozen=True)
class Timeline:
    """The `stretches` fill the `axis`, and have the state `NO_IMAGES` where none are on record."""

    axis: Axis
    stretches: list[Stretch]
    bars: list[Bar]

    @property
    def n_lanes(self) -> int:
        """How many lanes the bars need."""
        return max((bar.lane for bar in self.bars), default=0) + 1


def timeline(
    record: FeedRecord,
    stretches: list[Stretch],
    incidents: list[Incident],
    seconds: float = math.inf,
) -> Timeline | None:
    """Return a feed's timeline, which looks back for `seconds`, or None if it has had no image."""
    if record.last_time is None:
        return None
    starts = [each.start for each in stretches] + [each.start for each in incidents]
    first = min([record.first_time or record.last_time, *starts])
    first = max(first, record.kept_from or -math.inf)
    # The camera's clock may be in any zone or year, so now is reckoned from its last image.
    now = record.last_time + max(time.time() - (record.arrived_at or time.time()), 0)
    first = max(first, now - seconds)
    axis = Axis(min(first, now - _SHORTEST_AXIS), now)
    shown = [each for each in incidents if each.end is None or each.end >= axis.first]
    return Timeline(axis, _in_cells(record.id, stretches, axis), _in_lanes(shown))


def _in_cells(feed: int, stretches: list[Stretch], axis: Axis) -> list[Stretch]:
    """Round stretches to whole cells, and join like ones. A cell is "tested" only if all its images were."""
    size = next((each for each in _CELLS if axis.last - axis.first <= each * _MOST_CELLS), DAY)
    first_cell, last_cell = int(axis.first // size), int(axis.last // size)
    states = dict.fromkeys(range(first_cell, last_cell + 1), NO_IMAGES)
    for stretch in stretches:
        start, end = int(stretch.start // size), int(stretch.end // size)
        for cell in range(max(start, first_cell), min(end, last_cell) + 1):
            if states[cell] in (NO_IMAGES, "tested"):
                states[cell] = stretch.state
    joined = []
    for state, group in groupby(states, states.get):
        cells = list(group)
        start_time, end_time = cells[0] * size, (cells[-1] + 1) * size
        joined.append(
            Stretch(feed, max(start_time, axis.first), min(end_time, axis.last), str(state))
        )
    return joined


def _in_lanes(incidents: list[Incident]) -> list[Bar]:
    """Give each incident, in order of their start, the first lane that is free by then."""
    bars = []
    busy_until: dict[int, float] = {}
    for incident in incidents:
        lane = 0
        while busy_until.get(lane, -math.inf) > incident.start:
            lane += 1
        busy_until[lane] = math.inf if incident.end is None else incident.end
        bars.append(Bar(incident, lane))
    return bars
