"""Draws the strengths of simulated faults.

Each sampler takes a random generator and the images' number of channels, and returns the strength that a
function of `forms` takes.
"""

from __future__ import annotations

import numpy as np

from .base import StrengthSampler
from .forms import Warp
from .sampling import Rng, log_uniform


def between(low: float, high: float) -> StrengthSampler:
    """Return a sampler that is log-uniform between two strengths."""
    return lambda rng, channels: log_uniform(low, high, rng)


def any_warp(rng: Rng, channels: int) -> Warp:
    """Draw the bounds of a warp that has some of a turn, a move and a zoom, and now and then flips."""
    turn, move, zoom = np.where(rng.random(3) < 0.7, log_uniform(0.05, 1, rng), 0)
    horizontal, vertical = rng.random(2) < 0.3
    shift = 0.03 + 0.35 * move  # It always moves a little, so that no example is clean.
    return Warp(
        rotation=90 * turn,
        shift=shift,
        zoom=0.4 * zoom,
        flip_horizontal=horizontal,
        flip_vertical=vertical,
    )


def any_offset(rng: Rng, channels: int) -> float:
    """Draw a number of levels by which to brighten or to darken."""
    return float(rng.choice([-1, 1])) * log_uniform(6, 100, rng)


def any_exposure(rng: Rng, channels: int) -> float:
    """Draw a gain that underexposes or overexposes."""
    if rng.random() < 0.4:
        return rng.uniform(0.1, 0.8)
    return log_uniform(1.2, 2.5, rng)


def any_contrast(rng: Rng, channels: int) -> float:
    """Draw a factor that mostly lowers the contrast, and is more often near 1 than far from it."""
    if rng.random() < 0.7:
        return float(np.exp(-log_uniform(0.12, 4, rng)))
    return float(np.exp(log_uniform(0.1, 1, rng)))


def any_cast(rng: Rng, channels: int) -> np.ndarray:
    """Draw an extra gain for each channel. The gains add up to 0, so the brightness stays about the same."""
    gains = rng.standard_normal(channels, np.float32)
    gains -= gains.mean()
    return log_uniform(0.05, 0.5, rng) * gains / np.abs(gains).max()
