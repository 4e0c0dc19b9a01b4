"""The PyTorch backend. It supplies what `backends.Backend` lists, under those names."""

from .copies import frozen_copy
from .devices import pick_device
from .inference import TorchRunner as Runner
from .model import architecture_of, build, get_weights
from .trainer import TorchTrainer as Trainer

__all__ = [
    "Runner",
    "Trainer",
    "architecture_of",
    "build",
    "frozen_copy",
    "get_weights",
    "pick_device",
]
