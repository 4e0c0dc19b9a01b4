"""The history as plain data and in words. It reads a history of any version, and changes nothing."""

from __future__ import annotations

import csv
import io
import time
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from ..images.times import from_timestamp, iso
from ..store.history import SILENT, Announcement, FeedRecord, History, Incident
from ..text import as_cell, printable
from .gaps import silence_limit
from .words import counted, format_time

STATES = ("fault", SILENT, "changed", "unknown", "learning", "normal")  # The worst first.
# Seconds for which an unreadable file may only be unfinished, and is not reported.
WRITING_TIME = 60
# Seconds without an image before a summary doubts that `watch` runs. Cron may start it only once an hour.
_SHORTEST_LAPSE = 3600
_NAMED_INCIDENTS = 3  # How many undelivered announcements are named by their incidents.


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
    open_incidents : list of Incident
    unreadable_files : int
    """

    record: FeedRecord
    state: str
    notes: list[str]
    open_incidents: list[Incident]
    unreadable_files: int


def summarise_feeds(history: History) -> list[FeedSummary]:
    """Return a summary of each feed, the worst first."""
    with history.snapshot():
        feeds = [summarise_feed(history, record) for record in history.feeds.all()]
    return sorted(
        feeds,
        key=lambda feed: (STATES.index(feed.state), -len(feed.open_incidents), feed.record.name),
    )


def summarise_feed(history: History, record: FeedRecord) -> FeedSummary:
    """Return the summary of one feed."""
    incidents = history.incidents.still_open(record.id)
    is_silent = any(incident.key == SILENT for incident in incidents)
    note = record.note if record.is_watched else "The last watch left it out."
    lapse = None if is_silent or not record.is_watched else _lapse(record)
    statuses = {incident.status for incident in incidents}
    if is_silent:
        state = SILENT
    elif record.status in ("fault", "changed") and record.status not in statuses:
        # The incident has yet to last for the feed's `min_duration`, and is not listed until then.
        state = "changed" if "changed" in statuses else "unknown"
        note = note or "Its picture has changed. That becomes an incident if it lasts."
    elif record.learnt_until is None and not incidents:
        state = "learning"
    elif record.status == "normal" and (lapse or not record.is_watched):
        state = "unknown"
    else:
        state = record.status
    return FeedSummary(
        record=record,
        state=state,
        notes=[text for text in (lapse, note, record.shortfall, record.left_out) if text],
        open_incidents=incidents,
        unreadable_files=history.files.count_unreadable(record.id, time.time() - WRITING_TIME),
    )


def as_json(history: History) -> list[dict[str, Any]]:
    """Return all incidents in order of their start, as `abn-drift history --json` prints them."""
    with history.snapshot():
        return [as_fields(incident) for incident in history.incidents.all()]


def as_fields(incident: Incident) -> dict[str, Any]:
    """Return an incident as plain data."""
    return {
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


def readings_as_csv(history: History) -> str:
    """Return all feeds' readings as a table, with a row for each reading of each period."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["feed", "time", "reading", "value", "low", "high"])
    with history.snapshot():
        for feed in history.feeds.all():
            for each in history.readings.of_feed(feed.id):
                numbers = (
                    "" if x is None else f"{x:.6g}" for x in (each.value, each.low, each.high)
                )
                writer.writerow([as_cell(feed.name), iso(each.time), as_cell(each.name), *numbers])
    return table.getvalue().removesuffix("\n")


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
        lines += undelivered(history)
        if history.config_problem:
            lines.append(history.config_problem)
    if not lines:
        return "No feed has been watched yet."
    return "\n".join(map(printable, lines))


def feeds_as_text(history: History) -> str:
    """Return a line on each feed and on what it has learnt, as `abn-drift feeds` prints them."""
    lines = [f"{_feed_line(feed)}; {_learning(feed.record)}" for feed in summarise_feeds(history)]
    return "\n".join(map(printable, lines)) or "No feed has been watched yet."


def undelivered(history: History) -> list[str]:
    """Return a sentence for each recipient that has not taken its announcements."""
    sentences = []
    failed = sorted(history.outbox.failed(), key=_group_of)
    for (target, is_unconfirmed), group in groupby(failed, _group_of):
        announcements = list(group)
        incidents = ", ".join(
            dict.fromkeys(each.incident for each in announcements[-_NAMED_INCIDENTS:])
        )
        outcome = "may not have arrived" if is_unconfirmed else "could not be sent"
        sentences.append(
            f"{len(announcements)} announcement(s) to {target} {outcome}, of incident {incidents}. "
            f"{announcements[-1].reason or ''}".strip()
        )
    return sentences


def format_duration(incident: Incident) -> str:
    """Return when an incident lasted, as "since ..." or "... to ...", and whether it was accepted."""
    if incident.end is None:
        text = f"since {format_time(incident.start)}"
        return f"{text}, acknowledged" if incident.is_acknowledged else text
    text = f"{format_time(incident.start)} to {format_time(incident.end)}"
    return f"{text}, accepted" if incident.accepted else text


def _group_of(announcement: Announcement) -> tuple[str, bool]:
    return announcement.target, announcement.is_unconfirmed


def _lapse(record: FeedRecord) -> str | None:
    """Return a warning if a feed's last image is so old that a running `watch` would have reported it."""
    if record.arrived_at is None:
        return None
    # A mere warning needs no caution, so even a learning feed gets the limit of a learnt one.
    limit = max(silence_limit(replace(record, learnt_until=0.0)), _SHORTEST_LAPSE)
    if time.time() - record.arrived_at <= limit:
        return None
    since = format_time(from_timestamp(record.arrived_at))
    return f"Nothing has been tested since {since}, on this machine's clock. Is watch running?"


def _learning(record: FeedRecord) -> str:
    if record.learnt_until is None:
        return f"learning, {counted(record.images_of_learning, 'image')} so far"
    words = "from a detector"
    if record.first_time is not None and record.learnt_until > record.first_time:
        words = (
            f"learnt from {format_time(record.first_time)} to {format_time(record.learnt_until)}"
        )
    if record.accepted_views:
        words += f", and {counted(record.accepted_views, 'accepted view')}"
    return words


def _feed_line(feed: FeedSummary) -> str:
    record = feed.record
    line = f"{record.name}: {feed.state}; {record.images:,} images"
    if record.last_time is not None:
        line += f", the last at {format_time(record.last_time)}"
    if feed.unreadable_files:
        line += f", {feed.unreadable_files:,} unreadable"
    return line
