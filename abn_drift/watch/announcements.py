"""The words of announcements, and which of them go out as one message."""

from __future__ import annotations

from collections.abc import Sequence

from ..images.times import DAY
from ..store.history import ENDED, OPENED, REMINDER, SILENT, Incident
from ..text import printable
from .messages import Message
from .summary import as_fields
from .words import format_time, how_long

_JOINT_TITLES = {
    OPENED: "{} feeds have fallen silent: Check their network and their power",
    REMINDER: "{} feeds are still silent",
    ENDED: "{} feeds are no longer silent",
}


def message_of(incidents: Sequence[Incident], event: str) -> Message:
    """Return the message for an event of one incident, or of several silences that are one outage."""
    first = incidents[0]
    kind = "failure" if first.status == "fault" else "warning"
    if event == ENDED:
        kind = "success"
    if len(incidents) == 1:
        title, text = map(printable, headline(first, event))
        return Message(title, text, kind, event, as_fields(first))
    lines = [printable(f"{each.feed_name}: {headline(each, event)[1]}") for each in incidents]
    return Message(_JOINT_TITLES[event].format(len(incidents)), "\n".join(lines), kind, event)


def are_joint_silences(one: Incident, other: Incident) -> bool:
    """Return whether two feeds' incidents may be one outage. Their clocks may be in different zones."""
    return one.key == other.key == SILENT and abs(one.noticed - other.noticed) <= DAY


def headline(incident: Incident, event: str) -> tuple[str, str]:
    """Return the title and the text of the announcement of an incident's event."""
    name = incident.feed_name
    if event == ENDED:
        return f"{name}: {_title_of_end(incident)}", _text_of_end(incident)
    began = f"Incident {incident.id} began at {format_time(incident.start)}."
    text = f"{began} Cause: {incident.cause}. {incident.harm}".strip()
    if event == OPENED:
        return f"{name}: {incident.action}", text
    return (
        f"{name}: Still to do: {incident.action}",
        f"{text} This is repeated each day until the incident is acknowledged.",
    )


def _title_of_end(incident: Incident) -> str:
    if incident.cause_kind == SILENT:
        return f"no longer {SILENT}"
    if incident.is_relearnt:
        return "it is being learnt again"
    return f"the incident is over ({incident.cause_kind})"


def _text_of_end(incident: Incident) -> str:
    assert incident.end is not None
    how = "ended"
    if incident.accepted:
        how = "was accepted as normal"
    elif incident.is_relearnt:
        how = "was closed"
    lasted = how_long(incident.end - incident.start)
    return f"Incident {incident.id} {how} at {format_time(incident.end)}, after {lasted}."
