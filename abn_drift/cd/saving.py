"""Saving that is whole or nothing, and loading that runs no stored code unasked."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dill
from alibi_detect import saving as host

from ..atomic import replace_file
from ..overrides import overridden
from ..store.streams import STATE_FILES
from .abn import ABNDrift
from .abn_online import ABNDriftOnline

DETECTORS: dict[str, Any] = {cls.__name__: cls for cls in (ABNDrift, ABNDriftOnline)}
CONFIG = "config.toml"
_STAGING = ".abn-drift-saving-"


def is_saved(folder: Path) -> bool:
    """Whether the folder's config is that of one of our detectors."""
    try:
        return host.read_config(folder / CONFIG).get("name") in DETECTORS
    except (OSError, ValueError):
        return False


def save_detector(detector: ABNDrift | ABNDriftOnline, filepath: str | os.PathLike[str]) -> None:
    """Write the folder that alibi-detect's `save_detector` writes.

    An earlier save there is replaced whole or not at all, even if the process is killed. Other files
    are never deleted or overwritten.
    """
    if type(detector).__name__ not in DETECTORS:
        raise TypeError(
            f"Expected an ABNDrift or ABNDriftOnline, got {type(detector).__name__}. "
            "For other detectors, call alibi_detect.saving.save_detector."
        )
    folder = Path(filepath)
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
    try:
        files, earlier = _stage(detector, staging, folder)
        # The config is the one point of commitment. It first points into the staging folder, so that
        # the usual names can be filled while nothing refers to them.
        (staging / "interim").mkdir()
        host.write_config(
            _pointed(host.read_config(staging / CONFIG), staging), staging / "interim"
        )
        for state in staging.glob(f"state/{STATE_FILES}"):
            replace_file(folder / "state" / state.name, state.read_bytes(), staging)
        replace_file(folder / CONFIG, (staging / "interim" / CONFIG).read_bytes(), staging)
    except BaseException:
        shutil.rmtree(staging if existed else folder)
        raise
    for name in sorted(files, key=lambda name: name == Path(CONFIG)):
        replace_file(folder / name, (staging / name).read_bytes(), staging)
    for name in earlier - files:
        (folder / name).unlink(missing_ok=True)
    for leftover in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(leftover)


def _stage(detector: Any, staging: Path, folder: Path) -> tuple[set[Path], set[Path]]:
    """Save into `staging`. Return the new save's files and the earlier save's, as relative paths."""
    try:
        # With `recurse`, a function or class from a script is saved with the names that it uses.
        with overridden(dill.settings, {"recurse": True}):
            host.save_detector(detector, staging)
    except RuntimeError as error:  # The host's own message hides the cause.
        staging.mkdir(exist_ok=True)
        raise error.__cause__ or error from None
    if isinstance(detector, ABNDriftOnline):
        detector.save_state(staging / "state")
    encoder = detector._core.encoder
    if any(encoder.spec.preprocess) or encoder.network.own_model is not None:
        load_detector(staging, allow_pickle=True)  # What cannot be loaded must replace nothing.
    files, earlier = _files(staging), _files(folder) if is_saved(folder) else set()
    for name in files - earlier:
        if (folder / name).exists():
            raise FileExistsError(
                f"Expected {folder / name} to be absent or part of a saved detector, and it is "
                "neither. Nothing was written. Save to another folder."
            )
    for name in files:
        with open(staging / name, "rb+") as file:
            os.fsync(file.fileno())
    return files, earlier


def _files(folder: Path) -> set[Path]:
    """The files that make up the save in `folder`, under their usual names."""
    found = {
        Path(CONFIG),
        *(path.relative_to(folder) for path in folder.glob(f"state/{STATE_FILES}")),
    }
    for _, text in _strings(host.read_config(folder / CONFIG)):
        path = Path(text)
        if text and not path.is_absolute() and ".." not in path.parts:
            for name in (path, path / "model.pt", path / "model.h5"):
                if name.suffix in (".npy", ".dill", ".pt", ".h5") and (folder / name).is_file():
                    found.add(Path(*name.parts[text.startswith(_STAGING) :]))
    return found


def _pointed(config: dict[str, Any], staging: Path) -> dict[str, Any]:
    def point(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: point(item) for key, item in value.items()}
        staged = (
            isinstance(value, str)
            and value
            and os.path.exists(staging / value)
            and not os.path.isabs(value)
        )
        return f"{staging.name}/{value}" if staged else value

    return point(config)


def _strings(
    config: dict[str, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _strings(value, (*path, key))
        elif isinstance(value, str):
            yield (*path, key), value


def load_detector(
    filepath: str | os.PathLike[str], *, allow_pickle: bool = False
) -> ABNDrift | ABNDriftOnline:
    """Read a folder that either `save_detector` wrote.

    Parameters
    ----------
    filepath : path
    allow_pickle : bool, default False
        Needed for a detector that holds your own PyTorch module or an unregistered function. Loading
        those runs code from the folder, so allow it only for folders that you trust.
    """
    folder = Path(filepath).parent if Path(filepath).name == CONFIG else Path(filepath)
    if not is_saved(folder):
        error = ValueError if folder.exists() else FileNotFoundError
        raise error(f"Expected a folder that holds a saved abn-drift detector, got {folder}.")
    config = host.validate_config(host.read_config(folder / CONFIG))
    for field, text in () if allow_pickle else _strings(config):
        if _runs_code(field, text, folder):
            raise ValueError(
                f"Expected a detector with no pickled code, but {folder} has some in "
                f"'{'.'.join(field)}'. If you trust the folder, pass allow_pickle=True."
            )
    try:
        resolved = host.resolve_config(config, folder)
    except (ValueError, EOFError) as error:
        raise ValueError(f"Expected a whole saved detector in {folder}, but: {error}") from error
    detector = DETECTORS[config["name"]].from_config(resolved)
    if isinstance(detector, ABNDriftOnline) and any(folder.glob(f"state/{STATE_FILES}")):
        detector.load_state(folder / "state")
    return detector


def _runs_code(field: tuple[str, ...], text: str, folder: Path) -> bool:
    if ".dill" in text or {"tokenizer", "embedding", "custom_objects"} & set(field):
        return True
    if field[-1] == "flavour":
        return text != "tensorflow"
    # A Keras file is data, unless a Lambda layer has put bytecode in it.
    keras_file = folder / text / "model.h5"
    return field[-1] == "src" and keras_file.is_file() and _holds_bytecode(keras_file)


def _holds_bytecode(path: Path) -> bool:
    import h5py

    with h5py.File(path) as file:
        return '"Lambda"' in json.dumps(json.loads(file.attrs["model_config"]))
