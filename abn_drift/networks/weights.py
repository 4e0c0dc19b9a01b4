"""Moves a built-in ABN between frameworks and files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from ..atomic import replace_file
from ..state import pack, unpack
from . import backends
from .architecture import Architecture, ResNet14, Weights


def built_in(model: Any) -> tuple[Architecture, Weights] | None:
    """Return a built-in ABN's architecture and a copy of its weights, or None for any other model."""
    name = backends.framework_of(model)
    if name not in backends.FRAMEWORKS:
        return None
    backend = backends.load(name)
    architecture = backend.architecture_of(model)
    if architecture is None:
        return None
    return architecture, backend.get_weights(model)


def parts_of(model: Any) -> tuple[Architecture, Weights]:
    """Return a built-in ABN's architecture and a copy of its weights, and refuse any other model."""
    parts = built_in(model)
    if parts is None:
        raise TypeError(f"Expected an ABN from build_abn or train_abn, got {type(model).__name__}.")
    return parts


def convert_abn(model: Any, backend: str) -> Any:
    """Return the same ABN as a model of another backend.

    Parameters
    ----------
    model : a model from `build_abn`, `train_abn` or `load_abn`
    backend : "tensorflow" or "pytorch"
    """
    return backends.build(*parts_of(model), backend)


def save_abn(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an ABN as one safetensors file, which either backend can read.

    Parameters
    ----------
    model : a model from `build_abn`, `train_abn` or `load_abn`
    path : path
        A file that is already there is replaced only once the new one is whole.
    """
    architecture, weights = parts_of(model)
    state = {"architecture": architecture.sizes(), "weights": weights}
    replace_file(Path(path), pack(state).tobytes())


def load_abn(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """Read the ABN that `save_abn` wrote.

    Parameters
    ----------
    path : path
    backend : "tensorflow" or "pytorch", optional
        It need not be the one that the model was saved from.

    Returns
    -------
    torch.nn.Module or keras.Model
    """
    state = unpack(np.fromfile(path, np.uint8))
    architecture = ResNet14(**state["architecture"])
    return backends.build(architecture, state["weights"], backend)
