"""A stream's state as one file, which holds no images."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..calibration.cusum import CusumState
from ..calibration.sliding import SlidingState
from ..online.stream import KeptFrame, Stream
from ..signals.families import PICTURE
from ..state import checksum, write_checked
from . import checked
from .codec import record
from .migrations import format1, format2
from .schema import ALARMS, HEADER, POSITION, dump_signals, load_signals

STATE_FILES = "stream-*.safetensors"

# The attributes of a stream that are saved as they are.
_PLAIN_ATTRIBUTES = ("time", "n_counted", "group", "status", "change_time", "log_odds")
_TEST_STATES = {
    CusumState: record(CusumState, "sums", "began", "stall_sum", "stall_began"),
    SlidingState: record(SlidingState, "window", "in_scene", "in_group", "change_time"),
}


def file_name(stream: Stream) -> str:
    """Return a file name that only this stream's state has: a checksum of its alarms, or else of its rows.

    The files that earlier releases wrote are found by this name, so it must never change.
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
        **{name: getattr(stream, name) for name in _PLAIN_ATTRIBUTES},
        "position": POSITION.dump(stream.position),
        "states": [_TEST_STATES[type(each)].dump(each) for each in stream.states],
        "recent": dump_signals(frame.scaled for frame in stream.recent),
    }
    write_checked(path, "stream", state)


def read(stream: Stream, path: Path, kept: np.ndarray | None) -> None:
    """Put a stream where the file left off. `kept` is the `Encoder.kept` of its detector."""
    if not path.is_file():
        raise FileNotFoundError(
            f"Expected this detector's state, {path}, but it is absent. State belongs to the "
            "detector and ert that wrote it: remove the folder to start afresh."
        )
    state = checked.read(path, "stream")
    saved_format = state.get("format", 1)
    if saved_format == 1:
        state = format1.upgrade_stream(state, stream.references.first, kept)
    if saved_format <= 2:
        state = format2.upgrade_stream(state, stream.references.first.scaler)
    stream.reset()
    for name in _PLAIN_ATTRIBUTES:
        setattr(stream, name, state[name])
    stream.position = POSITION.load(state["position"])
    codec = _TEST_STATES[type(stream.states[0])]
    stream.states = [codec.load(each) for each in state["states"]]
    for recent in load_signals(state["recent"]):
        stream.recent.extend(KeptFrame(recent.take([i]), None) for i in range(len(recent)))
