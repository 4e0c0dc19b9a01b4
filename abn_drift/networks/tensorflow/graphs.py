"""Compiles a function into a graph that holds its own weights and runs in true float32.

TF32 rounds a hundred times more than the tie tolerance allows, so it would read as drift. TensorFlow's
one switch for it is shared by all threads, so where it is on, the products run in float64 instead.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

# The operations that may run in TF32.
_PRODUCTS = {
    *("MatMul", "BatchMatMul", "BatchMatMulV2", "Einsum"),
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput"),
}
# NVIDIA's GPUs have TF32 from this compute capability on.
_AMPERE = (8, 0)


def compiled(function: Callable[[Any], Any], shape: Any, device: str) -> Callable[..., Any]:
    """Freeze a function as a graph, with its variables as they are now.

    Parameters
    ----------
    function : callable(tensor)
        It takes a float32 batch, and returns tensors in any nested structure.
    shape : sequence of int
        The shape of one item of the batch.
    device : str
        A name from `pick_device`.

    Returns
    -------
    run : callable(ndarray)
        It takes a batch of any length, and returns arrays in the same structure.
    """
    signature = tf.TensorSpec([None, *shape])
    with tf.device(device):
        traced = tf.function(function).get_concrete_function(signature)
    structure = tf.nest.map_structure(lambda _: None, traced.structured_outputs)
    graph = convert_variables_to_constants_v2(traced) if traced.variables else traced
    float64_graph = cache(lambda: _with_float64_products(graph))
    running = threading.Lock()  # TensorFlow 2.18 can crash when threads call one graph at once.

    def run(x: np.ndarray) -> Any:
        with running, tf.device(device):
            chosen = float64_graph() if uses_tf32(device) else graph
            outputs = chosen(tf.constant(x.astype(np.float32)))
        arrays = [np.asarray(tensor) for tensor in tf.nest.flatten(outputs)]
        return tf.nest.pack_sequence_as(structure, arrays)

    return run


def uses_tf32(device: str) -> bool:
    """Tell whether float32 products on this device would now run in TF32."""
    if "GPU" not in device:
        return False
    return tf.config.experimental.tensor_float_32_execution_enabled() and _has_tf32()


@cache
def _has_tf32() -> bool:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return any(each.get("compute_capability", (0, 0)) >= _AMPERE for each in details)


def _with_float64_products(graph: Any) -> Any:
    """Return the same graph, with a cast to float64 before each product and one back after it."""
    definition = graph.graph.as_graph_def()

    def cast(name: str, source: str, old: Any, new: Any) -> str:
        node = definition.node.add(name=name, op="Cast", input=[source])
        node.attr["SrcT"].type = old.as_datatype_enum
        node.attr["DstT"].type = new.as_datatype_enum
        return name

    for node in list(definition.node):
        if node.op in _PRODUCTS and node.attr["T"].type == tf.float32.as_datatype_enum:
            # The cast back takes over the node's name, so that its consumers need no change.
            name = node.name
            node.name = f"{name}/wide"
            node.attr["T"].type = tf.float64.as_datatype_enum
            for i, source in enumerate(list(node.input)):
                is_shape = node.op == "Conv2DBackpropInput" and i == 0
                is_control_input = source.startswith("^")
                if not (is_shape or is_control_input):
                    node.input[i] = cast(f"{name}/in{i}", source, tf.float32, tf.float64)
            cast(name, node.name, tf.float64, tf.float32)
    imported = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(definition, name=""), [])
    return imported.prune(graph.inputs[0].name, [output.name for output in graph.outputs])
