"""The pages' words for states, incidents and times. The templates use them as filters."""

from __future__ import annotations

from datetime import datetime

from ...images.times import iso
from ...simulate.kinds import GEOMETRY, UNSURE
from ...store.history import SILENT, Incident

UNWATCHED = "unwatched"
# The states of feeds and incidents, the worst first.
LABELS = {
    "fault": "Fault",
    SILENT: "Silent",
    "changed": "Changed",
    "unknown": "Not tested",
    "learning": "Learning",
    "normal": "Normal",
    UNWATCHED: "Not watched",
}
# The names of these kinds tell an operator nothing that their descriptions do not.
_UNNAMED_KINDS = (SILENT, GEOMETRY, UNSURE)


def state_of(incident: Incident) -> str:
    """Return the key of `LABELS` that an incident stands for."""
    return SILENT if incident.key == SILENT else incident.status


def outcome(incident: Incident) -> str:
    """Return one word on how an incident stands."""
    if incident.end is None:
        return "acknowledged" if incident.is_acknowledged else "open"
    if incident.accepted:
        return "accepted"
    return "closed" if incident.is_relearnt else "ended"


def what_is_seen(incident: Incident) -> str:
    """Return an incident's cause as a sentence."""
    cause = incident.cause.rstrip(".")
    if incident.cause_kind in _UNNAMED_KINDS:
        cause = cause.removeprefix(f"{incident.cause_kind}: ")
    return f"{capitalised(cause)}."


def capitalised(text: str) -> str:
    """Begin a text with a capital letter, and leave the rest as it is."""
    return text[:1].upper() + text[1:]


def day(feed_time: float) -> str:
    """Return the date of a feed time, such as "1 Mar 2024"."""
    moment = datetime.fromisoformat(iso(feed_time))
    return f"{moment.day} {moment:%b %Y}"


def minute(feed_time: float) -> str:
    """Return a feed time such as "1 Mar 2024, 06:00"."""
    return f"{day(feed_time)}, {iso(feed_time)[11:16]}"


def percent(share: float) -> str:
    """Return a share as a length in CSS or SVG."""
    return f"{100 * share:.2f}%"
