"""One training step in TensorFlow."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..training import MOMENTUM, WEIGHT_DECAY
from .model import pick_device


class Trainer:
    """Trains a model in place on the summed cross-entropies of all its outputs but the map."""

    def __init__(self, model: Any, optimizer: Any = None, device: Any = None) -> None:
        self.model, self.device = model, pick_device(device)
        self.decay = WEIGHT_DECAY if optimizer is None else 0.0
        with tf.device(self.device):
            if optimizer is None:
                self.optimizer = tf.keras.optimizers.SGD(0.0, MOMENTUM, nesterov=True)
            elif hasattr(optimizer, "get_config") and not isinstance(optimizer, type):
                self.optimizer = type(optimizer).from_config(optimizer.get_config())
            else:
                self.optimizer = optimizer()
            self.optimizer.build(model.trainable_variables)
        signature = [tf.TensorSpec(model.input_shape), tf.TensorSpec([None], tf.int64)]
        self._step = tf.function(self._descend, input_signature=signature, autograph=False)

    def _descend(self, x: Any, y: Any) -> Any:
        variables = self.model.trainable_variables
        with tf.GradientTape() as tape:
            heads = self.model(x, training=True)[:-1]
            losses = [tf.nn.sparse_softmax_cross_entropy_with_logits(y, head) for head in heads]
            loss = tf.reduce_mean(tf.add_n(losses))
        gradients = tape.gradient(loss, variables)
        self.optimizer.apply_gradients(
            (g + self.decay * v, v) for g, v in zip(gradients, variables)
        )
        return loss

    def step(self, x: np.ndarray, y: np.ndarray, rate: float) -> Any:
        with tf.device(self.device):
            self.optimizer.learning_rate.assign(rate)
            return self._step(np.asarray(x, np.float32), np.asarray(y, np.int64))

    def finish(self) -> None:
        """Keras models have no mode or device to restore."""
