"""Copies a user's PyTorch model, so that the detector and the user cannot change each other's."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .compiled import Compiled, is_compiled


def named_modules(module: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a module and all those in it, with their dotted names. A compiled one is not entered."""
    yield name, module
    if is_compiled(module) or isinstance(module, Compiled):
        return
    for key, child in module.named_children():
        yield from named_modules(child, f"{name}.{key}".lstrip("."))


def frozen_copy(model: Any) -> Any:
    """Return a copy on the CPU, in evaluation mode. The original keeps its mode and its device.

    Each tensor goes straight to the CPU, since a GPU may have no room for a second model.
    """
    # What `deepcopy` must not or cannot copy is copied here first, and handed to it by the original's id.
    copies: dict[int, Any] = {}
    for _, module in named_modules(model):
        if is_compiled(module):
            copies[id(module)] = Compiled.of(module)
            continue
        # These are the parameters, the buffers and the plain attributes, such as those that pruning leaves.
        for tensor in tree_leaves(dict(vars(module))):
            if torch.is_tensor(tensor) and id(tensor) not in copies:
                copies[id(tensor)] = _on_cpu(tensor)
    return copy.deepcopy(model, copies).cpu().eval()


def moved(model: Any, device: torch.device) -> Any:
    """Move a model to a device as float32, with the tensors that `Module.to` leaves behind."""
    model = model.float().to(device)
    for _, module in named_modules(model):
        if isinstance(module, Compiled):
            module.move_to(device)
            continue
        for name, value in vars(module).items():
            is_registry = name in ("_parameters", "_buffers")
            if not is_registry and any(map(torch.is_tensor, tree_leaves(value))):
                vars(module)[name] = tree_map_only(torch.Tensor, partial(_placed, device), value)
    return model


def _on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    if isinstance(tensor, torch.nn.Parameter) and tensor.is_cpu:
        return copy.deepcopy(tensor)  # It keeps its class, which may be a lazy or a quantised one.
    data = tensor.detach().to("cpu", copy=True)
    if isinstance(tensor, torch.nn.Parameter):
        return torch.nn.Parameter(data, tensor.requires_grad)
    return data


def _placed(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    is_half = tensor.dtype in (torch.float16, torch.bfloat16)
    return tensor.to(device, torch.float32 if is_half else tensor.dtype)
