"""Nested dictionaries of plain values and arrays, to and from bytes, with no pickle."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import numpy as np
import safetensors.numpy

State = dict[str, Any]


def pack(state: State) -> np.ndarray:
    """A safetensors file as a byte array. Its tensor "tree" is JSON that points to the others."""
    arrays: dict[str, np.ndarray] = {}

    def store(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(
                f"Expected plain values and arrays to save, got {type(value).__name__}."
            )
        arrays[str(len(arrays))] = np.require(value, requirements="C")
        return {"$array": str(len(arrays) - 1)}

    tree = np.frombuffer(json.dumps(state, default=store).encode(), np.uint8)
    return np.frombuffer(safetensors.numpy.save({**arrays, "tree": tree}), np.uint8)


def unpack(data: np.ndarray) -> State:
    arrays = safetensors.numpy.load(data.tobytes())

    def fetch(node: State) -> Any:
        return arrays[node["$array"]] if "$array" in node else node

    return json.loads(arrays["tree"].tobytes(), object_hook=fetch)


def checksum(state: State) -> str:
    return hashlib.sha256(pack(state).tobytes()).hexdigest()
