"""A stream's state as one file, which holds no images."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..online.stream import Stream
from ..state import checksum
from . import checked, migration
from .schema import ALARMS, EVIDENCE, FORMAT, POSITION, dump_signals, load_signals

STATE_FILES = "stream-*.safetensors"
_PLAIN = ("time", "counted", "group", "status", "change_time", "odds")


def file_name(stream: Stream) -> str:
    """Named after what the state belongs to: the alarms, or else the references and the ert."""
    first, *accepted = ALARMS.dump(stream.alarms) or [
        {"ert": stream.ert, **baseline.rows.columns} for baseline in stream.references.conditions
    ]
    owner = {**first, "accepted": accepted} if accepted else first
    return STATE_FILES.replace("*", checksum(owner)[:16])


def write(stream: Stream, path: Path) -> None:
    state = {
        "format": FORMAT,
        **{key: getattr(stream, key) for key in _PLAIN},
        "position": POSITION.dump(stream.position),
        "evidence": EVIDENCE.dump(stream.evidence),
        "recent": dump_signals(part for part, _ in stream.recent),
    }
    checked.write(path, "stream", state)


def read(stream: Stream, path: Path, kept: np.ndarray | None) -> None:
    """Put the stream where the file left off. `kept` is its encoder's."""
    if not path.is_file():
        raise FileNotFoundError(
            f"Expected this detector's state, {path}, but it is absent. State belongs to the "
            "detector and ert that wrote it: remove the folder to start afresh."
        )
    state = checked.read(path, "stream")
    if "format" not in state:
        state = migration.stream_from_1(state, stream.references.first, kept)
    stream.reset()
    for key in _PLAIN:
        setattr(stream, key, state[key])
    stream.position = POSITION.load(state["position"])
    stream.evidence = EVIDENCE.load(state["evidence"])
    for recent in load_signals(state["recent"]):
        stream.recent.extend((recent.take([i]), None) for i in range(len(recent)))
