"""A function as a graph that holds its own weights and runs in true float32.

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

_PRODUCTS = {
    *("MatMul", "BatchMatMul", "BatchMatMulV2", "Einsum"),
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput"),
}


def compiled(function: Callable[[Any], Any], shape: Any, device: str) -> Callable[..., Any]:
    """`function` from an array of any length to arrays, with its variables as they are now."""
    signature = tf.TensorSpec([None, *shape])
    with tf.device(device):
        traced = tf.function(function).get_concrete_function(signature)
    structure = tf.nest.map_structure(lambda _: None, traced.structured_outputs)
    graph = convert_variables_to_constants_v2(traced) if traced.variables else traced
    wide = cache(lambda: _widened(graph))
    running = threading.Lock()  # TensorFlow 2.18 can crash when threads call one graph at once.

    def run(x: np.ndarray) -> Any:
        with running, tf.device(device):
            outputs = (wide() if uses_tf32(device) else graph)(tf.constant(x.astype(np.float32)))
        return tf.nest.pack_sequence_as(structure, list(map(np.asarray, tf.nest.flatten(outputs))))

    return run


def uses_tf32(device: str) -> bool:
    is_on = "GPU" in device and tf.config.experimental.tensor_float_32_execution_enabled()
    return is_on and _has_tf32()


@cache
def _has_tf32() -> bool:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return any(each.get("compute_capability", (0, 0)) >= (8, 0) for each in details)


def _widened(graph: Any) -> Any:
    """The same graph, with a cast to float64 before each product and one back after it."""
    definition = graph.graph.as_graph_def()

    def cast(name: str, source: str, old: Any, new: Any) -> str:
        node = definition.node.add(name=name, op="Cast", input=[source])
        node.attr["SrcT"].type, node.attr["DstT"].type = old.as_datatype_enum, new.as_datatype_enum
        return name

    for node in list(definition.node):
        if node.op in _PRODUCTS and node.attr["T"].type == tf.float32.as_datatype_enum:
            name, node.name = node.name, f"{node.name}/wide"
            node.attr["T"].type = tf.float64.as_datatype_enum
            for i in range(
                node.op == "Conv2DBackpropInput", len(node.input)
            ):  # Its first is a shape.
                if not node.input[i].startswith("^"):
                    node.input[i] = cast(f"{name}/in{i}", node.input[i], tf.float32, tf.float64)
            cast(name, node.name, tf.float64, tf.float32)
    imported = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(definition, name=""), [])
    return imported.prune(graph.inputs[0].name, [output.name for output in graph.outputs])
