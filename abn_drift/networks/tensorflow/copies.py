"""Copies a user's Keras model, so that later training does not reach the detector."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from .archives import from_archive, to_archive

# The attributes in which alibi-detect's `UAE`, `HiddenOutput` and their encoders keep their parts.
_WRAPPER_PARTS = {"encoder", "model", "input_layer", "mlp", "flatten"}


def frozen_copy(model: Any) -> Any:
    """Return a copy of a model or, if Keras cannot make one, a function that guards the original."""
    if type(model).__module__.startswith("alibi_detect"):
        return _copy_of_wrapper(model)
    # Keras copies by saving, which fails in many ways.
    with suppress(Exception):
        return copy.deepcopy(model)
    with suppress(Exception):
        return from_archive(to_archive(model))
    return _guarded(model)


def _copy_of_wrapper(model: Any) -> Any:
    """Copy one of alibi-detect's wrappers part by part. Parts that have no weights are shared."""
    cls: Any = type(model)
    wrapper = cls.__new__(cls)
    tf.keras.Model.__init__(wrapper)
    for name in _WRAPPER_PARTS & vars(model).keys():
        part = getattr(model, name)
        setattr(wrapper, name, frozen_copy(part) if getattr(part, "weights", ()) else part)
    return wrapper


def _guarded(model: Any) -> Callable[[Any], Any]:
    """Return a function that calls the model, and raises once its weights have changed."""
    fitted_weights: list[np.ndarray] = []

    def call(x: Any) -> Any:
        output = model(x)  # The first call may build the model, so its weights are read after it.
        weights = model.get_weights()
        if not fitted_weights:
            fitted_weights.extend(weights)
        if not all(map(np.array_equal, fitted_weights, weights)):
            raise ValueError(
                "Expected the model in preprocess_fn as it was at the fit, but its weights have changed, "
                "and Keras could not copy it. Fit again, with a model that nothing else trains."
            )
        return output

    return call
