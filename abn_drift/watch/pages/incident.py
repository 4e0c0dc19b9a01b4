"""What an incident's page shows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ...recording.marks import Marks
from ...simulate.kinds import FROZEN_FEED
from ...store.history import SILENT, History, Incident
from ..thumbnails import JUST_BEFORE, FeedThumbnails, Shot
from ..words import how_long
from .phrases import state_of
from .wall import Tile

_PAST = {
    "fault": "had a fault",
    SILENT: "sent no pictures",
    "changed": "looked different",
    "unknown": "was not tested",
}


class Cluster(NamedTuple):
    """A group of `size` unfamiliar images, and the `pictures` of a few."""

    size: int
    pictures: list[Shot]


@dataclass(frozen=True)
class IncidentPage:
    """An `incident`, with its feed's `tile` and its `pictures` by their captions."""

    incident: Incident
    tile: Tile
    pictures: dict[str, Shot]
    marks: Marks
    clusters: list[Cluster]

    @property
    def is_marked(self) -> bool:
        """Whether the place of its change was looked for. A frozen picture has none."""
        return self.incident.marks is not None and self.incident.cause_kind != FROZEN_FEED

    @property
    def title(self) -> str:
        """The advice for an open incident, or a summary of one that has ended."""
        incident = self.incident
        if incident.end is None:
            return f"{incident.feed_name}: {incident.action}"
        lasted = how_long(incident.end - incident.start)
        return f"{incident.feed_name} {_PAST[state_of(incident)]} for {lasted}"


def incident_page(history: History, incident: Incident, tile: Tile) -> IncidentPage:
    """Return the page of an incident, given the tile of its feed."""
    thumbnails = FeedThumbnails(history, incident.feed)
    own = {shot.slot: shot for shot in thumbnails.shots(incident.id)}
    marks = Marks.from_json(incident.marks)
    clusters = [
        Cluster(group.size, [own[digest] for digest in group.digests if digest in own])
        for group in marks.groups
    ]
    if incident.is_of_picture:
        captions = {
            "before": "Before",
            "after": "Now" if incident.end is None else "During",
            "noticed": "When noticed",
            "learnt": "As learnt",
        }
        pictures = {captions[role]: shot for role, shot in thumbnails.comparison(incident).items()}
    else:
        last = tile.picture if incident.end is None else own.get(JUST_BEFORE)
        pictures = {"The last picture before it": last} if last else {}
    return IncidentPage(incident, tile, pictures, marks, clusters)
