"""Turns the "monitor" that a history of version 1 holds for each feed into a session.

The keys here are those of the old blobs. A monitor had one reference that followed the feed, and one for
each standing fault, but none of their frames. Each reference is inherited by the matching recent state,
and serves until that has enough frames of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...online.chain import PERIODS_OF_FAULT
from ...online.freezing import FreezeCheck
from ...online.incidents import OpenIncident
from ...online.session import Session
from ...reference.reference_set import ReferenceSet
from ...reference.settings import Settings
from ...state import State
from ..schema import POSITION
from .format2 import upgrade_position

MONITOR = "monitor"
_LONG_AGO = -1e9  # On the feed's clock, which starts anew at 0.


def blob_names(monitor: State) -> list[str]:
    """Return the names of the blobs that a session no longer needs. It still needs what was learnt."""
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
    session.freeze_check = FreezeCheck(
        POSITION.load(upgrade_position(tally["position"])),
        since_clock=_LONG_AGO if frozen_since else 0.0,
        since_time=frozen_since or 0.0,
        is_frozen=bool(frozen_since),
    )

    normal = replace(session.chain.normal, inherited=read("recent"))
    session.chain.states = [normal]

    def reopen(incident: OpenIncident, inherited: ReferenceSet | None) -> None:
        session.tracker.open.append(incident)
        session.chain.states.append(
            replace(normal, min_periods=PERIODS_OF_FAULT, inherited=inherited)
        )

    if tally["changed"]:  # It holds the number of the open incident that is no fault.
        reopen(OpenIncident(tally["changed"], "changed", "unsure"), None)
    for view in monitor["views"][1:]:
        number = view["incident"]
        reopen(OpenIncident(number, "fault", view["kind"]), read(f"normal {number}"))
    return session
