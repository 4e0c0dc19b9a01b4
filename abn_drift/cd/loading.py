"""Loading through the host, with no stored code run unasked."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import dill
from alibi_detect import saving as host

from ..store.folder import STATE
from ..store.loading import opened, require_loadable
from .abn import BACKENDS, ABNDrift
from .abn_online import ABNDriftOnline
from .batch import BatchFace

DETECTORS: dict[str, Any] = {
    cls.__name__: cls for cls in (ABNDrift, ABNDriftOnline, *BACKENDS.values())
}


def load_detector(
    filepath: str | os.PathLike[str], *, allow_pickle: bool = False
) -> BatchFace | ABNDriftOnline:
    """Read a folder that either `save_detector` wrote, or fit the detector of a hand-written `config.toml`.

    During a save, it gets the old or the new.

    Parameters
    ----------
    filepath : path
    allow_pickle : bool, default False
        Needed for a detector that holds your own PyTorch module or an unregistered function. Loading
        those runs code from the folder, so allow it only for folders that you trust.
    """
    with opened(filepath) as (config, folder):
        return load_with_host(config, folder, allow_pickle)


def load_with_host(
    config: dict[str, Any], folder: Path, allow_pickle: bool
) -> BatchFace | ABNDriftOnline:
    config = host.validate_config(config)  # First, since it converts values.
    require_loadable(config, folder, allow_pickle)
    for holder in (config, config["preprocess_fn"]):
        if isinstance(holder, dict):
            _load_torch_model(holder, folder)
    detector = DETECTORS[config["name"]].from_config(host.resolve_config(config, folder))
    if isinstance(detector, ABNDriftOnline) and detector._has_state(folder / STATE):
        detector.load_state(folder / STATE)
    return detector


def _load_torch_model(holder: dict[str, Any], folder: Path) -> None:
    """Onto the CPU. The host would look for the GPU that a format-1 model was saved on."""
    model = holder.get("model")
    if isinstance(model, dict) and model["flavour"] == "pytorch" and model["layer"] is None:
        import torch

        path = folder / model["src"] / "model.pt"
        holder["model"] = torch.load(path, "cpu", pickle_module=dill, weights_only=False)
