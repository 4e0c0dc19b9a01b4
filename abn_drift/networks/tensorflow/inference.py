"""Fast inference in TensorFlow. Batch norms are folded away, and one graph serves every batch size."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..architecture import Architecture, Weights
from ..outputs import Outputs
from .devices import pick_device
from .graphs import compiled
from .model import KERNEL_TO_KERAS


def moments(x: Any) -> Any:
    """Return the mean and mean square of each channel of a channels-last batch, as (n, 2, channels)."""
    return tf.stack([tf.reduce_mean(x, (1, 2)), tf.reduce_mean(tf.square(x), (1, 2))], 1)


class TensorFlowRunner:
    """Runs an architecture with fixed weights on channels-last arrays.

    It supplies `architecture.Ops` itself, with plain TensorFlow operations.
    """

    def __init__(self, architecture: Architecture, weights: Weights, device: Any = None) -> None:
        self.architecture = architecture
        self.layers = architecture.layers()
        self.folded = architecture.fold(weights)
        shape = (architecture.height, architecture.width, architecture.channels)
        self._run = compiled(self._outputs, shape, pick_device(device))

    def layer(self, name: str, x: Any, relu: bool = False, add: Any = None) -> Any:
        layer = self.layers[name]
        multiplier, bias = self.folded[name]
        if not layer.kernel:
            return x * multiplier + bias
        # "SAME" pads a strided convolution on one side only.
        margins = [layer.kernel // 2] * 2
        padding = "SAME" if layer.stride == 1 else [[0, 0], margins, margins, [0, 0]]
        x = tf.nn.conv2d(x, multiplier.transpose(KERNEL_TO_KERAS), layer.stride, padding)
        x = tf.nn.bias_add(x, bias)
        if add is not None:
            x = tf.add_n([x, add])
        return tf.nn.relu(x) if relu else x

    def attend(self, features: Any, map_logits: Any) -> Any:
        return features * (1 + tf.sigmoid(map_logits))

    def pool(self, x: Any) -> Any:
        return tf.reduce_mean(x, (1, 2), keepdims=True)

    def evidence(self, activation: Any, logits: Any) -> Any:
        weights = tf.nn.softmax(logits) - 1 / logits.shape[-1]
        return tf.reduce_sum(activation * weights, 3, keepdims=True)

    @tf.autograph.experimental.do_not_convert
    def _outputs(self, x: Any) -> Outputs:
        wired = self.architecture.wire(self, x)
        logits = [head[:, 0, 0] for head in wired.logits]
        early = [moments(layer) for layer in wired.early]
        return Outputs(logits, wired.map, early, wired.embedding[:, 0, 0])

    def __call__(self, x: np.ndarray) -> Outputs:
        """Run a batch of shape (n, height, width, channels)."""
        return self._run(x)
