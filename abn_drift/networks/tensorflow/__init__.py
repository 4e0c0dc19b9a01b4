"""The TensorFlow backend. `backends.Backend` lists what it supplies."""

from .inference import Runner
from .model import architecture_of, build, get_weights, pick_device
from .probe import Probe, frozen_copy
from .trainer import Trainer

__all__ = [
    "Probe",
    "Runner",
    "Trainer",
    "architecture_of",
    "build",
    "frozen_copy",
    "get_weights",
    "pick_device",
]
