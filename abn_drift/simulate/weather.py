"""Simulated changes of light, weather and season, which are no fault.

A camera's fault acts alike on the whole picture. These act on parts of the scene, each in its own way.
They take and give channels-last images on a 0-255 scale.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

from .forms import Rng, between, field


def changed(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Each image under one or two changes."""
    out = []
    for image, seed in zip(x, rng.integers(2**31, size=len(x))):
        own = np.random.default_rng(seed)
        for way in sorted(set(own.integers(len(_WAYS), size=own.integers(1, 3)))):
            image = _WAYS[way](image, np.random.default_rng([seed, way]))
        out.append(image)
    return np.stack(out)


def _tint(x: np.ndarray, spread: float, rng: Rng) -> np.ndarray:
    """Gains for the channels, mostly from warm to cold."""
    channels = x.shape[2]
    warmth = np.linspace(1, -1, channels) * rng.normal() * (channels > 1)
    return np.exp(spread * (warmth + 0.3 * rng.normal(size=channels))).astype(np.float32)


def _season(x: np.ndarray, rng: Rng) -> np.ndarray:
    """Surfaces of one colour take another, as leaves do, or as the ground does under snow."""
    row, column = (int(rng.random() * side) for side in x.shape[:2])
    likeness = np.exp(-np.square((x - x[row, column]) / rng.uniform(10, 40)).mean(2, keepdims=True))
    mask = likeness * (field(x, rng) + rng.uniform(0, 1.5)).clip(0, 1)
    return x + mask * ((x + rng.uniform(0, 60)) * _tint(x, 0.2, rng) * rng.uniform(0.4, 1.5) - x)


def _light(x: np.ndarray, rng: Rng) -> np.ndarray:
    """Sun and shade move, and the shade has another colour. The camera sets its exposure to match."""
    sun = field(x, rng)
    lit = x * np.exp(rng.uniform(0.2, 0.6) * sun) * (1 + sun * (_tint(x, 0.1, rng) - 1))
    before, after = (np.quantile(each[::4, ::4], 0.97) + 1 for each in (x, lit))
    return lit * np.float32(before / after)


def _weather(x: np.ndarray, rng: Rng) -> np.ndarray:
    """Mist, rain or cloud hides what is far, and leaves what is near."""
    hidden = (rng.uniform(0.3, 0.8) * (field(x, rng) + rng.uniform(0.2, 0.9))).clip(0, 1)
    grey = np.quantile(x[::4, ::4], rng.uniform(0.5, 0.9)) * _tint(x, 0.04, rng)
    return x + hidden * (grey.astype(np.float32) - x)


def _night(x: np.ndarray, rng: Rng) -> np.ndarray:
    """Darkness, with lamps and the ground that they light. Both lie where the scene has detail."""
    dark, warm, sky = np.exp(rng.uniform(-5, -1.2)), _tint(x, 0.35, rng), _tint(x, 0.2, rng)
    grey, side = x.mean(2, keepdims=True), max(x.shape[1] // 16, 3)
    detail = ndimage.uniform_filter(np.abs(np.diff(grey, axis=1, append=grey[:, -1:])), side)
    where = detail / (detail.max() + 1e-3) * np.exp(field(x, rng) - 1).clip(max=1)
    lit, density = rng.uniform(0, 2), np.exp(rng.uniform(-5.5, -2.5))
    width, floor = rng.uniform(0.5, 1.5), between(0.5, 15, rng)
    lamps = (rng.random(where.shape, np.float32) < density * where) * np.float32(1500 * width**2)
    glow = ndimage.gaussian_filter(lamps, (width, width, 0))
    return (floor + float(dark) * x) * sky + (lit * where**2 * x + glow) * warm


_WAYS = (_season, _light, _weather, _night)
