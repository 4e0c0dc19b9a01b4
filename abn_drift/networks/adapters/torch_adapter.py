"""The adapter for PyTorch modules, TorchScript and `torch.export` programs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from ..named_outputs import NamedOutputs, by_name, first_tensor
from ..pytorch.compiled import Compiled, OperationRecorder
from ..pytorch.copies import frozen_copy, moved, named_modules
from ..pytorch.devices import pick_device, upload
from ..pytorch.inference import moments
from ..pytorch.precision import full_precision
from ..taps import EARLY_CHANNELS, Shape, Tap
from ..traces import LayerOutput
from .base import ModelAdapter, TappedModel


class TorchAdapter(ModelAdapter):
    """Runs a copy of a PyTorch model, and reads its modules' outputs with forward hooks.

    One thread runs it at a time, since the hooks would see another thread's images too.
    """

    backend = "pytorch"
    channel_axis = 1
    may_take_list = True

    def __init__(self, model: Any, device: Any) -> None:
        self._device = pick_device(device)
        self.model = moved(frozen_copy(model), self._device)
        self._running = threading.Lock()

        names: dict[Any, str] = {}
        for name, module in named_modules(self.model):
            names.setdefault(module, name)  # A shared module goes by its first name.
            if "_orig_mod" in module._modules:  # Undo `torch.compile`, which would trace the hooks.
                vars(module)["forward"] = module._orig_mod
        self._layers = {name: module for module, name in names.items() if name}

        compiled = [module for module in names if isinstance(module, Compiled)]
        if compiled:
            self.is_compiled = True
            self.fixed_batch = compiled[0].batch

    def trace(self, x: np.ndarray, as_list: bool) -> tuple[NamedOutputs, list[LayerOutput]]:
        layers = []

        def summarise(name: str, output: torch.Tensor) -> None:
            may_be_grid = output.ndim > 2 and not output.is_nested
            if may_be_grid and output.numel() > 0:
                layers.append(LayerOutput.of(name, output, torch.mean))

        return self._run(x, as_list, self._layers, summarise), layers

    def runner(self, taps: list[Tap], shape: Shape, as_list: bool) -> TappedModel:
        names = [tap.name for tap in taps]

        def run(x: np.ndarray) -> tuple[NamedOutputs, list[np.ndarray]]:
            tapped = {}

            def keep(name: str, output: torch.Tensor) -> None:
                for position, tap in enumerate(taps):
                    if tap.name == name and tuple(output.shape) == (len(x), *tap.shape):
                        grid = tap.grid(output, torch.permute, torch.reshape)
                        is_feature_map = position == len(taps) - 1
                        tapped[position] = grid.clone() if is_feature_map else _early_moments(grid)

            outputs = self._run(x, as_list, names, keep)
            return outputs, [tapped[position].cpu().numpy() for position in range(len(taps))]

        return run

    def portable(self) -> Any:
        with self._running:
            return frozen_copy(self.model)

    def _run(
        self,
        x: np.ndarray,
        as_list: bool,
        names: Collection[str],
        read: Callable[[str, torch.Tensor], None],
    ) -> NamedOutputs:
        """Run the model, and call `read` with each named layer's output.

        It is called at once, before an in-place step can alter that output. For a compiled model it
        is also called for every operation that stands for a layer.
        """

        def hook(name: str, module: Any, inputs: Any, output: Any) -> None:
            tensor = first_tensor(output)
            if torch.is_tensor(tensor) and tensor.is_floating_point():
                read(name, tensor)

        inputs = upload(x, self._device)
        with self._running, full_precision(self._device), ExitStack() as hooks:
            for name in self._layers.keys() & set(names):
                hooks.enter_context(self._layers[name].register_forward_hook(partial(hook, name)))
            if self.is_compiled:
                hooks.enter_context(OperationRecorder(read))
            result = self.model(list(inputs) if as_list else inputs)
        return by_name(result, lambda output: output.cpu().numpy())


def _early_moments(grid: torch.Tensor) -> torch.Tensor:
    return moments(grid[..., :EARLY_CHANNELS].permute(0, 3, 1, 2).abs())
