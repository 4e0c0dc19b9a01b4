"""Looks inside a user's Keras model, and leaves it as it was."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from ...overrides import ONE_AT_A_TIME
from ..archive import Archive
from ..heads import Named, by_name
from ..outputs import Layer
from ..taps import EARLY_CHANNELS, Tap, first_tensor
from .archives import archived, named_layers, opened
from .graphs import compiled
from .inference import moments
from .model import pick_device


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
    for way in (copy.deepcopy, lambda whole: opened(archived(whole))):
        with suppress(Exception):  # Keras copies by saving, which fails in many ways.
            return way(model)
    return _guarded(model)


def _guarded(model: Any) -> Callable[[Any], Any]:
    """A model that cannot be copied is refused once it has been trained further."""
    fitted: list[np.ndarray] = []

    def call(x: Any) -> Any:
        output, weights = model(x), model.get_weights()  # The first call may build it.
        fitted[:] = fitted or weights
        if not all(map(np.array_equal, fitted, weights)):
            raise ValueError(
                "Expected the model in preprocess_fn as it was at the fit, but its weights have changed, "
                "and Keras could not copy it. Fit again, with a model that nothing else trains."
            )
        return output

    return call


class Probe:
    """Records layers' outputs by wrapping their `call` for the length of one trace.

    That reaches into subclassed and nested models, which have no graph to cut. Many cannot be copied
    either, so the trace takes a copy of the weights, and later training does not reach it.
    """

    channel_axis, list_forms, batch, is_compiled = 3, (False,), None, False

    def __init__(self, model: Any, device: Any = None) -> None:
        self.model = opened(model) if isinstance(model, Archive) else model
        self.device = pick_device(device)
        self._weights: list[np.ndarray] = []

    def _record(self, x: Any) -> tuple[Named, list[tuple[str, Any]]]:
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

        layers = {id(layer): (name, layer) for name, layer in named_layers(self.model)}.values()
        with ONE_AT_A_TIME:
            before = [vars(layer).get("call") for _, layer in layers]
            try:
                for name, layer in layers:
                    vars(layer)["call"] = recording(name, layer.call)
                result, names = (
                    self.model(x, training=False),
                    getattr(self.model, "output_names", None),
                )
                if isinstance(result, (list, tuple)) and len(set(names or ())) == len(result):
                    result = dict(zip(names or (), result))
                return by_name(result, _widened), seen
            finally:
                for (_, layer), call in zip(layers, before):
                    vars(layer).pop("call")
                    if call is not None:
                        vars(layer)["call"] = call

    def trace(self, x: np.ndarray, as_list: bool) -> tuple[Named, list[Layer]]:
        """The model's outputs, and its layers' in the order of the calls."""
        with tf.device(self.device):
            outputs, seen = self._record(tf.constant(x.astype(np.float32)))
        return by_name(outputs, np.asarray), [
            Layer.of(name, _widened(t), np.mean)
            for name, t in seen
            if len(t.shape) > 2 and t.dtype.is_floating and all(t.shape)
        ]

    def runner(self, taps: list[Tap], shape: tuple[int, ...], as_list: bool) -> Callable[..., Any]:
        """A function from inputs to the model's outputs, and its early moments and feature map."""

        @tf.autograph.experimental.do_not_convert
        def run(x: Any) -> Any:
            outputs, seen = self._record(x)
            grids = [_widened(t.grid(dict(seen)[t.name], tf.transpose, tf.reshape)) for t in taps]
            early = [moments(tf.abs(layer[..., :EARLY_CHANNELS])) for layer in grids[:-1]]
            return outputs, [*early, *grids[-1:]]

        graph = compiled(run, shape, self.device)
        self._weights = self.model.get_weights()
        return graph

    def portable(self) -> Archive:
        """The model as it was fitted, for another process. Some save and do not load, so that is tried."""
        try:
            archive = archived(self.model)
            model = opened(archive)
            if all(map(np.array_equal, self._weights, self.model.get_weights())):
                return archive
            model.set_weights(self._weights)
            return archived(model)
        except Exception as error:
            raise ValueError(
                "Expected a Keras model that survives a save as .keras, but this one raised "
                f"{type(error).__name__}. Nothing was written. Give its classes a get_config, or "
                "rebuild it as a functional or Sequential model with the same weights."
            ) from error


def _widened(x: Any) -> Any:
    return tf.cast(x, tf.float32) if x.dtype.is_floating else x
