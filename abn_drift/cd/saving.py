"""Saving that is whole or nothing, whatever else runs and whenever the process dies."""

from __future__ import annotations

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dill
from alibi_detect import saving as host
from filelock import FileLock

from ..atomic import make_folder, replace_file, sync
from ..overrides import overridden
from ..store.config import archive_bytes
from ..store.folder import (
    CONFIG,
    LOCK,
    STAGING,
    STATE,
    is_inside,
    is_saved,
    named_files,
    read_config,
    state_files,
)
from .abn import ABNDrift
from .abn_online import ABNDriftOnline
from .loading import DETECTORS, load_detector

# A staging folder holds the new save and, under these names, the list of the files that it replaces and
# a config that points into the staging folder.
_REPLACED = "replaced.json"
_INTERIM = "interim"

# The host logs a warning for each subfolder that it makes. Those in a staging folder are no news to a user.
for _module in "saving", "_pytorch.saving", "_tensorflow.saving":
    logging.getLogger(f"alibi_detect.saving.{_module}").addFilter(
        lambda record: STAGING not in record.getMessage()
    )


def save_detector(detector: ABNDrift | ABNDriftOnline, filepath: str | os.PathLike[str]) -> None:
    """Write the folder that alibi-detect's `save_detector` writes.

    An earlier save there is replaced whole or not at all, even if the process is killed. Saves to one
    folder take turns, and the last wins. Other files are never deleted or overwritten.

    Parameters
    ----------
    detector : ABNDrift or ABNDriftOnline
        An online detector is saved with the state of its stream.
    filepath : path
        The folder, which is made if it does not exist.
    """
    if type(detector).__name__ not in DETECTORS:
        raise TypeError(
            f"Expected an ABNDrift or ABNDriftOnline, got {type(detector).__name__}. "
            "For other detectors, call alibi_detect.saving.save_detector."
        )
    folder = Path(filepath)
    with _locked(folder):
        staging = Path(tempfile.mkdtemp(prefix=STAGING, dir=folder))
        try:
            files = _stage(detector, staging)
            earlier = _earlier_files(folder)
            _prepare(staging, folder, files, earlier)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        _commit(staging, folder, files, earlier)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold its lock. After an error, a new folder that is still empty is removed."""
    existed = folder.exists()
    make_folder(folder)
    try:
        with FileLock(folder / LOCK):
            try:
                yield
            finally:
                # Those who wait on this file see that it has gone, and lock a new one. On Windows it
                # cannot go while it is held, and the library removes it.
                with suppress(OSError):
                    (folder / LOCK).unlink()
    except BaseException:
        if not existed:
            with suppress(OSError):
                folder.rmdir()
        raise


def _stage(detector: ABNDrift | ABNDriftOnline, staging: Path) -> set[Path]:
    """Save into `staging`, and return the files as relative paths."""
    try:
        # With `recurse`, a function or class from a script is saved with the names that it uses.
        with overridden(dill.settings, {"recurse": True}):
            host.save_detector(detector, staging)
    except RuntimeError as error:  # The host's own message hides the cause.
        raise error.__cause__ or error from None
    if isinstance(detector, ABNDriftOnline):
        detector.save_state(staging / STATE)
    config = read_config(staging / CONFIG)
    if config["initial_diffs"]:  # The host could write the model's file only as an array.
        name = "model.onnx" if config["framework"] == "onnx" else "model.keras"
        (staging / name).write_bytes(archive_bytes(staging / config["initial_diffs"]))
        config["initial_diffs"] = name
        host.write_config(config, staging)
    has_functions = config["preprocess_fn"] or config["reg_loss_fn"]
    if has_functions or detector._core.encoder.spec.own_model:
        load_detector(staging, allow_pickle=True)  # What cannot be loaded must replace nothing.
    states = (path.relative_to(staging) for path in state_files(staging))
    return {Path(CONFIG), *named_files(config, staging), *states}


def _earlier_files(folder: Path) -> set[Path]:
    """Return the usual names of the files of the save in `folder`, and of saves that were cut short."""
    found = {path.relative_to(folder) for path in state_files(folder)}
    if is_saved(folder):
        found.add(Path(CONFIG))
        found.update(map(_usual_name, named_files(read_config(folder / CONFIG), folder)))
        for listing in folder.glob(f"{STAGING}*/{_REPLACED}"):
            found.update(Path(name) for name in json.loads(listing.read_text()) if is_inside(name))
    return found


def _usual_name(name: Path) -> Path:
    """Return a file's name without the staging folder that an interim config puts before it."""
    first, *rest = name.parts
    return Path(*rest) if first.startswith(STAGING) else name


def _prepare(staging: Path, folder: Path, files: set[Path], earlier: set[Path]) -> None:
    """Check that no other file is in the way, and sync all that the new config will point to."""
    for name in files - earlier:
        if (folder / name).exists():
            raise FileExistsError(
                f"Expected {folder / name} to be absent or part of a saved detector, and it is "
                "neither. Nothing was written. Save to another folder."
            )
    replace_file(staging / _REPLACED, json.dumps([name.as_posix() for name in earlier]).encode())
    (staging / _INTERIM).mkdir()
    interim_config = _pointing_into(staging, read_config(staging / CONFIG))
    host.write_config(interim_config, staging / _INTERIM)
    for path in (*staging.rglob("*"), staging, folder):
        sync(path)
    for state in state_files(staging):
        replace_file(folder / STATE / state.name, state.read_bytes(), staging)


def _commit(staging: Path, folder: Path, files: set[Path], earlier: set[Path]) -> None:
    """Put the staged save in the place of the earlier one, so that the folder is whole at every step.

    Replacing the config is what commits. It first points into the staging folder, so that the usual
    names can be filled while nothing refers to them.
    """
    replace_file(folder / CONFIG, (staging / _INTERIM / CONFIG).read_bytes(), staging)
    for name in (*(files - {Path(CONFIG)}), Path(CONFIG)):
        replace_file(folder / name, (staging / name).read_bytes(), staging)
    for name in earlier - files:
        (folder / name).unlink(missing_ok=True)
    for leftover in folder.glob(f"{STAGING}*"):
        shutil.rmtree(leftover)


def _pointing_into(staging: Path, value: Any) -> Any:
    """Return a config, or one of its values, with the staging folder's name before each staged file's."""
    if isinstance(value, dict):
        return {key: _pointing_into(staging, item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    is_staged = is_inside(value) and os.path.exists(staging / value)
    return f"{staging.name}/{value}" if is_staged else value
