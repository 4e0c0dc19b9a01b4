"""Chooses and loads a backend, and lists what each must supply to the code that they share."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol, cast

import numpy as np

from .architecture import Architecture, Weights
from .archive import Archive
from .onnx_model import OnnxModel
from .outputs import Outputs

# The backends that can train, the default first. Each value names its package, and our extra for it.
FRAMEWORKS = {"tensorflow": "tensorflow", "pytorch": "torch"}
ONNX = "onnx"


class Backend(Protocol):
    """What the package of each framework supplies. That of ONNX Runtime has only `pick_device`.

    Attributes
    ----------
    build : callable(architecture, weights, device=None)
        Returns a trainable model of the framework.
    get_weights : callable(model)
        Returns a copy of the weights of a model that `build` made.
    architecture_of : callable(model)
        Returns the architecture of a built-in ABN, and None for any other model.
    frozen_copy : callable(model)
        Returns a copy of any model, which later training of the original does not change.
    pick_device : callable(device)
        Returns the framework's own form of a device, or raises ValueError if it is absent.
    Runner : class(architecture, weights, device)
        Runs an architecture on channels-last arrays, with fixed weights.
    Trainer : class(model, optimizer, device)
        Trains a model that `build` made, with `step(x, y, rate)` and then `finish()`.
    """

    build: Callable[..., Any]
    get_weights: Callable[[Any], Weights]
    architecture_of: Callable[[Any], Architecture | None]
    frozen_copy: Callable[[Any], Any]
    pick_device: Callable[[Any], Any]
    Runner: Callable[[Architecture, Weights, Any], Callable[[np.ndarray], Outputs]]
    Trainer: Callable[[Any, Any, Any], Any]


def load(name: str) -> Backend:
    """Import the backend of this name, and with it its framework."""
    return cast(Backend, import_module(f".{name}", __package__))


def installed() -> list[str]:
    """List the backends that can train here, without importing their frameworks."""
    return [name for name, package in FRAMEWORKS.items() if find_spec(package)]


def _default() -> str:
    """Name the first backend that is installed. With none, name the one that the user is told to get."""
    return next(iter(installed()), "pytorch")


def framework_of(model: Any) -> str | None:
    """Name the backend that runs a model, or return None if it is no model that we know.

    A name or path that does not end in ".onnx" stands for a hub model. No framework is imported.
    """
    if isinstance(model, (str, os.PathLike)):
        return ONNX if str(model).lower().endswith(".onnx") else "pytorch"
    if isinstance(model, Archive):
        return ONNX if model.package == ONNX else "tensorflow"
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    if "onnxruntime" in packages or isinstance(model, OnnxModel):
        return ONNX
    if packages & {"keras", "tf_keras"}:
        return "tensorflow"
    if "torch" in packages:
        return "pytorch"
    return None


def choose(backend: str | None, model: Any = None) -> str:
    """Name the backend to use, and check that it is installed.

    It is `backend` if that is given, else the model's own, else the first of `FRAMEWORKS` that is
    installed.
    """
    of_model = framework_of(model)
    if model is not None and of_model is None:
        raise TypeError(
            "Expected model= to be a PyTorch or Keras model, an ONNX file or session, or a hub name or "
            f"folder, got {type(model).__name__}."
        )
    name = str(backend or of_model or _default()).lower()
    if name not in (*FRAMEWORKS, of_model):
        raise ValueError(f"Expected backend 'tensorflow' or 'pytorch', got {backend!r}.")
    packages = ["onnx", "onnxruntime"] if name == ONNX else [FRAMEWORKS[name]]
    if not all(map(find_spec, packages)):
        raise ImportError(
            f"The {name} backend needs its framework. Install abn-drift with the extra "
            f"[{packages[0]}]."
        )
    return name


def build(architecture: Architecture, weights: Weights, backend: str | None) -> Any:
    """Build a model on the backend that a user named, or else on the default one."""
    return load(choose(backend)).build(architecture, weights)


def with_frozen_model(function: Any, only: str | None = None) -> Any:
    """Return a preprocessing function whose model later training cannot change.

    A `partial` with a `model=`, as alibi-detect's `preprocess_drift` is given, gets a copy of that
    model. A PyTorch copy is on the CPU and in evaluation mode, and `preprocess_drift` moves it to its
    own `device`. Any other function is returned as it is.

    Parameters
    ----------
    function : callable or None
    only : str, optional
        If given, only a model of this backend is copied.
    """
    if not isinstance(function, partial):
        return function
    model = function.keywords.get("model")
    name = framework_of(model)
    if not callable(model) or name not in FRAMEWORKS:
        return function
    if only is not None and name != only:
        return function
    return partial(function, model=load(name).frozen_copy(model))
