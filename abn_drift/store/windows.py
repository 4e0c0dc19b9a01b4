"""What a served batch detector gathers between saves: a part-filled window, and an updated reference."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..detect.detector import Detector
from ..detect.normal import Normal
from ..signals.table import Signals
from ..state import checksum
from . import checked
from .schema import FORMAT, dump_normal, dump_signals, load_normal, load_signals


class Window(NamedTuple):
    """`updated` is what is normal, if `update_x_ref` has changed it."""

    seen: int
    pending: list[Signals]
    updated: Normal | None


def file_name(detector: Detector) -> str:
    """Named after what the state belongs to: the detector as it was saved."""
    rows = [baseline.rows["digest"] for baseline in detector.normal.conditions]
    owner = {"encoder": detector.encoder.identity, "rows": rows}
    return f"window-{checksum(owner)[:16]}.safetensors"


def write(window: Window, path: Path) -> None:
    state = {
        "format": FORMAT,
        "seen": window.seen,
        "pending": dump_signals(window.pending),
        "updated": window.updated and dump_normal(window.updated),
    }
    checked.write(path, "window", state)


def read(path: Path) -> Window:
    state = checked.read(path, "window")
    pending = load_signals(state["pending"])
    return Window(state["seen"], pending, state["updated"] and load_normal(state["updated"]))
