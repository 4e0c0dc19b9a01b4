"""The wall: how each feed stands, in an operator's words."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from ...images.times import from_timestamp
from ...store.history import SILENT, FeedRecord, History, Incident
from ..summary import STATES, FeedSummary, summarise_feed, undelivered
from ..thumbnails import FeedThumbnails, Shot
from ..words import counted
from .phrases import LABELS, UNWATCHED, state_of


@dataclass(frozen=True)
class Tile:
    """How one feed stands.

    Attributes
    ----------
    summary : FeedSummary
    state : str
        A key of `LABELS`.
    incident : Incident, optional
        The most urgent of those that are open.
    advice : str
        What to do.
    picture : Shot, optional
        The feed's latest picture.
    age : float
        The age of that picture, in seconds.
    """

    summary: FeedSummary
    state: str
    incident: Incident | None
    advice: str
    picture: Shot | None
    age: float

    @property
    def record(self) -> FeedRecord:
        """The feed's record."""
        return self.summary.record

    @property
    def label(self) -> str:
        """The state in words."""
        return LABELS[self.state]

    @property
    def fingerprint(self) -> str:
        """A text that changes whenever the effect of one of the feed's buttons would."""
        record = self.record
        incidents = sorted(each.id for each in self.summary.open_incidents)
        return ascii([record.name, record.accepted_views, record.images_before_learning, incidents])


@dataclass(frozen=True)
class Wall:
    """The `tiles` of all feeds, the worst first, and sentences on the `problems` of `watch` itself."""

    tiles: list[Tile]
    problems: list[str]
    is_running: bool

    @property
    def counts(self) -> dict[str, int]:
        """How many feeds are in each state."""
        counts = Counter(tile.state for tile in self.tiles)
        return {state: counts[state] for state in LABELS if counts[state]}

    @property
    def title(self) -> str:
        """One line on all feeds."""
        if not self.tiles:
            return "No feed has been watched yet"
        troubled = sum(1 for tile in self.tiles if tile.incident and tile.record.is_watched)
        if troubled:
            verb = "needs" if troubled == 1 else "need"
            return f"{troubled} of {counted(len(self.tiles), 'feed')} {verb} a look"
        return "No feed needs a look" if self.is_running else "No feed is being watched"


def wall(history: History, is_running: bool) -> Wall:
    """Return the wall of a history. `is_running` says whether a `watch` may be at work on it."""
    tiles = [tile(history, record, is_running) for record in history.feeds.all()]
    problems = [*filter(None, [history.config_problem]), *undelivered(history)]
    return Wall(sorted(tiles, key=_urgency), problems, is_running)


def tile(history: History, record: FeedRecord, is_running: bool) -> Tile:
    """Return one feed's tile."""
    summary = summarise_feed(history, record)
    incident = min(summary.open_incidents, key=_urgency_of_incident, default=None)
    state = summary.state
    if not record.is_watched or (not is_running and incident is None):
        state = UNWATCHED
    picture = FeedThumbnails(history, record.id).newest()
    age = 0.0
    if picture is not None:
        now = from_timestamp(time.time(), ZoneInfo(record.timezone) if record.timezone else None)
        # A camera's clock may be ahead of this machine's, but no picture is younger than its arrival.
        age = max(now - picture.time, time.time() - (record.arrived_at or time.time()))
    return Tile(summary, state, incident, _advice(summary, state, incident), picture, age)


def _advice(summary: FeedSummary, state: str, incident: Incident | None) -> str:
    record = summary.record
    if not record.is_watched:
        return "Add it to watch again, or remove it"
    if incident is not None:
        return incident.action
    if state == UNWATCHED:
        return f"It was {LABELS[summary.state].lower()} when watch stopped. Start watch"
    if state == "normal":
        return "Nothing to do"
    if record.images == 0:
        return "Wait for its first picture"
    if state == "learning":
        return (
            f"Nothing to do. It has learnt {counted(record.images_of_learning, 'picture')} so far"
        )
    return "See why it is not tested" if summary.notes else "Wait for a few more pictures"


def _urgency(tile: Tile) -> tuple[int, bool, str]:
    is_known = all(incident.is_acknowledged for incident in tile.summary.open_incidents)
    return list(LABELS).index(tile.state), is_known, tile.record.name


def _urgency_of_incident(incident: Incident) -> tuple[bool, int, float]:
    """Return a key that sorts a silence first, since nothing else can be looked into during one."""
    return incident.key != SILENT, STATES.index(state_of(incident)), -incident.start
