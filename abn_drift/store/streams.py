"""A stream's state as one file, which holds no images."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..calibration.cusum import CusumState
from ..calibration.sliding import SlidingState
from ..online.stream import KeptFrame, Stream
from ..signals.families import PICTURE
from ..state import checksum, write_checked
from . import checked, format1, format2
from .records import record, saved_as
from .schema import ALARMS, HEADER, POSITION, dump_signals, load_signals

STATE_FILES = "stream-*.safetensors"

# The stream's attributes that are saved as they are, by their keys.
_ATTRIBUTES = {
    "time": "time",
    "counted": "n_counted",
    "group": "group",
    "status": "status",
    "change_time": "change_time",
    "odds": "log_odds",
}
_TEST_STATES = {
    CusumState: record(
        CusumState, "sums", "began", stall_sum=saved_as("earned"), stall_began=saved_as("since")
    ),
    SlidingState: record(
        SlidingState, "window", "in_scene", "in_group", change_time=saved_as("since")
    ),
}


def file_name(stream: Stream) -> str:
    """Return a name that only this stream's state has: a checksum of its alarms, or else of its rows.

    States that earlier releases wrote are found by it, so it must never change.
    """
    owners = ALARMS.dump(stream.alarms)
    if not owners:
        # The rows of a format-2 detector gain their readings when it is loaded.
        rows = [each.rows.without([PICTURE.name]) for each in stream.references.conditions]
        owners = [{"ert": stream.ert, **each.columns} for each in rows]
    first, *accepted = owners
    owner = {**first, "accepted": accepted} if accepted else first
    return STATE_FILES.replace("*", checksum(owner)[:16])


def write(stream: Stream, path: Path) -> None:
    """Write a stream's state, whole or not at all."""
    state = {
        **HEADER,
        **{key: getattr(stream, name) for key, name in _ATTRIBUTES.items()},
        "position": POSITION.dump(stream.position),
        "evidence": [_TEST_STATES[type(each)].dump(each) for each in stream.states],
        "recent": dump_signals(frame.scaled for frame in stream.recent),
    }
    write_checked(path, "stream", state)


def read(stream: Stream, path: Path, kept: np.ndarray | None) -> None:
    """Put a stream where the file left off. `kept` is that of its encoder."""
    if not path.is_file():
        raise FileNotFoundError(
            f"Expected this detector's state, {path}, but it is absent. State belongs to the "
            "detector and ert that wrote it: remove the folder to start afresh."
        )
    state = checked.read(path, "stream")
    if "format" not in state:
        state = format1.upgrade_stream(state, stream.references.first, kept)
    stream.reset()
    for key, name in _ATTRIBUTES.items():
        setattr(stream, name, state[key])
    stream.position = POSITION.load(state["position"])
    codec = _TEST_STATES[type(stream.states[0])]
    stream.states = [codec.load(each) for each in state["evidence"]]
    scaler = stream.references.first.scaler
    whitenings = {
        name: {"mean": each.mean, "matrix": each.matrix} for name, each in scaler.whitenings.items()
    }
    for recent in load_signals(format2.with_readings(state["recent"], whitenings, scaler.shape)):
        stream.recent.extend(KeptFrame(recent.take([i]), None) for i in range(len(recent)))
