"""Packs nested dictionaries of plain values and arrays into bytes, and back, with no pickle.

The bytes are a safetensors file. It holds each array under a number, and one more tensor with the
JSON of everything else, in which `{"$array": number}` stands for an array.
"""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from .atomic import replace_file

State = dict[str, Any]

_JSON_TENSOR = "tree"
_ARRAY_KEY = "$array"


def pack(state: State) -> np.ndarray:
    """Return the state's bytes, as a uint8 array.

    The state may hold arrays, NumPy's scalars, and whatever JSON can. Tuples come back as lists.
    """
    arrays: dict[str, np.ndarray] = {}

    def to_json(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(
                f"Expected plain values and arrays to save, got {type(value).__name__}."
            )
        number = str(len(arrays))
        arrays[number] = np.require(value, requirements="C")
        return {_ARRAY_KEY: number}

    text = json.dumps(state, default=to_json)
    tensors = {**arrays, _JSON_TENSOR: np.frombuffer(text.encode(), np.uint8)}
    return np.frombuffer(safetensors.numpy.save(tensors), np.uint8)


def unpack(data: np.ndarray) -> State:
    """Return the state that `pack` made these bytes from."""
    tensors = safetensors.numpy.load(data.tobytes())

    def from_json(node: State) -> Any:
        return tensors[node[_ARRAY_KEY]] if _ARRAY_KEY in node else node

    return json.loads(tensors[_JSON_TENSOR].tobytes(), object_hook=from_json)


def checksum(state: State) -> str:
    """Return the SHA-256 of the packed state, in hexadecimal. The order of its keys counts."""
    return hashlib.sha256(pack(state).tobytes()).hexdigest()


def write_checked(path: Path, kind: str, state: State) -> None:
    """Write a state as one file with a checksum, whole or not at all. `kind` says what it is the state of."""
    replace_file(path, pack({kind: state, "checksum": checksum(state)}).tobytes())


def read_checked(path: Path, kind: str) -> State | None:
    """Undo `write_checked`. Return None if the file is damaged, or is not of that `kind`."""
    with suppress(safetensors.SafetensorError, ValueError, KeyError):
        saved = unpack(np.fromfile(path, np.uint8))
        if checksum(saved[kind]) == saved["checksum"]:
            return saved[kind]
    return None
