"""Copies a user's PyTorch model, so that the detector and the user cannot change each other's."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch

from .compiled import Compiled, is_compiled


def named_modules(module: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a module and all those in it, with their dotted names. A compiled one is not entered."""
    yield name, module
    if is_compiled(module) or isinstance(module, Compiled):
        return
    for key, child in module.named_children():
        yield from named_modules(child, f"{name}.{key}".lstrip("."))


def frozen_copy(model: Any) -> Any:
    """Return a copy on the CPU, in evaluation mode. The original keeps its mode and its device."""
    # What `deepcopy` cannot copy is copied here first, and handed to it by the original's id.
    copies: dict[int, Any] = {}
    for _, module in named_modules(model):
        # Pruning and weight norm leave computed tensors on modules.
        for value in vars(module).values():
            if torch.is_tensor(value):
                copies[id(value)] = value.detach().clone()
        if is_compiled(module):
            copies[id(module)] = Compiled.of(module)
    return copy.deepcopy(model, copies).cpu().eval()
