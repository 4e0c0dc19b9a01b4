"""Turns the "monitor" that a history of version 1 holds for each feed into a session.

The keys here are those of the old blobs. A monitor had a reference for each standing fault, and one that
followed the feed. Each now serves its state until that has enough frames of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..online.incidents import OpenIncident
from ..online.session import PERIODS_OF_FAULT, Session
from ..online.stillness import Stillness
from ..reference.reference_set import ReferenceSet
from ..reference.settings import Settings
from ..state import State
from .schema import POSITION

MONITOR = "monitor"
_LONG_AGO = -1e9  # On the feed's clock, which starts anew at 0.


def blob_names(monitor: State) -> list[str]:
    """Return the names of a monitor's blobs, but for that of what was learnt."""
    return [
        MONITOR,
        "recent",
        "spaced",
        *(f"normal {view['incident']}" for view in monitor["views"][1:]),
    ]


def upgrade_monitor(
    monitor: State, learnt: ReferenceSet, read: Callable[[str], ReferenceSet | None]
) -> Session:
    """Return a session with the monitor's open incidents. `read` gives the references in a named blob."""
    tally = monitor["tally"]
    settings = Settings(seed=monitor["seed"], verbose=0)
    session = Session.start(learnt.first.scaler.shape, settings, learnt)
    session.is_tested = tally["status"] != "unknown" and not learnt.first.shortfall
    session.tracker.count = tally["incidents"]
    frozen_since = tally["frozen_since"]
    session.stillness = Stillness(
        POSITION.load(tally["position"]),
        since_clock=_LONG_AGO if frozen_since else 0.0,
        since_time=frozen_since or 0.0,
        is_frozen=bool(frozen_since),
    )

    normal = replace(session.states[0], inherited=read("recent"))
    session.states = [normal]
    if tally["changed"]:
        session.tracker.open.append(OpenIncident(tally["changed"], "changed", "unsure"))
        session.states.append(replace(normal, min_periods=PERIODS_OF_FAULT, inherited=None))
    for view in monitor["views"][1:]:
        session.tracker.open.append(OpenIncident(view["incident"], "fault", view["kind"]))
        inherited = read(f"normal {view['incident']}")
        session.states.append(replace(normal, min_periods=PERIODS_OF_FAULT, inherited=inherited))
    return session
