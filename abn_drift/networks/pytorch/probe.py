"""Looks inside a copy of a user's PyTorch model."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from ..taps import EARLY_CHANNELS, Taps, first_tensor, outputs_of
from .inference import moments
from .model import pick_device, upload
from .precision import full_precision


def frozen_copy(model: Any) -> Any:
    """A CPU copy in evaluation mode, so that the user's mode, device and statistics never change."""
    # Pruning and weight norm leave computed tensors on modules, which deepcopy refuses.
    computed = [v for m in model.modules() for v in vars(m).values() if torch.is_tensor(v)]
    return copy.deepcopy(model, {id(t): t.detach().clone() for t in computed}).cpu().eval()


class Probe:
    """Records modules' outputs with forward hooks. Those would see other threads' images too."""

    channel_axis = 1

    def __init__(self, model: Any, device: Any = None) -> None:
        self.device = pick_device(device)
        self.model = frozen_copy(model).float().to(self.device)
        self._running = threading.Lock()
        self.modules = {
            name: module
            for name, module in self.model.named_modules()
            if name and not isinstance(module, torch.jit.ScriptModule)
        }

    def _record(self, x: np.ndarray, readers: list[tuple[str, Callable[..., Any]]]) -> list[Any]:
        """Run the model. Readers see outputs at once, before any in-place step alters them."""

        def hook(read: Callable[..., Any], module: Any, inputs: Any, output: Any) -> None:
            if torch.is_tensor(first_tensor(output)):
                read(first_tensor(output))

        inputs = upload(x, self.device)
        with self._running, ExitStack() as hooks, full_precision(self.device):
            for name, read in readers:
                hooks.enter_context(self.modules[name].register_forward_hook(partial(hook, read)))
            return [output.cpu().numpy() for output in outputs_of(self.model(inputs))]

    def trace(self, x: np.ndarray) -> tuple[list[np.ndarray], list[tuple[str, tuple[int, ...]]]]:
        """The model's outputs, and each layer's name and output shape in the order of the calls."""
        seen = []

        def note(name: str, output: torch.Tensor) -> None:
            seen.append((name, tuple(output.shape)))

        return self._record(x, [(name, partial(note, name)) for name in self.modules]), seen

    def runner(self, taps: Taps, shape: tuple[int, ...]) -> Callable[..., Any]:
        """A function from inputs to the model's outputs, its feature map and its early moments."""
        wanted = (*taps.early, taps.features)

        def run(x: np.ndarray) -> Any:
            found = {}

            def keep(i: int, output: torch.Tensor) -> None:
                if tuple(output.shape[1:]) == wanted[i].shape:
                    grid = wanted[i].grid(output, torch.permute, torch.reshape)
                    early = grid[..., :EARLY_CHANNELS].permute(0, 3, 1, 2)
                    found[i] = moments(early.abs()) if i < len(taps.early) else grid.clone()

            outputs = self._record(x, [(t.name, partial(keep, i)) for i, t in enumerate(wanted)])
            *early, features = (found[i].cpu().numpy() for i in range(len(wanted)))
            return outputs, features, early

        return run

    def portable(self) -> Any:
        """The model as it was fitted, for another process."""
        with self._running:
            return frozen_copy(self.model)

    def savable(self) -> Any:
        """alibi-detect pickles modules, which needs nothing more of them."""
        return self.portable()
