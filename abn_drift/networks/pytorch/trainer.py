"""One training step in PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..training import MOMENTUM, WEIGHT_DECAY
from .model import pick_device, to_tensor
from .precision import has_short_floats


class Trainer:
    """Trains a module in place on the summed cross-entropies of all its outputs but the map."""

    def __init__(self, model: Any, optimizer: Any = None, device: Any = None) -> None:
        self.device = pick_device(device)
        self.model = model.to(self.device, memory_format=torch.channels_last).train()
        if optimizer is None:
            self.optimizer = torch.optim.SGD(
                model.parameters(), 0.0, MOMENTUM, weight_decay=WEIGHT_DECAY, nesterov=True
            )
        else:
            self.optimizer = optimizer(model.parameters(), lr=1.0)
        self.mixed = self.device.type == "cuda" and has_short_floats(self.device)

    def step(self, x: np.ndarray, y: np.ndarray, rate: float) -> Any:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        labels = torch.tensor(y, dtype=torch.long, device=self.device)
        with torch.enable_grad():
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
                heads = self.model(to_tensor(x, self.device))[:-1]
                loss = torch.stack([functional.cross_entropy(h, labels) for h in heads]).sum()
            self.optimizer.zero_grad()
            loss.backward()
        self.optimizer.step()
        return loss.detach()

    def finish(self) -> None:
        self.optimizer.zero_grad()
        self.model.to("cpu", memory_format=torch.contiguous_format).eval()
