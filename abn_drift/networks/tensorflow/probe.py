"""Looks inside a user's Keras model, and leaves it as it was."""

from __future__ import annotations

import copy
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ...cautions import caution
from ...overrides import ONE_AT_A_TIME
from ..taps import EARLY_CHANNELS, Taps, first_tensor, outputs_of
from .graphs import compiled
from .inference import moments
from .model import pick_device


def _named_layers(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for layer in getattr(model, "layers", []):
        yield prefix + layer.name, layer
        yield from _named_layers(layer, f"{prefix}{layer.name}/")


def frozen_copy(model: Any) -> Any:
    """A copy that later training does not reach. alibi-detect's wrappers are copied part by part."""
    cls: Any = type(model)
    if cls.__module__.startswith("alibi_detect"):
        wrapper = cls.__new__(cls)
        tf.keras.Model.__init__(wrapper)
        for name in {"encoder", "model", "input_layer", "mlp", "flatten"} & vars(model).keys():
            part = getattr(model, name)
            setattr(wrapper, name, frozen_copy(part) if getattr(part, "weights", ()) else part)
        return wrapper
    try:
        return copy.deepcopy(model)
    except Exception:  # Keras copies by saving, which fails in many ways.
        caution("Keras cannot copy the model in preprocess_fn, so do not train it any further.")
        return model


class Probe:
    """Records layers' outputs by wrapping their `call` for the length of one trace.

    That reaches into subclassed and nested models, which have no graph to cut. Many cannot be copied
    either, so the trace takes a copy of the weights, and later training does not reach it.
    """

    channel_axis = 3

    def __init__(self, model: Any, device: Any = None) -> None:
        self.model, self.device = model, pick_device(device)
        self._weights: list[np.ndarray] = []

    def _record(self, x: Any) -> tuple[list[Any], list[tuple[str, Any]]]:
        seen: list[tuple[str, Any]] = []
        thread = threading.get_ident()

        def recording(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
            @tf.autograph.experimental.do_not_convert
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                output = call(*args, **kwargs)
                if threading.get_ident() == thread and tf.is_tensor(first_tensor(output)):
                    seen.append((name, first_tensor(output)))
                return output

            return wrapper

        layers = {id(layer): (name, layer) for name, layer in _named_layers(self.model)}.values()
        with ONE_AT_A_TIME:
            before = [vars(layer).get("call") for _, layer in layers]
            try:
                for name, layer in layers:
                    vars(layer)["call"] = recording(name, layer.call)
                return outputs_of(self.model(x, training=False)), seen
            finally:
                for (_, layer), call in zip(layers, before):
                    vars(layer).pop("call")
                    if call is not None:
                        vars(layer)["call"] = call

    def trace(self, x: np.ndarray) -> tuple[list[np.ndarray], list[tuple[str, tuple[int, ...]]]]:
        """The model's outputs, and each layer's name and output shape in the order of the calls."""
        with tf.device(self.device):
            outputs, seen = self._record(tf.constant(x.astype(np.float32)))
        return [np.asarray(o) for o in outputs], [(name, tuple(t.shape)) for name, t in seen]

    def runner(self, taps: Taps, shape: tuple[int, ...]) -> Callable[..., Any]:
        """A function from inputs to the model's outputs, its feature map and its early moments."""

        @tf.autograph.experimental.do_not_convert
        def run(x: Any) -> Any:
            outputs, seen = self._record(x)
            *early, features = (
                tf.cast(tap.grid(dict(seen)[tap.name], tf.transpose, tf.reshape), tf.float32)
                for tap in (*taps.early, taps.features)
            )
            early = [moments(tf.abs(layer[..., :EARLY_CHANNELS])) for layer in early]
            return [tf.cast(output, tf.float32) for output in outputs], features, early

        graph = compiled(run, shape, self.device)
        self._weights = self.model.get_weights()
        return graph

    def portable(self) -> Any:
        """The model as it was fitted, for another process: a copy, if it has been trained since."""
        if all(map(np.array_equal, self._weights, self.model.get_weights())):
            return self.model
        try:
            model = copy.deepcopy(self.model)
        except Exception as error:
            raise ValueError(
                "Expected a Keras model that can be copied, since it has been trained after the fit, "
                f"but that raised {type(error).__name__}. Give its class a get_config, or fit again."
            ) from error
        model.set_weights(self._weights)
        return model

    def savable(self) -> Any:
        """alibi-detect writes .h5, which many models enter and do not leave. Try it first."""
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder) / "model.h5")
            try:
                model = self.portable()
                model.save(path)
                tf.keras.models.load_model(path)
            except Exception as error:
                raise ValueError(
                    "Expected a Keras model that survives a save as .h5, which is how alibi-detect "
                    f"stores models, but this one raised {type(error).__name__}. Nothing was "
                    "written. Rebuild it as an uncompiled functional or Sequential model with the "
                    "same weights, and register custom layers with register_keras_serializable."
                ) from error
        return model
