"""A saved detector's folder: its config, and which files belong to it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import toml

from .config import is_handwritten
from .streams import STATE_FILES

ONLINE = "ABNDriftOnline"
_NAMES = ["ABNDrift", ONLINE, "ABNDriftTF", "ABNDriftTorch"]
CONFIG = "config.toml"
STATE = "state"  # The subfolder for a stream's or a server's state.
STAGING = ".abn-drift-saving-"  # The prefix of the subfolder in which a save is under way.
LOCK = ".abn-drift-lock"
_SAVED_SUFFIXES = (".npy", ".dill", ".pt", ".h5", ".keras", ".onnx")

Field = tuple[str, ...]  # The keys that lead to a value in a config, such as ("model", "src").


def read_config(path: Path) -> dict[str, Any]:
    """Return the config of one of our detectors. Of its fields, only the name has been checked."""
    try:
        config = _with_nones(toml.load(path))
    except (ValueError, IndexError, TypeError) as error:  # The parser's ways to fail.
        raise ValueError(
            f"Expected TOML in {CONFIG}, but: {error}{_place_of(error, path)}. Mend that line, or "
            "restore the file."
        ) from error
    if config.get("name") not in _NAMES:
        raise ValueError(
            f"Expected a saved abn-drift detector, whose {CONFIG} has a name among {_NAMES}, "
            f"got name = {config.get('name')!r} beside the keys {list(config)}."
        )
    return config


def _place_of(error: Exception, path: Path) -> str:
    """Return a clause that quotes the line at which the parser failed, or "" if the error names none."""
    number = getattr(error, "lineno", None)
    lines = path.read_text(errors="replace").splitlines()
    if number is None or number > len(lines):
        return ""
    return f", at {lines[number - 1]!r}"


def _with_nones(value: Any) -> Any:
    """Turn each text "None" into None. TOML has no null, so alibi-detect writes that in its place."""
    if isinstance(value, dict):
        return {key: _with_nones(item) for key, item in value.items()}
    return None if value == "None" else value


def is_saved(folder: Path) -> bool:
    """Return whether a folder holds the config of a fitted detector of ours."""
    try:
        return not is_handwritten(read_config(folder / CONFIG))
    except (OSError, ValueError):
        return False


def is_unused(folder: Path) -> bool:
    """Return whether a folder holds nothing, or only what a first save leaves while it is under way."""
    ours = {folder / STATE, *state_files(folder)}
    return all(
        path in ours or path.relative_to(folder).parts[0].startswith((STAGING, LOCK))
        for path in folder.rglob("*")
    )


def state_files(folder: Path) -> list[Path]:
    """Return the paths of the streams' state files in a save's folder."""
    return list(folder.glob(f"{STATE}/{STATE_FILES}"))


def named_files(config: dict[str, Any], folder: Path) -> set[Path]:
    """Return the files in `folder` that a config names, as relative paths."""
    candidates = set()
    for _, text in strings(config):
        if is_inside(text):  # A model's `src` names the folder that holds its file.
            candidates.update([Path(text), Path(text, "model.pt"), Path(text, "model.h5")])
    return {
        name for name in candidates if name.suffix in _SAVED_SUFFIXES and (folder / name).is_file()
    }


def is_inside(text: str) -> bool:
    """Return whether a text is a relative path that does not leave its folder."""
    if not text:
        return False
    path = Path(text)
    return not path.anchor and ".." not in path.parts


def strings(config: dict[str, Any], field: Field = ()) -> Iterator[tuple[Field, str]]:
    """Yield each text in a config and its tables, with its field. `field` leads to `config` itself."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from strings(value, (*field, key))
        elif isinstance(value, str):
            yield (*field, key), value
