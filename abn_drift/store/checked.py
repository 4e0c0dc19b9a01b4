"""Reads the state files of streams and servers, and checks their checksum and their format."""

from __future__ import annotations

from pathlib import Path

from ..state import State, read_checked
from .schema import require_known_format


def read(path: Path, kind: str) -> State:
    """Return the state that `write_checked` wrote, or raise a `ValueError` if it is damaged or too new."""
    state = read_checked(path, kind)
    if state is None:
        raise ValueError(
            f"Expected a whole state file, but {path} is damaged. Restore or remove it."
        )
    require_known_format(state, f"the state file {path}")
    return state
