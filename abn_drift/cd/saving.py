"""Saving that is whole or nothing, whatever else runs and whenever the process dies."""

from __future__ import annotations

import json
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
from .abn_online import ABNDriftOnline
from .batch import BatchFace
from .loading import DETECTORS, load_detector

_REPLACED = "replaced.json"  # In a staging folder: the files of the save that it replaces.


def save_detector(detector: BatchFace | ABNDriftOnline, filepath: str | os.PathLike[str]) -> None:
    """Write the folder that alibi-detect's `save_detector` writes.

    An earlier save there is replaced whole or not at all, even if the process is killed. Saves to one
    folder take turns, and the last wins. Other files are never deleted or overwritten.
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
            files, earlier = _stage(detector, staging), _earlier_files(folder)
            _prepare(staging, folder, files, earlier)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        # The config is the one point of commitment. It first points into the staging folder, so that
        # the usual names can be filled while nothing refers to them.
        replace_file(folder / CONFIG, (staging / "interim" / CONFIG).read_bytes(), staging)
        for name in sorted(files, key=lambda name: name == Path(CONFIG)):
            replace_file(folder / name, (staging / name).read_bytes(), staging)
        for name in earlier - files:
            (folder / name).unlink(missing_ok=True)
        for leftover in folder.glob(f"{STAGING}*"):
            shutil.rmtree(leftover)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold its lock. A folder that was made for nothing goes again."""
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


def _stage(detector: Any, staging: Path) -> set[Path]:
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
        name = f"model.{'onnx' if config['framework'] == 'onnx' else 'keras'}"
        (staging / name).write_bytes(archive_bytes(staging / config["initial_diffs"]))
        config["initial_diffs"] = name
        host.write_config(config, staging)
    if detector._core.encoder.spec.own_model or config["preprocess_fn"] or config["reg_loss_fn"]:
        load_detector(staging, allow_pickle=True)  # What cannot be loaded must replace nothing.
    states = (path.relative_to(staging) for path in state_files(staging))
    return {Path(CONFIG), *named_files(config, staging), *states}


def _earlier_files(folder: Path) -> set[Path]:
    """Under their usual names, the files of the save in `folder`, and of those that were cut short."""
    found = {path.relative_to(folder) for path in state_files(folder)}
    if is_saved(folder):
        named = named_files(read_config(folder / CONFIG), folder)
        found |= {Path(*name.parts[name.parts[0].startswith(STAGING) :]) for name in named}
        found.add(Path(CONFIG))
        for listing in folder.glob(f"{STAGING}*/{_REPLACED}"):
            found.update(map(Path, filter(is_inside, json.loads(listing.read_text()))))
    return found


def _prepare(staging: Path, folder: Path, files: set[Path], earlier: set[Path]) -> None:
    """All that must be on the disk before the config changes."""
    for name in files - earlier:
        if (folder / name).exists():
            raise FileExistsError(
                f"Expected {folder / name} to be absent or part of a saved detector, and it is "
                "neither. Nothing was written. Save to another folder."
            )
    replace_file(staging / _REPLACED, json.dumps([name.as_posix() for name in earlier]).encode())
    (staging / "interim").mkdir()
    host.write_config(_pointed(read_config(staging / CONFIG), staging), staging / "interim")
    for path in (*staging.rglob("*"), staging, folder):
        sync(path)
    for state in state_files(staging):
        replace_file(folder / STATE / state.name, state.read_bytes(), staging)


def _pointed(value: Any, staging: Path) -> Any:
    if isinstance(value, dict):
        return {key: _pointed(item, staging) for key, item in value.items()}
    is_staged = isinstance(value, str) and is_inside(value) and os.path.exists(staging / value)
    return f"{staging.name}/{value}" if is_staged else value
