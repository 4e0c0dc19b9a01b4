"""An architecture as a trainable PyTorch module, and its weights in the shared format."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn

from ..architecture import NORM_EPSILON, NORM_MOMENTUM, Architecture, Layer, ResNet14, Weights
from .devices import pick_device

# PyTorch's name for each tensor of a layer, and the shared one.
_PARTS = {
    "conv.weight": "kernel",
    "conv.bias": "bias",
    "norm.weight": "scale",
    "norm.bias": "shift",
    "norm.running_mean": "mean",
    "norm.running_var": "variance",
}


class TorchOps:
    """The operations of `architecture.Ops` that have no weights, on channels-first tensors."""

    def attend(self, features: torch.Tensor, map_logits: torch.Tensor) -> torch.Tensor:
        return features * (1 + torch.sigmoid(map_logits))

    def pool(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean((2, 3), keepdim=True)

    def evidence(self, activation: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        weights = logits.softmax(1) - 1 / logits.shape[1]
        return (activation * weights).sum(1, keepdim=True)


class Model(nn.Module, TorchOps):
    """An architecture as a trainable module. Pickled models name this class.

    It takes pixels of shape (n, channels, height, width). It returns each set of class logits, of
    shape (n, classes), and then the attention map within 0-1, of shape (n, 1, rows, columns).
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.layers = nn.ModuleDict(
            {name: _module(layer) for name, layer in architecture.layers().items()}
        )

    def layer(self, name: str, x: torch.Tensor, relu: bool = False, add: Any = None) -> Any:
        x = self.layers[name](x)
        if add is not None:
            x += add
        return x.relu_() if relu else x

    def detached(self, x: torch.Tensor) -> torch.Tensor:
        """Return `x`, through which no gradient then passes."""
        return x.detach()

    def pool_under(self, x: torch.Tensor, map_logits: torch.Tensor) -> torch.Tensor:
        """Average `x` over the frame, weighted by the attention map."""
        attention = torch.sigmoid(map_logits)
        return self.pool(x * attention) / self.pool(attention)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        wired = self.architecture.wire(self, x)
        return (*(logits.flatten(1) for logits in wired.logits), torch.sigmoid(wired.map))


def _module(layer: Layer) -> nn.Module:
    module = nn.Sequential()
    if layer.kernel:
        convolution = nn.utils.skip_init(
            nn.Conv2d,
            layer.inputs,
            layer.outputs,
            layer.kernel,
            stride=layer.stride,
            padding=layer.kernel // 2,
            bias=not layer.norm,
        )
        module.add_module("conv", convolution)
    if layer.norm:
        norm = nn.BatchNorm2d(layer.outputs, NORM_EPSILON, NORM_MOMENTUM, affine=layer.kernel > 0)
        module.add_module("norm", norm)
    return module


def _tensors(model: Model) -> dict[str, torch.Tensor]:
    """Return the model's own weight tensors, by their shared names."""
    return {
        f"{name}.{_PARTS[key]}": tensor
        for name, module in model.layers.items()
        for key, tensor in module.state_dict().items()
        if key in _PARTS
    }


def build(architecture: Architecture, weights: Weights, device: Any = None) -> Model:
    """Build a model in evaluation mode. As is usual in PyTorch, it is on the CPU by default."""
    model = Model(architecture).float()
    for name, tensor in _tensors(model).items():
        tensor.copy_(torch.tensor(weights[name]))
    return model.to(pick_device(device or "cpu")).eval()


def get_weights(model: Model) -> Weights:
    """Return a copy of the model's weights, in the shared format."""
    return {
        name: np.array(tensor.float().cpu().numpy(), order="C")
        for name, tensor in _tensors(model).items()
    }


def architecture_of(model: Any) -> Architecture | None:
    """Return the architecture of a built-in ABN, or None for any other model."""
    if type(model) is Model and isinstance(model.architecture, ResNet14):
        return model.architecture
    return None
