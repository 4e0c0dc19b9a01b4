"""A state as one file with a checksum, written whole or not at all."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from ..atomic import replace_file
from ..state import State, checksum, pack, unpack


def write(path: Path, key: str, state: State) -> None:
    replace_file(path, pack({key: state, "checksum": checksum(state)}).tobytes())


def read(path: Path, key: str) -> State:
    try:
        saved = unpack(np.fromfile(path, np.uint8))
        if checksum(saved[key]) == saved["checksum"]:
            return saved[key]
    except (SafetensorError, ValueError, KeyError):
        pass
    raise ValueError(f"Expected a whole state file, but {path} is damaged. Restore or remove it.")
