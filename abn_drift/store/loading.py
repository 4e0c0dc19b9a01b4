"""Reading one whole save, even while another is written."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..reference.detector import Detector
from .allowed import require_data_only
from .config import ARRAYS, SIGNED, checked, is_handwritten, load
from .folder import CONFIG, is_inside, named_files, read_config, state_files


@contextmanager
def opened(filepath: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], Path]]:
    """The config, and a private copy of the folder. Whatever goes wrong inside is put down to the folder."""
    folder = Path(filepath).parent if Path(filepath).name == CONFIG else Path(filepath)
    if not (folder / CONFIG).is_file():
        error = ValueError if folder.exists() else FileNotFoundError
        raise error(f"Expected a folder that holds a saved abn-drift detector, got {folder}.")
    try:
        while True:
            with tempfile.TemporaryDirectory(prefix="abn-drift-") as copy:
                if config := _copied_whole(folder, Path(copy)):
                    yield (config if is_handwritten(config) else checked(config)), Path(copy)
                    return
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"Could not load {folder}: {str(error).replace(copy, str(folder))}"
        ) from error


def require_loadable(config: dict[str, Any], folder: Path, allow_pickle: bool) -> None:
    if not allow_pickle:
        require_data_only(config, folder)
    for key in () if is_handwritten(config) else SIGNED:
        if not (folder / str(config[key])).is_file():
            raise ValueError(f"Expected {key} in {CONFIG} to name a file, got {config[key]!r}.")


def is_plain(config: dict[str, Any]) -> bool:
    """Whether it needs no alibi-detect, whose import takes seconds, to fit it or to read the user's code."""
    own_code = "model", "preprocess_fn", "reg_loss_fn", "dataset"
    return not (is_handwritten(config) or any(config[key] for key in own_code))


def load_plain(config: dict[str, Any], folder: Path, allow_pickle: bool) -> Detector:
    require_loadable(config, folder, allow_pickle)
    files = {key: np.load(folder / config[key]) for key in SIGNED}
    archive = config["initial_diffs"] and folder / config["initial_diffs"]
    return load({**config, **files, "initial_diffs": archive}, None)[0]


def _copied_whole(folder: Path, copy: Path) -> dict[str, Any] | None:
    """A save never touches a file that the config names, so an unchanged config vouches for the copy.

    That needs no lock, and so no right to write.
    """
    with open(folder / CONFIG, "rb") as file:
        before = _version(os.fstat(file.fileno()))
        (copy / CONFIG).write_bytes(file.read())
    config = read_config(copy / CONFIG)
    if is_handwritten(config):
        _anchor(config, folder, (*ARRAYS, "model"))
    states = (path.relative_to(folder) for path in state_files(folder))
    for name in (*named_files(config, folder), *states):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(folder / name, copy / name)
    return config if _version((folder / CONFIG).stat()) == before else None


def _anchor(config: dict[str, Any], folder: Path, uncopied: tuple[str, ...] = ()) -> None:
    """Name in full the files that are read where they lie: outside the folder, or under these keys."""
    for key, value in config.items():
        if isinstance(value, dict):
            _anchor(value, folder)
        is_path = value and isinstance(value, str) and os.path.exists(folder / value)
        if is_path and (key in uncopied or not is_inside(value)):
            config[key] = os.path.abspath(folder / value)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mtime_ns, status.st_size
