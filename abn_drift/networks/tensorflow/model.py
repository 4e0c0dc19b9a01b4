"""An architecture as a Keras model (Keras 3 or tf_keras), and its weights in the shared format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..architecture import NORM_EPSILON, NORM_MOMENTUM, Architecture, ResNet14, Weights
from .devices import pick_device

layers = tf.keras.layers
# These are stated for each layer, since Keras's global defaults are the user's to change.
_FLOAT = {"dtype": "float32"}
_LAST = {"data_format": "channels_last", **_FLOAT}
# For each kind of layer, the shared name of each of its weights, and Keras's attribute for it.
_PARTS = {
    "conv": {"kernel": "kernel", "bias": "bias"},
    "norm": {
        "scale": "gamma",
        "shift": "beta",
        "mean": "moving_mean",
        "variance": "moving_variance",
    },
}
# Keras has kernels as (height, width, inputs, outputs). These axes transpose to and from that.
KERNEL_TO_KERAS = (2, 3, 1, 0)
_KERNEL_FROM_KERAS = (3, 2, 0, 1)


class _KerasOps:
    """Supplies `architecture.Ops` with stock layers only, so that the model survives Keras's saving."""

    def __init__(self, architecture: Architecture) -> None:
        self.layers = architecture.layers()

    def layer(self, name: str, x: Any, relu: bool = False, add: Any = None) -> Any:
        layer = self.layers[name]
        if layer.kernel:
            if layer.stride > 1:  # "same" pads a strided convolution on one side only.
                x = layers.ZeroPadding2D(layer.kernel // 2, **_LAST)(x)
            x = layers.Conv2D(
                layer.outputs,
                layer.kernel,
                strides=layer.stride,
                padding="valid" if layer.stride > 1 else "same",
                use_bias=not layer.norm,
                kernel_initializer="zeros",
                name=f"{name}-conv",
                **_LAST,
            )(x)
        if layer.norm:
            x = layers.BatchNormalization(
                momentum=1 - NORM_MOMENTUM,
                epsilon=NORM_EPSILON,
                center=layer.kernel > 0,
                scale=layer.kernel > 0,
                name=f"{name}-norm",
                **_FLOAT,
            )(x)
        if add is not None:
            x = layers.Add(**_FLOAT)([x, add])
        return layers.ReLU(**_FLOAT)(x) if relu else x

    def attend(self, features: Any, map_logits: Any) -> Any:
        gain = layers.Rescaling(1.0, offset=1.0, **_FLOAT)(_sigmoid(map_logits))
        return layers.Multiply(**_FLOAT)([features, gain])

    def pool(self, x: Any) -> Any:
        return layers.GlobalAveragePooling2D(keepdims=True, **_LAST)(x)

    def evidence(self, activation: Any, logits: Any) -> Any:
        _, height, width, classes = activation.shape
        probabilities = layers.Softmax(**_FLOAT)(logits)
        weights = layers.Rescaling(1.0, offset=-1 / classes, **_FLOAT)(probabilities)
        weighted = layers.Multiply(**_FLOAT)([activation, weights])
        # No stock layer sums over the channels, so a pooling layer takes their mean.
        rows = layers.Reshape((height * width, classes), **_FLOAT)(weighted)
        means = layers.GlobalAveragePooling1D(data_format="channels_first", **_FLOAT)(rows)
        sums = layers.Rescaling(classes, **_FLOAT)(means)
        return layers.Reshape((height, width, 1), **_FLOAT)(sums)

    # The next two serve only in training, so they are never saved.
    def detached(self, x: Any) -> Any:
        """Return `x`, through which no gradient then passes."""
        return layers.Lambda(tf.stop_gradient, output_shape=x.shape[1:], **_FLOAT)(x)

    def pool_under(self, x: Any, map_logits: Any) -> Any:
        """Average `x` over the frame, weighted by the attention map."""
        attention = _sigmoid(map_logits)
        return self.pool(x * attention) / self.pool(attention)


def _sigmoid(x: Any) -> Any:
    return layers.Activation("sigmoid", **_FLOAT)(x)


def _variables(model: Any) -> Iterator[tuple[str, Any]]:
    """Yield the model's own variables, with their shared names."""
    for layer in model.layers:
        name, _, kind = layer.name.partition("-")
        for part, attribute in _PARTS.get(kind, {}).items():
            if getattr(layer, attribute) is not None:
                yield f"{name}.{part}", getattr(layer, attribute)


def build(architecture: Architecture, weights: Weights, device: Any = None) -> Any:
    """Build a functional Keras model.

    It takes pixels of shape (n, height, width, channels). It returns each set of class logits, of
    shape (n, classes), and then the attention map within 0-1, of shape (n, rows, columns, 1).
    """
    shape = (architecture.height, architecture.width, architecture.channels)
    with tf.device(pick_device(device)):
        x = tf.keras.Input(shape, **_FLOAT)
        wired = architecture.wire(_KerasOps(architecture), x)
        outputs = [*map(layers.Flatten(**_LAST), wired.logits), _sigmoid(wired.map)]
        model = tf.keras.Model(x, outputs, name=f"abn_drift_{type(architecture).__name__}")
        for name, variable in _variables(model):
            value = weights[name]
            variable.assign(value.transpose(KERNEL_TO_KERAS) if value.ndim == 4 else value)
    return model


def get_weights(model: Any) -> Weights:
    """Return a copy of the model's weights, in the shared format."""
    weights = {}
    for name, variable in _variables(model):
        value = np.asarray(variable.numpy())
        if value.ndim == 4:
            value = value.transpose(_KERNEL_FROM_KERAS)
        weights[name] = value.copy()
    return weights


def architecture_of(model: Any) -> Architecture | None:
    """Return the architecture of a built-in ABN, or None for any other model."""
    if model.name != "abn_drift_ResNet14":
        return None
    _, height, width, channels = model.input_shape
    tied = all(layer.name != "attention_map-conv" for layer in model.layers)
    classes = model.output_shape[0][-1]
    return ResNet14(height, width, channels, classes, tied)
