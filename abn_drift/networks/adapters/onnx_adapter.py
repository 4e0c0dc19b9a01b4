"""The adapters for ONNX models, with and without a description of their input."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...images.form import as_type
from ..archive import Archive
from ..named_outputs import BOX_OUTPUTS, NamedOutputs, batched_only
from ..onnx import sessions
from ..onnx_model import OnnxModel
from ..taps import EARLY_CHANNELS, Shape, Tap
from ..traces import LayerOutput
from .base import ModelAdapter, TappedModel

# The order in which an exported torchvision detector has its outputs, which need not be named.
_EXPORTED_BOX_OUTPUTS = ("boxes", "labels", "scores")


class OnnxAdapter(ModelAdapter):
    """Runs a copy of an ONNX model, and reads its layers by making them outputs of the graph.

    Attributes
    ----------
    input_shape : list of int or None
        The declared shape of one image, with None for an axis that may vary.
    input_dtype : numpy.dtype
    """

    backend = "onnx"
    channel_axis = 1
    is_compiled = True

    def __init__(self, model: Any, device: Any) -> None:
        self._providers = sessions.pick_device(device)
        self._data = sessions.serialised(model)
        self._is_device_stated = bool(device)
        self.model = self._open([])
        self.model.names = sessions.class_names(self.model)
        self._runs_one_by_one = sessions.is_dynamically_quantised(self._data)
        self._output_names = [output.name for output in self.model.get_outputs()]
        # A session that outputs every layer, and their names. It is kept only between traces.
        self._tracing: tuple[Any, list[str]] | None = None

        inputs = self.model.get_inputs()
        if len(inputs) != 1:
            names = [each.name for each in inputs]
            raise ValueError(
                f"Expected an ONNX model with one input, a batch of images, got {names}. "
                "Export it with the images alone."
            )
        self._input_name = inputs[0].name
        self.input_dtype = sessions.dtype_of(inputs[0])
        shape = sessions.shape_of(inputs[0])
        self._is_exported_detector = _is_exported_detector(self.model)
        self._is_unbatched = self._is_exported_detector and len(shape) == 3
        if self._is_unbatched:
            shape = [1, *shape]
        self.fixed_batch = shape[0]
        self.input_shape = shape[1:]

    def trace(self, x: np.ndarray, as_list: bool) -> tuple[NamedOutputs, list[LayerOutput]]:
        if self._tracing is None:
            names = sessions.layer_names(self._data)
            self._tracing = self._open(names), names
        session, names = self._tracing
        arrays = self._run(session, x, names)
        layers = []
        for name in names:
            array = arrays[name]
            may_be_grid = array.ndim > 2 and array.size > 0
            if may_be_grid and array.dtype.kind == "f":
                layers.append(LayerOutput.of(name, array, np.mean))
        return self._outputs(arrays), layers

    def runner(self, taps: list[Tap], shape: Shape, as_list: bool) -> TappedModel:
        names = [tap.name for tap in taps]
        session = self._open(names)
        self._tracing = None

        def run(x: np.ndarray) -> tuple[NamedOutputs, list[np.ndarray]]:
            arrays = self._run(session, x, names)
            grids = [tap.grid(arrays[tap.name], np.transpose, np.reshape) for tap in taps]
            return self._outputs(arrays), [*map(_early_moments, grids[:-1]), *grids[-1:]]

        return run

    def portable(self) -> Archive:
        return Archive("onnx", self._data)

    def _open(self, layers: list[str]) -> Any:
        session = sessions.open_session(self._data, self._providers, layers)
        if self._is_device_stated:
            sessions.require_device(session, self._providers)
        return session

    def _run(self, session: Any, x: np.ndarray, layers: list[str]) -> NamedOutputs:
        """Return the arrays of the model's outputs and of these layers, with floats as float32."""
        if not self._runs_one_by_one or len(x) == 1:
            return self._run_batch(session, x, layers)
        # Each image fills a batch of its own, so that no other affects its quantisation.
        size = self.fixed_batch or 1
        each = [self._run_batch(session, image[None].repeat(size, 0), layers) for image in x]
        batched = batched_only(each[0], size)
        joined = {name: np.stack([arrays[name][0] for arrays in each]) for name in batched}
        return {**each[0], **joined}

    def _run_batch(self, session: Any, x: np.ndarray, layers: list[str]) -> NamedOutputs:
        names = list(dict.fromkeys([*self._output_names, *layers]))
        x = np.ascontiguousarray(as_type(x, self.input_dtype))
        values = session.run(names, {self._input_name: x[0] if self._is_unbatched else x})
        return {
            name: value.astype(np.float32, copy=False) if value.dtype.kind == "f" else value
            for name, value in zip(names, values)
            if isinstance(value, np.ndarray)
        }

    def _outputs(self, arrays: NamedOutputs) -> NamedOutputs:
        """Pick the model's own outputs. The boxes of a single image get an axis for the batch."""
        outputs = {name: arrays[name] for name in self._output_names if name in arrays}
        if self._is_exported_detector:
            outputs = dict(zip(_EXPORTED_BOX_OUTPUTS, outputs.values()))
        if set(BOX_OUTPUTS) <= set(outputs) and outputs["boxes"].ndim == 2:
            return {name: outputs[name][None] for name in BOX_OUTPUTS}
        return outputs


class DescribedOnnxAdapter(OnnxAdapter):
    """An ONNX model whose preprocessing the user has described in an `OnnxModel`."""

    def __init__(self, described: OnnxModel, device: Any) -> None:
        super().__init__(described.model, device)
        self.resizer = described.resizer(self.input_shape, self.input_dtype == np.uint8)


def _is_exported_detector(session: Any) -> bool:
    """Tell whether the outputs are one image's boxes, labels and scores, as torchvision exports them."""
    outputs = session.get_outputs()[:3]
    ranks = [len(output.shape or ()) for output in outputs]
    are_integers = ["int" in output.type for output in outputs]
    if ranks != [2, 1, 1] or are_integers != [False, True, False]:
        return False
    has_four_coordinates = outputs[0].shape[1] == 4
    takes_one_image = len(sessions.shape_of(session.get_inputs()[0])) == 3
    return has_four_coordinates or takes_one_image


def _early_moments(grid: np.ndarray) -> np.ndarray:
    magnitudes = np.abs(grid[..., :EARLY_CHANNELS])
    means = [power.mean((1, 2), np.float64) for power in (magnitudes, magnitudes * magnitudes)]
    return np.stack(means, axis=1).astype(np.float32)
