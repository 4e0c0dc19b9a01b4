"""Opens a save as one consistent copy, even while another save replaces it.

A *plain* save holds only data, and is also loaded and written here, without alibi-detect.
"""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import toml

from ..atomic import replace_file
from ..reference.detector import Detector
from .allowed import require_data_only
from .config import (
    ARRAYS,
    CODE_FIELDS,
    MODEL_FILE_FIELD,
    PACKED_FIELDS,
    Config,
    dump,
    is_handwritten,
    load,
    validated,
)
from .folder import CONFIG, is_inside, named_files, read_config, state_files


@contextmanager
def opened(filepath: str | os.PathLike[str]) -> Iterator[tuple[Config, Path]]:
    """Give the config of a save, and a private copy of its folder that lasts until the block ends.

    `filepath` is the folder or its config.toml. A `ValueError` within the block is raised again with
    the name of the folder.
    """
    path = Path(filepath)
    folder = path.parent if path.name == CONFIG else path
    if not (folder / CONFIG).is_file():
        error_class = ValueError if folder.exists() else FileNotFoundError
        raise error_class(f"Expected a folder that holds a saved abn-drift detector, got {folder}.")
    try:
        while True:  # An attempt fails only if a whole new save was written during it.
            with tempfile.TemporaryDirectory(prefix="abn-drift-") as copy:
                config = _copy_save(folder, Path(copy))
                if config is None:
                    continue
                if not is_handwritten(config):
                    config = validated(config)
                yield config, Path(copy)
                return
    except (ValueError, EOFError) as error:
        # The error names the private copy, of which the user knows nothing.
        cause = str(error).replace(copy, str(folder))
        raise ValueError(f"Could not load {folder}: {cause}") from error


def require_loadable(config: Config, folder: Path, allow_pickle: bool) -> None:
    """Raise a `ValueError` if an opened save lacks a file, or holds code that is not allowed to run."""
    if not allow_pickle:
        require_data_only(config, folder)
    if is_handwritten(config):
        return
    for key in PACKED_FIELDS:
        if not (folder / str(config[key])).is_file():
            raise ValueError(f"Expected {key} in {CONFIG} to name a file, got {config[key]!r}.")


def is_plain(config: Config) -> bool:
    """Return whether a detector loads without alibi-detect, whose import takes seconds.

    alibi-detect is needed to fit a hand-written config, and to read the user's code.
    """
    if is_handwritten(config):
        return False
    return all(config[key] is None for key in CODE_FIELDS)


def load_plain(config: Config, folder: Path, allow_pickle: bool) -> Detector:
    """Return the detector of an opened save for which `is_plain` holds."""
    require_loadable(config, folder, allow_pickle)
    files = {key: np.load(folder / config[key]) for key in PACKED_FIELDS}
    if config[MODEL_FILE_FIELD]:
        files[MODEL_FILE_FIELD] = folder / config[MODEL_FILE_FIELD]
    detector, _ = load({**config, **files}, backend=None)
    return detector


def save_plain(detector: Detector, folder: Path) -> bool:
    """Write a detector to a new folder as alibi-detect would, and return True.

    If it holds a user's code or model, write nothing and return False.
    """
    config = dump(detector, None)
    if not is_plain(config) or config[MODEL_FILE_FIELD] is not None:
        return False
    for key in PACKED_FIELDS:
        file = io.BytesIO()
        np.save(file, config[key])
        config[key] = f"{key}.npy"
        replace_file(folder / config[key], file.getvalue())
    meta = {"version": version("alibi-detect"), "version_warning": False}
    fields = {"name": "ABNDrift", **config, "meta": meta}
    text = toml.dumps({key: "None" if value is None else value for key, value in fields.items()})
    replace_file(folder / CONFIG, text.encode())  # It comes last, and makes the folder a save.
    return True


def _copy_save(folder: Path, copy: Path) -> Config | None:
    """Copy a save's files, and return its config, or None if another save replaced it meanwhile.

    A save never touches a file that the config names, so the copy is whole if the config is unchanged.
    That needs no lock, and so no right to write.
    """
    with open(folder / CONFIG, "rb") as file:
        before = _version(os.fstat(file.fileno()))
        (copy / CONFIG).write_bytes(file.read())
    config = read_config(copy / CONFIG)
    if is_handwritten(config):
        _make_paths_absolute(config, folder, (*ARRAYS, "model"))
    states = (path.relative_to(folder) for path in state_files(folder))
    for name in (*named_files(config, folder), *states):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(folder / name, copy / name)
    is_unchanged = _version((folder / CONFIG).stat()) == before
    return config if is_unchanged else None


def _make_paths_absolute(config: Config, folder: Path, uncopied: tuple[str, ...] = ()) -> None:
    """Give absolute paths, in place, to the files of a hand-written config that are not copied.

    These are the files outside the folder, and those that the keys in `uncopied` name.
    """
    for key, value in config.items():
        if isinstance(value, dict):
            _make_paths_absolute(value, folder)
        elif isinstance(value, str) and value:
            is_read_in_place = key in uncopied or not is_inside(value)
            if is_read_in_place and os.path.exists(folder / value):
                config[key] = os.path.abspath(folder / value)


def _version(status: os.stat_result) -> tuple[int, ...]:
    """Return what changes whenever a file is replaced or written."""
    return status.st_ino, status.st_mtime_ns, status.st_size
