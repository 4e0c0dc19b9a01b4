"""What a served batch detector gathers between saves: a part-filled window, and an updated reference."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..detect.baseline import Baseline
from ..detect.detector import Detector
from ..signals.table import Signals
from ..state import checksum
from . import checked
from .schema import BASELINE, FORMAT, dump_signals, load_signals


class Window(NamedTuple):
    """`updated` is the baseline, if `update_x_ref` has changed it."""

    seen: int
    pending: list[Signals]
    updated: Baseline | None


def file_name(detector: Detector) -> str:
    """Named after what the state belongs to: the detector as it was saved."""
    owner = {"encoder": detector.encoder.identity, "rows": detector.baseline.rows["digest"]}
    return f"window-{checksum(owner)[:16]}.safetensors"


def write(window: Window, path: Path) -> None:
    state = {
        "format": FORMAT,
        "seen": window.seen,
        "pending": dump_signals(window.pending),
        "updated": window.updated and BASELINE.dump(window.updated),
    }
    checked.write(path, "window", state)


def read(path: Path) -> Window:
    state = checked.read(path, "window")
    pending = load_signals(state["pending"])
    return Window(state["seen"], pending, state["updated"] and BASELINE.load(state["updated"]))
