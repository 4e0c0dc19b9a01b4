"""Hand-made content for a history, and a way to change one behind its back."""

import shutil
import sqlite3
from contextlib import closing

from abn_drift.store.history import FILE, IncidentDescription
from support import FIXTURES

BLUR = IncidentDescription(
    status="fault",
    cause_kind="blur",
    cause="blur: softer than the reference",
    action="Check the camera's focus",
    harm="Accuracy is unknown.",
    harm_level="unclear",
)


def add_incident(history, feed, start, end=None, key="1", description=BLUR):
    """Open an incident of a feed's record, end it if `end` is given, and return its id."""
    incident = history.incidents.open(feed, key, description, start=start, noticed=start)
    if end is not None:
        history.incidents.end(feed.id, key, end)
    history.feeds.save(feed)
    return incident


def sql(state, statement, *values):
    """Run one statement on a state folder's database, and return its rows."""
    with closing(sqlite3.connect(state / FILE)) as database, database:
        return database.execute(statement, values).fetchall()


def copy_of_version_1(folder):
    """Copy the released state folder of version 1. In it `gate` has moved, and `dock` is being learnt."""
    return shutil.copytree(FIXTURES / "history-1" / "state", folder / "state")
