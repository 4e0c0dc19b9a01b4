"""A state as one file with a checksum, written whole or not at all."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from ..atomic import replace_file
from ..state import State, checksum, pack, unpack
from .schema import require_known_format


def write(path: Path, kind: str, state: State) -> None:
    """Write a state file. `kind`, such as "stream", says what it is the state of."""
    replace_file(path, pack({kind: state, "checksum": checksum(state)}).tobytes())


def read(path: Path, kind: str) -> State:
    """Return the state in a file of that `kind`. One that is damaged or of a later format is refused."""
    state = _read_if_whole(path, kind)
    if state is None:
        raise ValueError(
            f"Expected a whole state file, but {path} is damaged. Restore or remove it."
        )
    require_known_format(state, f"the state file {path}")
    return state


def _read_if_whole(path: Path, kind: str) -> State | None:
    with suppress(SafetensorError, ValueError, KeyError):
        saved = unpack(np.fromfile(path, np.uint8))
        if checksum(saved[kind]) == saved["checksum"]:
            return saved[kind]
    return None
