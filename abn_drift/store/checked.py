"""The state files of streams and servers, which have a checksum and a format."""

from __future__ import annotations

from pathlib import Path

from ..state import State, read_checked
from .schema import require_known_format


def read(path: Path, kind: str) -> State:
    """Return the state in a file of that `kind`. One that is damaged or of a later format is refused."""
    state = read_checked(path, kind)
    if state is None:
        raise ValueError(
            f"Expected a whole state file, but {path} is damaged. Restore or remove it."
        )
    require_known_format(state, f"the state file {path}")
    return state
