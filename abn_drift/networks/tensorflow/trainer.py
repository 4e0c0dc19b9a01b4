"""One training step in TensorFlow."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..training import MOMENTUM, WEIGHT_DECAY
from .devices import pick_device


class TensorFlowTrainer:
    """Trains a model in place on the summed cross-entropies of all its outputs but the map.

    Parameters
    ----------
    model : a model from `build`
    optimizer : an optimizer class or instance of Keras, optional
        An instance is copied. The default is SGD with Nesterov momentum and weight decay.
    device : str, optional
    """

    def __init__(self, model: Any, optimizer: Any = None, device: Any = None) -> None:
        self.model = model
        self.device = pick_device(device)
        self.decay = WEIGHT_DECAY if optimizer is None else 0.0
        with tf.device(self.device):
            self.optimizer = _new_optimizer(optimizer)
            self.optimizer.build(model.trainable_variables)
        signature = [tf.TensorSpec(model.input_shape), tf.TensorSpec([None], tf.int64)]
        self._step = tf.function(self._descend, input_signature=signature, autograph=False)

    def _descend(self, x: Any, y: Any) -> Any:
        variables = self.model.trainable_variables
        with tf.GradientTape() as tape:
            *heads, _ = self.model(x, training=True)
            losses = [tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits) for logits in heads]
            loss = tf.reduce_mean(tf.add_n(losses))
        gradients = tape.gradient(loss, variables)
        # The decay is added to the gradient, as in PyTorch's SGD. Keras's own bypasses the momentum.
        self.optimizer.apply_gradients(
            (gradient + self.decay * variable, variable)
            for gradient, variable in zip(gradients, variables)
        )
        return loss

    def step(self, x: np.ndarray, y: np.ndarray, rate: float) -> Any:
        """Take one step at this learning rate, and return the loss as a tensor.

        `x` has the shape (n, height, width, channels), and `y` holds each image's class index.
        """
        with tf.device(self.device):
            self.optimizer.learning_rate.assign(rate)
            return self._step(np.asarray(x, np.float32), np.asarray(y, np.int64))

    def finish(self) -> None:
        """Do nothing, since a Keras model has no mode or device to restore."""


def _new_optimizer(optimizer: Any) -> Any:
    if optimizer is None:  # Each step sets the learning rate.
        return tf.keras.optimizers.SGD(learning_rate=0.0, momentum=MOMENTUM, nesterov=True)
    is_instance = hasattr(optimizer, "get_config") and not isinstance(optimizer, type)
    if is_instance:
        return type(optimizer).from_config(optimizer.get_config())
    return optimizer()
