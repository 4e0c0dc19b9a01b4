"""The history as plain data and in words. It reads a history of any version, and changes nothing."""

from __future__ import annotations

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ..images.times import iso
from ..store.history import OPENED, SILENT, FeedRecord, History, Incident
from ..text import printable

STATES = ("fault", SILENT, "changed", "unknown", "learning", "normal")  # The worst first.
# Seconds for which an unreadable file may only be unfinished, and is not reported.
WRITING_TIME = 60


@dataclass(frozen=True)
class FeedSummary:
    """How a feed stands.

    Attributes
    ----------
    record : FeedRecord
    state : str
        One of `STATES`.
    notes : list of str
        Sentences on what keeps the feed from being tested in full.
    open_incidents, unreadable_files : int
    """

    record: FeedRecord
    state: str
    notes: list[str]
    open_incidents: int
    unreadable_files: int


def summarise_feeds(history: History) -> list[FeedSummary]:
    """Return a summary of each feed, the worst first."""
    with history.snapshot():
        feeds = [_summarise(history, record) for record in history.feeds.all()]
    return sorted(
        feeds, key=lambda feed: (STATES.index(feed.state), -feed.open_incidents, feed.record.name)
    )


def as_json(history: History) -> list[dict[str, Any]]:
    """Return all incidents in order of their start, as `abn-drift history --json` prints them."""
    return [
        {
            "id": incident.id,
            "feed": incident.feed_name,
            "start": iso(incident.start),
            "noticed": iso(incident.noticed),
            "end": None if incident.end is None else iso(incident.end),
            "status": incident.status,
            "cause_kind": incident.cause_kind,
            "cause": incident.cause,
            "action": incident.action,
            "harm": incident.harm,
            "harm_level": incident.harm_level,
            "accepted": incident.accepted,
        }
        for incident in history.incidents.all()
    ]


def as_text(history: History) -> str:
    """Return each feed with its notes and incidents, as `abn-drift history` prints them."""
    lines = []
    with history.snapshot():
        for feed in summarise_feeds(history):
            lines.append(_feed_line(feed))
            lines += [f"  {note}" for note in feed.notes]
            for incident in history.incidents.of_feed(feed.record.id):
                when = format_duration(incident)
                lines.append(f"  {incident.id}  {when}  {incident.status}  {incident.cause}")
    if not lines:
        return "No feed has been watched yet."
    return "\n".join(map(printable, lines))


def headline(incident: Incident, event: str) -> tuple[str, str]:
    """Return the title and the text of the announcement that an incident has opened or ended."""
    name = incident.feed_name
    if event == OPENED:
        began = f"Incident {incident.id} began at {format_time(incident.start)}."
        return f"{name}: {incident.action}", f"{began} Cause: {incident.cause}. {incident.harm}"
    assert incident.end is not None
    if incident.cause_kind == SILENT:
        title = f"{name}: no longer {SILENT}"
    else:
        title = f"{name}: the incident is over ({incident.cause_kind})"
    how = "was accepted as normal" if incident.accepted else "ended"
    lasted = timedelta(seconds=round(incident.end - incident.start))
    return title, f"Incident {incident.id} {how} at {format_time(incident.end)}, after {lasted}."


def format_duration(incident: Incident) -> str:
    """Return when an incident lasted, as "since ..." or "... to ...", and whether it was accepted."""
    if incident.end is None:
        return f"since {format_time(incident.start)}"
    text = f"{format_time(incident.start)} to {format_time(incident.end)}"
    return f"{text}, accepted" if incident.accepted else text


def format_time(feed_time: float) -> str:
    """Return a feed time in the form "2024-03-01 06:00:00"."""
    return iso(feed_time).replace("T", " ")


def _summarise(history: History, record: FeedRecord) -> FeedSummary:
    open_keys = history.incidents.open_keys(record.id)
    if SILENT in open_keys:
        state = SILENT
    elif record.learnt_until is None and not open_keys:
        state = "learning"
    elif record.status == "normal" and not record.is_watched:
        state = "unknown"
    else:
        state = record.status
    note = record.note if record.is_watched else "The last watch left it out."
    return FeedSummary(
        record=record,
        state=state,
        notes=[text for text in (note, record.shortfall, record.left_out) if text],
        open_incidents=len(open_keys),
        unreadable_files=history.files.count_unreadable(record.id, time.time() - WRITING_TIME),
    )


def _feed_line(feed: FeedSummary) -> str:
    record = feed.record
    line = f"{record.name}: {feed.state}; {record.images:,} images"
    if record.last_time is not None:
        line += f", the last at {format_time(record.last_time)}"
    if feed.unreadable_files:
        line += f", {feed.unreadable_files:,} unreadable"
    return line
