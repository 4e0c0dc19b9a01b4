"""The adapter for Keras 3 and `tf_keras` models."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from ...overrides import ONE_AT_A_TIME, overridden
from ..archive import Archive
from ..named_outputs import NamedOutputs, by_name, first_tensor
from ..taps import EARLY_CHANNELS, Shape, Tap
from ..tensorflow.archives import from_archive, named_layers, to_archive
from ..tensorflow.devices import pick_device
from ..tensorflow.graphs import compiled
from ..tensorflow.inference import moments
from ..traces import LayerOutput
from .base import ModelAdapter, TappedModel


class KerasAdapter(ModelAdapter):
    """Reads a Keras model's layers by wrapping their `call` for the length of one run.

    That reaches into subclassed and nested models, which have no graph to cut. Many of those cannot
    be copied either. So `runner` freezes the model as a graph with its own copy of the weights, which
    later training does not reach.
    """

    backend = "tensorflow"
    channel_axis = 3

    def __init__(self, model: Any, device: Any) -> None:
        self.model = from_archive(model) if isinstance(model, Archive) else model
        self._device = pick_device(device)
        self._fitted_weights: list[np.ndarray] = []

    def trace(self, x: np.ndarray, as_list: bool) -> tuple[NamedOutputs, list[LayerOutput]]:
        with tf.device(self._device):
            outputs, recorded = self._run(tf.constant(x.astype(np.float32)))
        layers = []
        for name, tensor in recorded:
            may_be_grid = len(tensor.shape) > 2 and all(tensor.shape)
            if may_be_grid and tensor.dtype.is_floating:
                layers.append(LayerOutput.of(name, _as_float32(tensor), np.mean))
        return by_name(outputs, np.asarray), layers

    def runner(self, taps: list[Tap], shape: Shape, as_list: bool) -> TappedModel:
        @tf.autograph.experimental.do_not_convert
        def run(x: Any) -> Any:
            outputs, recorded = self._run(x)
            layers = dict(recorded)
            grids = [
                _as_float32(tap.grid(layers[tap.name], tf.transpose, tf.reshape)) for tap in taps
            ]
            early = [moments(tf.abs(grid[..., :EARLY_CHANNELS])) for grid in grids[:-1]]
            return outputs, [*early, *grids[-1:]]

        graph = compiled(run, shape, self._device)
        self._fitted_weights = self.model.get_weights()
        return graph

    def portable(self) -> Archive:
        try:
            archive = to_archive(self.model)
            copy = from_archive(archive)  # Some models save and then do not load.
            if all(map(np.array_equal, self._fitted_weights, self.model.get_weights())):
                return archive
            copy.set_weights(self._fitted_weights)  # The user has trained the model since.
            return to_archive(copy)
        except Exception as error:
            raise ValueError(
                "Expected a Keras model that survives a save as .keras, but this one raised "
                f"{type(error).__name__}. Nothing was written. Give its classes a get_config, or "
                "rebuild it as a functional or Sequential model with the same weights."
            ) from error

    def _run(self, x: Any) -> tuple[NamedOutputs, list[tuple[str, Any]]]:
        """Call the model. Return its output tensors, and the name and output of each layer's call."""
        with _recording(self.model) as recorded:
            result = self.model(x, training=False)
        names = getattr(self.model, "output_names", None) or ()
        if isinstance(result, (list, tuple)) and len(set(names)) == len(result):
            result = dict(zip(names, result))
        return by_name(result, _as_float32), recorded


@contextmanager
def _recording(model: Any) -> Iterator[list[tuple[str, Any]]]:
    """Give a list that gains the name and output of each layer that this thread calls meanwhile."""
    recorded: list[tuple[str, Any]] = []
    thread = threading.get_ident()

    def wrapped(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        @tf.autograph.experimental.do_not_convert
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            output = call(*args, **kwargs)
            if threading.get_ident() == thread and tf.is_tensor(first_tensor(output)):
                recorded.append((name, first_tensor(output)))
            return output

        return wrapper

    # A shared layer is wrapped once, under its last name.
    layers = {id(layer): (name, layer) for name, layer in named_layers(model)}
    with ONE_AT_A_TIME, ExitStack() as wrappers:
        for name, layer in layers.values():
            wrappers.enter_context(overridden(vars(layer), {"call": wrapped(name, layer.call)}))
        yield recorded


def _as_float32(tensor: Any) -> Any:
    """Cast floats of any width to float32, and leave other types as they are."""
    return tf.cast(tensor, tf.float32) if tensor.dtype.is_floating else tensor
