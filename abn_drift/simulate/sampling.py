"""Random numbers and random surfaces that several simulations use."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

Rng = np.random.Generator

_WAVES = 5  # Cosines along each side of a smooth field. So few keep it free of fine detail.


def log_uniform(low: float, high: float, rng: Rng) -> float:
    """Draw a number whose logarithm is uniform, so that faint and strong faults are equally common."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_field(height: int, width: int, rng: Rng) -> np.ndarray:
    """Draw a smooth surface of shape (height, width, 1), with mean 0 and standard deviation 1."""
    frequency = np.add.outer(np.arange(_WAVES), np.arange(_WAVES))
    amplitudes = (rng.normal(size=frequency.shape) / (1 + frequency) ** 1.5).astype(np.float32)
    surface = _cosines(height) @ amplitudes @ _cosines(width).T
    surface -= surface.mean()
    return surface[..., None] / (surface.std() + np.float32(1e-6))


@lru_cache(maxsize=16)
def _cosines(length: int) -> np.ndarray:
    return np.cos(np.outer(np.linspace(0, np.pi, length), np.arange(_WAVES))).astype(np.float32)
