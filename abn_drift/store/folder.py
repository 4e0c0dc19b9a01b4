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
CONFIG, STATE = "config.toml", "state"
STAGING, LOCK = ".abn-drift-saving-", ".abn-drift-lock"

Field = tuple[str, ...]


def read_config(path: Path) -> dict[str, Any]:
    """The config of one of our detectors, not yet validated."""
    try:
        config = _with_nones(toml.load(path))
    except (ValueError, IndexError, TypeError) as error:  # The parser's ways to fail.
        lines = path.read_text(errors="replace").splitlines()[getattr(error, "lineno", 0) - 1 :]
        where = f", at {lines[0]!r}" if lines and hasattr(error, "lineno") else ""
        raise ValueError(
            f"Expected TOML in {CONFIG}, but: {error}{where}. Mend that line, or restore the file."
        ) from error
    if config.get("name") not in _NAMES:
        raise ValueError(
            f"Expected a saved abn-drift detector, whose {CONFIG} has a name among {_NAMES}, "
            f"got name = {config.get('name')!r} beside the keys {list(config)}."
        )
    return config


def _with_nones(value: Any) -> Any:
    """TOML has no null, so the host writes it as text."""
    if isinstance(value, dict):
        return {key: _with_nones(item) for key, item in value.items()}
    return None if value == "None" else value


def is_saved(folder: Path) -> bool:
    try:
        return not is_handwritten(read_config(folder / CONFIG))
    except (OSError, ValueError):
        return False


def is_unused(folder: Path) -> bool:
    """Whether it holds nothing, or only what a first save leaves while it is under way."""
    ours = {folder / STATE, *state_files(folder)}
    return all(
        path in ours or path.relative_to(folder).parts[0].startswith((STAGING, LOCK))
        for path in folder.rglob("*")
    )


def state_files(folder: Path) -> list[Path]:
    return list(folder.glob(f"{STATE}/{STATE_FILES}"))


def named_files(config: dict[str, Any], folder: Path) -> set[Path]:
    """The files in `folder` that a config names, as relative paths."""
    paths = (Path(text) for _, text in strings(config) if is_inside(text))
    return {
        name
        for path in paths
        for name in (path, path / "model.pt", path / "model.h5")
        if name.suffix in (".npy", ".dill", ".pt", ".h5", ".keras", ".onnx")
        and (folder / name).is_file()
    }


def is_inside(text: str) -> bool:
    return bool(text) and not Path(text).anchor and ".." not in Path(text).parts


def strings(config: dict[str, Any], field: Field = ()) -> Iterator[tuple[Field, str]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from strings(value, (*field, key))
        elif isinstance(value, str):
            yield (*field, key), value
