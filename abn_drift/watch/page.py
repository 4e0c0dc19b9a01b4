"""The history as one HTML page, which needs no network. `page.html` is its template."""

from __future__ import annotations

import base64
import math
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2

from ..atomic import replace_file
from ..images.times import from_timestamp
from ..store.history import SILENT, History, Incident
from .summary import FeedSummary, format_duration, format_time, summarise_feeds
from .thumbnails import CAPTIONS

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
_MOST_ILLUSTRATED = 300  # Incidents, the open and the latest first: some 20 MB of thumbnails.
_MOST_UNREADABLE_NAMES = 5  # For each feed.


class _Timeline(NamedTuple):
    """The feed times at the two ends of a feed's timeline."""

    first: float
    last: float

    def percent(self, moment: float | None) -> float:
        """Return how far along the timeline a time lies. None, for what has not ended, is the far end."""
        if moment is None:
            return 100
        return max(100 * (moment - self.first) / max(self.last - self.first, 1e-9), 0)


class _Figure(NamedTuple):
    """A thumbnail as the page embeds it."""

    caption: str
    time: float
    base64_jpeg: str


@dataclass(frozen=True)
class _IncidentCard:
    """An incident with its `lane` in the timeline, the `state` that colours it, and its thumbnails."""

    incident: Incident
    lane: int
    state: str
    figures: list[_Figure]


@dataclass(frozen=True)
class _FeedSection:
    """All that the page shows of a feed. Its `cards` are the open incidents, and then the latest."""

    summary: FeedSummary
    timeline: _Timeline | None
    lanes: int
    cards: list[_IncidentCard]
    unreadable_names: list[str]


def write(history: History, path: Path, images: bool = True) -> None:
    """Write the page of all feeds, with the incidents' thumbnails unless `images` is False."""
    with history.snapshot():
        illustrated = set(history.incidents.newest_ids(_MOST_ILLUSTRATED)) if images else set()
        sections = [_section(history, feed, illustrated) for feed in summarise_feeds(history)]
    counts = Counter(section.summary.state for section in sections)
    page = _TEMPLATES.get_template("page.html").render(
        title=_title(sections),
        counts=counts,
        sections=sections,
        made=from_timestamp(time.time()),
        format_time=format_time,
        format_duration=format_duration,
    )
    replace_file(path, page.encode(errors="backslashreplace"))


def _title(sections: list[_FeedSection]) -> str:
    troubled = sum(1 for section in sections if section.summary.open_incidents > 0)
    if troubled == 0:
        return "No incident is open"
    noun = "feed" if len(sections) == 1 else "feeds"
    verb = "needs" if troubled == 1 else "need"
    return f"{troubled} of {len(sections)} {noun} {verb} a look"


def _section(history: History, feed: FeedSummary, illustrated: set[str]) -> _FeedSection:
    incidents = history.incidents.of_feed(feed.record.id)
    lanes = _lanes(incidents)
    cards = [
        _IncidentCard(
            incident=incident,
            lane=lane,
            state=SILENT if incident.key == SILENT else incident.status,
            figures=_figures(history, incident) if incident.id in illustrated else [],
        )
        for incident, lane in zip(incidents, lanes)
    ]
    cards.sort(key=lambda card: (card.incident.end is not None, -card.incident.start))
    names = history.files.unreadable_names(feed.record.id, _MOST_UNREADABLE_NAMES)
    return _FeedSection(
        summary=feed,
        timeline=_timeline(feed, incidents),
        lanes=max(lanes, default=0) + 1,
        cards=cards,
        unreadable_names=[name.decode(errors="backslashreplace") for name in names],
    )


def _timeline(feed: FeedSummary, incidents: list[Incident]) -> _Timeline | None:
    """Return a span that holds what the history keeps of a feed, or None if it has had no image."""
    record = feed.record
    if record.first_time is None or record.last_time is None:
        return None
    first = record.first_time
    if record.kept_from is not None:
        first = max(first, record.kept_from)
    starts = [incident.start for incident in incidents]
    last = max([record.last_time, *starts])
    if feed.state == SILENT and record.arrived_at is not None:  # The silence lasts until now.
        last += time.time() - record.arrived_at
    return _Timeline(min([first, *starts]), last)


def _lanes(incidents: list[Incident]) -> list[int]:
    """Give each incident, in order of their start, the first lane of the timeline that is free by then."""
    lanes = []
    busy_until: dict[int, float] = {}
    for incident in incidents:
        lane = 0
        while busy_until.get(lane, -math.inf) > incident.start:
            lane += 1
        busy_until[lane] = math.inf if incident.end is None else incident.end
        lanes.append(lane)
    return lanes


def _figures(history: History, incident: Incident) -> list[_Figure]:
    return [
        _Figure(CAPTIONS[each.slot], each.time, base64.b64encode(each.jpeg).decode())
        for each in history.thumbnails.of_owner(incident.feed, incident.id)
    ]
