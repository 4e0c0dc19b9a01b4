"""Picks a PyTorch device, and moves images to it."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch


def pick_device(device: Any) -> torch.device:
    """Return the named device, or raise a ValueError if it is absent. None is a GPU if there is one."""
    if not device:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        picked = torch.device(str(device).lower().replace("gpu", "cuda"))
    except RuntimeError:
        raise ValueError(f"Expected device 'cpu', 'cuda' or 'cuda:N', got {device!r}.") from None
    if picked.type == "cuda" and (picked.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"Got device={device!r}, but PyTorch sees {torch.cuda.device_count()} GPUs. "
            "Pass device='cpu', or install a CUDA build of PyTorch."
        )
    try:
        torch.empty(0, device=picked)
    except (RuntimeError, AssertionError, ImportError):  # Each kind of device fails in its own way.
        raise ValueError(
            f"Got device={device!r}, but this PyTorch has no such device. Pass device='cpu'."
        ) from None
    return picked


def upload(x: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy an array of any strides to the device, as float32. Bytes become floats only there."""
    return torch.from_numpy(np.array(x, order="C")).to(device).float()


def to_tensor(x: np.ndarray, device: torch.device) -> torch.Tensor:
    """Upload channels-last images as (n, channels, height, width), keeping their layout in memory."""
    return upload(x, device).permute(0, 3, 1, 2)
