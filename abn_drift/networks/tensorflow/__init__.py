"""The TensorFlow backend. It supplies what `backends.Backend` lists, under those names."""

from .copies import frozen_copy
from .devices import pick_device
from .inference import TensorFlowRunner as Runner
from .model import architecture_of, build, get_weights
from .trainer import TensorFlowTrainer as Trainer

__all__ = [
    "Runner",
    "Trainer",
    "architecture_of",
    "build",
    "frozen_copy",
    "get_weights",
    "pick_device",
]
