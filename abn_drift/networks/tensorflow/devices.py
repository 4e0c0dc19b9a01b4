"""Picks a TensorFlow device."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def pick_device(device: Any) -> str:
    """Return a name like "/GPU:0", or raise a ValueError if that is absent. None is a GPU if there is one."""
    if not device:
        device = "gpu" if _count_gpus() else "cpu"
    name = str(device).lower().replace("cuda", "gpu").removeprefix("/").removeprefix("device:")
    kind, _, index = name.partition(":")
    index = index or "0"
    if kind not in ("cpu", "gpu") or not index.isdigit():
        raise ValueError(f"Expected device 'cpu', 'gpu' or 'gpu:N', got {device!r}.")
    if kind == "gpu" and int(index) >= _count_gpus():
        raise ValueError(
            f"Got device={device!r}, but TensorFlow sees {_count_gpus()} GPUs. "
            "Pass device='cpu', or install tensorflow[and-cuda]."
        )
    return f"/{kind.upper()}:{index}"


def _count_gpus() -> int:
    """Count the GPUs. That initialises them, so it must not be done when the CPU is asked for."""
    return len(tf.config.list_logical_devices("GPU"))
