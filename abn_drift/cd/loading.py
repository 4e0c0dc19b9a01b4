"""Loading through alibi-detect, in such a way that no stored code runs unless the user allows it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import dill
from alibi_detect import saving as host

from ..online.stream import Stream
from ..reference.detector import Detector
from ..store.folder import STATE
from ..store.loading import opened, require_loadable
from .abn import BACKENDS, ABNDrift
from .abn_online import ABNDriftOnline

DETECTORS: dict[str, Any] = {
    cls.__name__: cls for cls in (ABNDrift, ABNDriftOnline, *BACKENDS.values())
}


def load_detector(
    filepath: str | os.PathLike[str], *, allow_pickle: bool = False
) -> ABNDrift | ABNDriftOnline:
    """Read a folder that either `save_detector` wrote, or fit the detector of a hand-written `config.toml`.

    If the folder is being saved to, it loads either the old detector or the new one, whole.

    Parameters
    ----------
    filepath : path
    allow_pickle : bool, default False
        Needed for a detector that holds your own PyTorch module or an unregistered function. Loading
        those runs code from the folder, so allow it only for folders that you trust.

    Returns
    -------
    ABNDrift or ABNDriftOnline
    """
    with opened(filepath) as (config, folder):
        return load_with_host(config, folder, allow_pickle)


def load_core(
    filepath: str | os.PathLike[str], *, allow_pickle: bool = False
) -> tuple[Detector, Stream | None]:
    """Load as `load_detector` does, for a front end that works on the core objects themselves.

    Returns
    -------
    detector : Detector
    stream : Stream, optional
        An online detector's stream, at the position where it was saved.
    """
    detector = load_detector(filepath, allow_pickle=allow_pickle)
    return detector._core, detector._stream


def load_with_host(
    config: dict[str, Any], folder: Path, allow_pickle: bool
) -> ABNDrift | ABNDriftOnline:
    """Build the detector of the config and the private folder that `store.loading.opened` gives."""
    config = host.validate_config(config)  # First, since it converts values.
    require_loadable(config, folder, allow_pickle)
    for holder in (config, config["preprocess_fn"]):
        if isinstance(holder, dict):
            _load_torch_model(holder, folder)
    detector = DETECTORS[config["name"]].from_config(host.resolve_config(config, folder))
    if isinstance(detector, ABNDriftOnline) and (folder / STATE / detector._state_file).is_file():
        detector.load_state(folder / STATE)
    return detector


def _load_torch_model(holder: dict[str, Any], folder: Path) -> None:
    """Replace the table `holder["model"]`, if it names a whole PyTorch model, by that model on the CPU.

    alibi-detect would look for the GPU that a format-1 model was saved on.
    """
    model = holder.get("model")
    if not isinstance(model, dict):
        return
    if model["flavour"] == "pytorch" and model["layer"] is None:
        import torch

        path = folder / model["src"] / "model.pt"
        holder["model"] = torch.load(path, "cpu", pickle_module=dill, weights_only=False)
