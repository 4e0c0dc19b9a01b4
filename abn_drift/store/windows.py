"""What a server gathers beside a saved detector: a window, recent signals and accepted conditions."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..reference.detector import Detector
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..state import State, checksum, write_checked
from ..stats.sequential import Alarm
from . import checked
from .schema import ALARMS, HEADER, dump_references, dump_signals, load_references, load_signals


@dataclass
class Window:
    """The state of a served batch detector.

    Attributes
    ----------
    seen : int
        The number of images since the last reset.
    pending : list of Signals
        The raw signals of the images that wait for their test.
    updated : ReferenceSet, optional
        The references as `update_x_ref` had changed them, if the window was read from a file of format 2.
        They are never written with a window, since they now have a file of their own.
    opened : float, optional
        When the oldest pending image came, in seconds since 1970.
    unsent : list of dict
        Results that no response has carried yet.
    quiet_until : int
        The value of `seen` at the end of the last normal window.
    """

    seen: int = 0
    pending: list[Signals] = field(default_factory=list)
    updated: ReferenceSet | None = None
    opened: float | None = None
    unsent: list[State] = field(default_factory=list)
    quiet_until: int = 0


# The fields that are saved as they are. The earliest files of format 2 have only the first.
_PLAIN = ("seen", "opened", "unsent", "quiet_until")


def file_name(detector: Detector) -> str:
    """Return a file name that only this detector's window has. The detector must be as it was saved.

    The files that earlier releases wrote are found by this name, so it must never change.
    """
    digests = [reference.rows["digest"] for reference in detector.references.conditions]
    owner = {"encoder": detector.encoder.identity, "rows": digests}
    return f"window-{checksum(owner)[:16]}.safetensors"


def write(window: Window, path: Path) -> None:
    """Write a window, whole or not at all."""
    state = {
        **HEADER,
        **{key: getattr(window, key) for key in _PLAIN},
        "pending": dump_signals(window.pending),
    }
    write_checked(path, "window", state)


def read(path: Path) -> Window:
    """Undo `write`, of this release or of an earlier one."""
    state = checked.read(path, "window")
    updated = state.get("updated")
    return Window(
        pending=load_signals(state["pending"]),
        updated=None if updated is None else load_references(updated),
        **{key: state[key] for key in _PLAIN if key in state},
    )


def write_updated(updated: ReferenceSet, original: ReferenceSet, path: Path) -> None:
    """Write the references that `update_x_ref` has made of the `original` ones."""
    state = {
        **HEADER,
        "original_digest": _digest_of(original),
        "references": dump_references(updated),
    }
    write_checked(path, "updated", state)


def read_updated(path: Path, original: ReferenceSet) -> ReferenceSet | None:
    """Undo `write_updated`, or return None if an accept has replaced the references that were updated."""
    state = checked.read(path, "updated")
    if state["original_digest"] != _digest_of(original):
        return None
    return load_references(state["references"])


def _digest_of(references: ReferenceSet) -> str:
    return checksum({"rows": [each.rows["digest"] for each in references.conditions]})


def write_recent(recent: list[Signals], n_seen: int, path: Path) -> None:
    """Write the signals of a feed's recent images, at the moment when it has seen `n_seen` in all."""
    write_checked(path, "recent", {**HEADER, "seen": n_seen, "signals": dump_signals(recent)})


def read_recent(path: Path, n_seen: int) -> list[Signals]:
    """Return the recent signals, or an empty list if they were written at another `n_seen`."""
    state = checked.read(path, "recent")
    return load_signals(state["signals"]) if state["seen"] == n_seen else []


def write_accepted(references: ReferenceSet, alarms: list[Alarm], path: Path) -> None:
    """Write the references as they are after an accept, with the tables of any sequential tests."""
    state = {**HEADER, "normal": dump_references(references), "alarms": ALARMS.dump(alarms)}
    write_checked(path, "accepted", state)


def read_accepted(path: Path) -> tuple[ReferenceSet, list[Alarm]]:
    """Undo `write_accepted`, of this release or of an earlier one."""
    state = checked.read(path, "accepted")
    return load_references(state["normal"]), ALARMS.load(state["alarms"])
