"""What a server gathers beside a saved detector: a window, recent signals and accepted conditions."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..reference.detector import Detector
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..state import State, checksum
from ..stats.sequential import Alarm
from . import checked
from .schema import ALARMS, HEADER, dump_references, dump_signals, load_references, load_signals


@dataclass
class Window:
    """A batch detector's state.

    `updated` is what is normal, if `update_x_ref` has changed it. `opened` is when the oldest pending
    image came, in seconds since 1970. `unsent` holds results that no response has carried, and
    `quiet_until` is `seen` at the end of the last window with no alarm.
    """

    seen: int = 0
    pending: list[Signals] = field(default_factory=list)
    updated: ReferenceSet | None = None
    opened: float | None = None
    unsent: list[State] = field(default_factory=list)
    quiet_until: int = 0


_PLAIN = ("seen", "opened", "unsent", "quiet_until")


def file_name(detector: Detector) -> str:
    """Named after what the state belongs to: the detector as it was saved."""
    rows = [baseline.rows["digest"] for baseline in detector.references.conditions]
    owner = {"encoder": detector.encoder.identity, "rows": rows}
    return f"window-{checksum(owner)[:16]}.safetensors"


def write(window: Window, path: Path) -> None:
    state = {
        **HEADER,
        **{key: getattr(window, key) for key in _PLAIN},
        "pending": dump_signals(window.pending),
        "updated": window.updated and dump_references(window.updated),
    }
    checked.write(path, "window", state)


def read(path: Path) -> Window:
    state = checked.read(path, "window")
    return Window(
        pending=load_signals(state["pending"]),
        updated=state["updated"] and load_references(state["updated"]),
        **{key: state[key] for key in _PLAIN},
    )


def write_recent(recent: list[Signals], seen: int, path: Path) -> None:
    checked.write(path, "recent", {**HEADER, "seen": seen, "signals": dump_signals(recent)})


def read_recent(path: Path, seen: int) -> list[Signals]:
    """None, unless they end at the count that the feed has reached."""
    state = checked.read(path, "recent")
    return load_signals(state["signals"]) if state["seen"] == seen else []


def write_accepted(normal: ReferenceSet, alarms: list[Alarm], path: Path) -> None:
    state = {**HEADER, "normal": dump_references(normal), "alarms": ALARMS.dump(alarms)}
    checked.write(path, "accepted", state)


def read_accepted(path: Path) -> tuple[ReferenceSet, list[Alarm]]:
    state = checked.read(path, "accepted")
    return load_references(state["normal"]), ALARMS.load(state["alarms"])
