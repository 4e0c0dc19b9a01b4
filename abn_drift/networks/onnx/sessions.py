"""Reads ONNX models, and opens them in ONNX Runtime."""

from __future__ import annotations

import ast
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import onnxruntime

from ..archive import Archive

# The operators that stand for layers. Others only move values about, or are fused into these.
_LAYER_OPERATORS = {
    *("Conv", "Add", "LayerNormalization"),
    *("Relu", "LeakyRelu", "Clip", "HardSwish", "Gelu"),
}
# These choose a scale from the whole batch, so an image's outputs would depend on the others.
_DYNAMIC_OPERATORS = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul"}
# A model is held and saved as one message of Protocol Buffers, which can be no larger than this.
_MAX_BYTES = 2**31 - 1
_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
# A run that fails raises an exception, and need not print as well.
_LOG_ONLY_FATAL = 4


def pick_device(device: Any) -> list[Any]:
    """Return the execution providers for a device. None is a GPU where there is one."""
    has_gpu = _CUDA in onnxruntime.get_available_providers()
    default = "cuda" if has_gpu else "cpu"
    kind, _, index = str(device or default).lower().partition(":")
    if kind == "cpu":
        return [_CPU]
    if not (has_gpu and kind in ("cuda", "gpu")):
        raise ValueError(
            f"Got device={device!r}, but this ONNX Runtime has no such device. Pass device='cpu', or "
            "install onnxruntime-gpu."
        )
    # TF32 would round more than the tie tolerance allows.
    return [(_CUDA, {"device_id": int(index or 0), "use_tf32": 0}), _CPU]


def serialised(model: Any) -> bytes:
    """Return a path's, a session's or an `Archive`'s model as bytes, with any external weights."""
    if isinstance(model, onnxruntime.InferenceSession):  # It has no public way to its model.
        model = model._model_path or Archive("onnx", model._model_bytes)
    try:
        if isinstance(model, Archive):
            parsed = onnx.load_from_string(model.data)
        else:
            parsed = onnx.load(os.fspath(model), load_external_data=False)
            if _n_bytes(parsed) <= _MAX_BYTES:
                onnx.load_external_data_for_model(parsed, os.path.dirname(os.path.abspath(model)))
    except Exception as error:  # The parser's errors share no class.
        name = "the session's" if isinstance(model, Archive) else model
        raise ValueError(
            f"Expected a whole ONNX model, but could not read {name}: {error}"
        ) from error
    if _n_bytes(parsed) > _MAX_BYTES:
        raise ValueError(
            f"Expected an ONNX model of at most 2 GB with its weights, got {_n_bytes(parsed) / 2**30:.1f} "
            "GB. Quantise it, or pass the PyTorch or Keras model that it was exported from."
        )
    return parsed.SerializeToString()


def _n_bytes(model: Any) -> int:
    """Return the size that a model has once its external weights are loaded."""
    external = filter(onnx.external_data_helper.uses_external_data, model.graph.initializer)
    total = model.ByteSize()
    for tensor in external:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        total += math.prod(tensor.dims) * dtype.itemsize
    return total


def is_dynamically_quantised(data: bytes) -> bool:
    """Return whether a serialised model quantises its activations batch by batch."""
    nodes = onnx.load_from_string(data).graph.node
    return any(node.op_type in _DYNAMIC_OPERATORS for node in nodes)


def class_names(session: Any) -> Any:
    """Return the names of the classes that Ultralytics writes into a model's metadata, or None."""
    with suppress(KeyError, ValueError, SyntaxError):
        return ast.literal_eval(session.get_modelmeta().custom_metadata_map["names"])
    return None


def require_device(session: Any, providers: list[Any]) -> None:
    """Raise a `ValueError` if a session that was to run on a GPU has fallen back to the CPU."""
    if providers != [_CPU] and _CUDA not in session.get_providers():
        raise ValueError(
            "Expected ONNX Runtime to run on the GPU, but it fell back to the CPU, as it does where CUDA "
            "or cuDNN is missing or of another version. Install those that it needs, or pass device='cpu'."
        )


def layer_names(data: bytes) -> list[str]:
    """List the names of the layers' outputs in a serialised model, in the order of its graph."""
    nodes = onnx.load_from_string(data).graph.node
    return [node.output[0] for node in nodes if node.op_type in _LAYER_OPERATORS]


def open_session(data: bytes, providers: list[Any], layers: Sequence[str] = ()) -> Any:
    """Open a serialised model, with the named `layers` as further outputs."""
    model = onnx.load_from_string(data)
    present = {output.name for output in model.graph.output}
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in dict.fromkeys(layers) if name not in present
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    options.intra_op_num_threads = _n_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
    except Exception as error:
        raise ValueError(f"Expected a model that ONNX Runtime can run, but: {error}") from error
    session.disable_fallback()  # A run that fails on the GPU would be repeated on the CPU, for good.
    return session


def _n_threads() -> int:
    """Return the outermost number in OMP_NUM_THREADS, which may list several, or 0 for all cores."""
    first = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(first) if first.isdecimal() else 0


def shape_of(argument: Any) -> list[int | None]:
    """Return the declared shape of a session's input, with None for an axis that may vary.

    An input that declares no axes is taken to have four.
    """
    if not argument.shape:
        return [None] * 4
    return [side if isinstance(side, int) and side > 0 else None for side in argument.shape]


def dtype_of(argument: Any) -> np.dtype:
    """Return the NumPy type of a session's input, which declares it like "tensor(float)"."""
    name = argument.type.removeprefix("tensor(").removesuffix(")")
    return onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper()))
