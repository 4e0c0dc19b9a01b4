"""Fast inference in PyTorch.

Batch norms are folded away, channels lie last in memory, and only small outputs leave the device.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..architecture import Architecture, Weights
from ..outputs import Outputs
from .devices import pick_device, to_tensor
from .model import TorchOps
from .precision import full_precision


def moments(x: torch.Tensor) -> torch.Tensor:
    """Return the mean and mean square of each channel of a channels-first batch, as (n, 2, channels)."""
    flat = x.permute(0, 2, 3, 1).flatten(1, 2).float()
    return torch.stack([flat.mean(1), flat.square().mean(1)], 1)


class TorchRunner(TorchOps):
    """Runs an architecture with fixed weights on channels-last arrays."""

    def __init__(self, architecture: Architecture, weights: Weights, device: Any = None) -> None:
        self.architecture = architecture
        self.device = pick_device(device)
        self.layers = architecture.layers()
        self.folded = {}
        for name, arrays in architecture.fold(weights).items():
            multiplier, bias = (torch.tensor(array, device=self.device) for array in arrays)
            if self.layers[name].kernel:
                self.folded[name] = multiplier.contiguous(memory_format=torch.channels_last), bias
            else:
                self.folded[name] = multiplier[:, None, None], bias[:, None, None]

    def layer(self, name: str, x: torch.Tensor, relu: bool = False, add: Any = None) -> Any:
        layer = self.layers[name]
        multiplier, bias = self.folded[name]
        if not layer.kernel:
            return torch.addcmul(bias, x, multiplier)
        x = functional.conv2d(x, multiplier, bias, stride=layer.stride, padding=layer.kernel // 2)
        if add is not None:
            x += add
        return x.relu_() if relu else x

    def __call__(self, x: np.ndarray) -> Outputs:
        """Run a batch of shape (n, height, width, channels)."""
        with full_precision(self.device):
            wired = self.architecture.wire(self, to_tensor(x, self.device))
            return Outputs(
                logits=[logits.flatten(1).cpu().numpy() for logits in wired.logits],
                map=wired.map.permute(0, 2, 3, 1).cpu().numpy(),
                early=[moments(layer).cpu().numpy() for layer in wired.early],
                embedding=wired.embedding.flatten(1).cpu().numpy(),
            )
