"""The history as plain data and in words."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from ..images.times import iso
from ..store.history import SILENT, History
from ..text import printable

STATES = ("fault", SILENT, "changed", "unknown", "learning", "normal")  # The worst first.
WRITING = 60  # Seconds for which an unreadable file may only be unfinished.
_PLAIN = ("status", "cause_kind", "cause", "action", "harm", "harm_level")


def feeds(history: History) -> list[dict[str, Any]]:
    """Each feed's row, with its `state` and how many incidents are `open` and files `unreadable`."""
    found = []
    for feed in map(dict, history.rows("SELECT * FROM feeds")):
        kinds = [i["key"] for i in history.incidents("feed = ? AND end IS NULL", feed["id"])]
        state = "learning" if feed["learnt"] is None else feed["status"]
        if not feed["is_watched"]:
            state, feed["note"] = state.replace("normal", "unknown"), "The last watch left it out."
        old = "SELECT count(*) FROM files WHERE feed = ? AND problem IS NOT NULL AND modified < ?"
        feed.update(
            state=SILENT if SILENT in kinds else state,
            open=len(kinds),
            unreadable=history.value(old, feed["id"], time.time() - WRITING),
        )
        found.append(feed)
    return sorted(
        found, key=lambda feed: (STATES.index(feed["state"]), -feed["open"], feed["name"])
    )


def as_json(history: History) -> list[dict[str, Any]]:
    return [
        {
            "id": each["id"],
            "feed": each["name"],
            "start": iso(each["start"]),
            "noticed": iso(each["noticed"]),
            "end": None if each["end"] is None else iso(each["end"]),
            **{key: each[key] for key in _PLAIN},
            "accepted": bool(each["accepted"]),
        }
        for each in history.incidents()
    ]


def as_text(history: History) -> str:
    lines = []
    for feed in feeds(history):
        last = "" if feed["last"] is None else f", the last at {moment(feed['last'])}"
        skipped = f", {feed['unreadable']:,} unreadable" * bool(feed["unreadable"])
        lines.append(f"{feed['name']}: {feed['state']}; {feed['images']:,} images{last}{skipped}")
        lines += [f"  {note}" for note in (feed["note"], feed["shortfall"]) if note]
        for each in history.incidents("feed = ?", feed["id"]):
            lines.append(f"  {each['id']}  {period(each)}  {each['status']}  {each['cause']}")
    return "\n".join(map(printable, lines)) or "No feed has been watched yet."


def headline(incident: dict[str, Any], event: str) -> tuple[str, str]:
    """An announcement's title and text."""
    name, kind, label = incident["name"], incident["cause_kind"], f"Incident {incident['id']}"
    if event == "opened":
        about = f"{label} began at {moment(incident['start'])}. Cause: {incident['cause']}."
        return f"{name}: {incident['action']}", f"{about} {incident['harm']}"
    how = "was accepted as normal" if incident["accepted"] else "ended"
    lasted = timedelta(seconds=round(incident["end"] - incident["start"]))
    return (
        f"{name}: no longer {kind}" if kind == SILENT else f"{name}: the incident is over ({kind})",
        f"{label} {how} at {moment(incident['end'])}, after {lasted}.",
    )


def period(incident: dict[str, Any]) -> str:
    if incident["end"] is None:
        return f"since {moment(incident['start'])}"
    return (
        f"{moment(incident['start'])} to {moment(incident['end'])}"
        + ", accepted" * incident["accepted"]
    )


def moment(seconds: float) -> str:
    return iso(seconds).replace("T", " ")
