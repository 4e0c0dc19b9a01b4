"""Fast inference in PyTorch: batch norm folded away, channels last, small outputs only."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..architecture import Architecture, Weights
from ..outputs import Outputs
from .model import TorchOps, pick_device, to_tensor
from .precision import full_precision


def moments(x: torch.Tensor) -> torch.Tensor:
    """Each channel's mean and mean square over the frame, as (n, 2, channels)."""
    flat = x.permute(0, 2, 3, 1).flatten(1, 2).float()
    return torch.stack([flat.mean(1), flat.square().mean(1)], 1)


class Runner(TorchOps):
    """Runs an architecture with fixed weights on channels-last arrays."""

    def __init__(self, architecture: Architecture, weights: Weights, device: Any = None) -> None:
        self.architecture, self.device = architecture, pick_device(device)
        self.layers = architecture.layers()
        self.folded = {}
        for name, arrays in architecture.fold(weights).items():
            factor, bias = (torch.tensor(a, device=self.device) for a in arrays)
            if factor.ndim == 4:
                self.folded[name] = factor.contiguous(memory_format=torch.channels_last), bias
            else:
                self.folded[name] = factor[:, None, None], bias[:, None, None]

    def layer(self, name: str, x: torch.Tensor, relu: bool = False, add: Any = None) -> Any:
        layer, (factor, bias) = self.layers[name], self.folded[name]
        if not layer.kernel:
            return torch.addcmul(bias, x, factor)
        x = functional.conv2d(x, factor, bias, layer.stride, layer.kernel // 2)
        if add is not None:
            x += add
        return x.relu_() if relu else x

    def __call__(self, x: np.ndarray) -> Outputs:
        with full_precision(self.device):
            wired = self.architecture.wire(self, to_tensor(x, self.device))
            return Outputs(
                [logits.flatten(1).cpu().numpy() for logits in wired.logits],
                wired.map.permute(0, 2, 3, 1).cpu().numpy(),
                [moments(layer).cpu().numpy() for layer in wired.early],
                wired.embedding.flatten(1).cpu().numpy(),
            )
