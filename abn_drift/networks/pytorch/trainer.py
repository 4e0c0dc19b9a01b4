"""One training step in PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..training import MOMENTUM, WEIGHT_DECAY
from .devices import pick_device, to_tensor
from .precision import has_tf32_and_bfloat16


class TorchTrainer:
    """Trains a module in place on the summed cross-entropies of all its outputs but the map.

    Parameters
    ----------
    model : a module from `build`
    optimizer : an optimizer class of PyTorch, optional
        The default is SGD with Nesterov momentum and weight decay.
    device : str, optional
    """

    def __init__(self, model: Any, optimizer: Any = None, device: Any = None) -> None:
        self.device = pick_device(device)
        self.model = model.to(self.device, memory_format=torch.channels_last).train()
        # Each step sets the learning rate, so the one given here is never used.
        if optimizer is None:
            self.optimizer = torch.optim.SGD(
                model.parameters(),
                lr=0.0,
                momentum=MOMENTUM,
                weight_decay=WEIGHT_DECAY,
                nesterov=True,
            )
        else:
            self.optimizer = optimizer(model.parameters(), lr=1.0)
        self.uses_bfloat16 = self.device.type == "cuda" and has_tf32_and_bfloat16(self.device)

    def step(self, x: np.ndarray, y: np.ndarray, rate: float) -> Any:
        """Take one step at this learning rate, and return the loss as a tensor.

        `x` has the shape (n, height, width, channels), and `y` holds each image's class index.
        """
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        labels = torch.tensor(y, dtype=torch.long, device=self.device)
        with torch.enable_grad():
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
                *heads, _ = self.model(to_tensor(x, self.device))
                losses = [functional.cross_entropy(logits, labels) for logits in heads]
                loss = torch.stack(losses).sum()
            self.optimizer.zero_grad()
            loss.backward()
        self.optimizer.step()
        return loss.detach()

    def finish(self) -> None:
        """Leave the model on the CPU, in evaluation mode and without gradients."""
        self.optimizer.zero_grad()
        self.model.to("cpu", memory_format=torch.contiguous_format).eval()
