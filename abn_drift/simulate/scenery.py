"""Changes of the scene, which are no fault: light, weather, seasons and unfamiliar content.

A camera's fault acts alike on the whole picture. These act on parts of the scene, each in its own way.
The public functions take and give images as those of `forms` do, and the private ones take one image.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft, ndimage

from .sampling import Rng, log_uniform, smooth_field


def new_conditions(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Put each image under one or two changes of season, sunlight, weather or night."""
    changes = _season, _sunlight, _weather, _night
    out = []
    # Each change has a generator of its own, so that all views of an image get the same changes.
    for image, seed in zip(x, rng.integers(2**31, size=len(x))):
        own = np.random.default_rng(seed)
        for index in sorted(set(own.integers(len(changes), size=own.integers(1, 3)))):
            image = changes[index](image, np.random.default_rng([seed, index]))
        out.append(image)
    return np.stack(out)


def negative(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Swap dark and light."""
    return 255 - x


def overlaid(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Lay the previous image, upside down, over each image."""
    return np.maximum(x, np.roll(x, 1, 0)[:, ::-1])


def random_pattern(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Replace each image with clouds whose spectrum falls off as a photograph's does."""
    n, height, width, _ = x.shape
    frequency = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)) + 1 / max(height, width)
    falloff = (frequency[..., None] ** -rng.uniform(1, 2.2)).astype(np.float32)
    colourfulness = rng.uniform(0, 0.5)
    depth = rng.uniform(0.1, 0.3) if rng.random() < 0.5 else 1
    level = rng.uniform(0, 0.7)

    noise = colourfulness * rng.standard_normal(x.shape, np.float32)
    noise += rng.standard_normal((n, height, width, 1), np.float32)
    pattern = fft.irfft2(fft.rfft2(noise, axes=(1, 2)) * falloff, (height, width), axes=(1, 2))
    return 255 * (level + pattern / pattern.std() * depth)


def _season(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Surfaces of one colour take another, as leaves do, or as the ground does under snow."""
    row, column = (int(rng.random() * side) for side in image.shape[:2])
    difference = (image - image[row, column]) / rng.uniform(10, 40)
    likeness = np.exp(-_grey(np.square(difference)))
    affected = likeness * (_field(image, rng) + rng.uniform(0, 1.5)).clip(0, 1)
    recoloured = (image + rng.uniform(0, 60)) * _tint(image, 0.2, rng) * rng.uniform(0.4, 1.5)
    return image + affected * (recoloured - image)


def _sunlight(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Sun and shade move, and the shade has another colour. The camera sets its exposure to match."""
    sun = _field(image, rng)
    lit = image * np.exp(rng.uniform(0.2, 0.6) * sun) * (1 + sun * (_tint(image, 0.1, rng) - 1))
    exposure = (_quantile(image, 0.97) + 1) / (_quantile(lit, 0.97) + 1)
    return lit * np.float32(exposure)


def _weather(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Mist, rain or cloud hides what is far, and leaves what is near."""
    opacity = (rng.uniform(0.3, 0.8) * (_field(image, rng) + rng.uniform(0.2, 0.9))).clip(0, 1)
    mist = _quantile(image, rng.uniform(0.5, 0.9)) * _tint(image, 0.04, rng)
    return image + opacity * (mist - image)


def _night(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Darkness falls. Lamps, and the ground that they light, lie where the scene has detail."""
    daylight = float(np.exp(rng.uniform(-5, -1.2)))
    lamp_colour = _tint(image, 0.35, rng)
    sky_colour = _tint(image, 0.2, rng)
    sky_glow = log_uniform(0.5, 15, rng)
    ground_light = rng.uniform(0, 2)
    lamp_density = np.exp(rng.uniform(-5.5, -2.5))
    lamp_radius = rng.uniform(0.5, 1.5)

    grey = _grey(image)
    edges = np.abs(np.diff(grey, axis=1, append=grey[:, -1:]))
    side = max(image.shape[1] // 16, 3)
    detail = ndimage.uniform_filter(edges, (side, side, 0))
    built_up = detail / (detail.max() + 1e-3) * np.exp(_field(image, rng) - 1).clip(max=1)
    has_lamp = rng.random(built_up.shape, np.float32) < lamp_density * built_up
    lamps = np.where(has_lamp, np.float32(1500 * lamp_radius**2), np.float32(0))
    lamps = ndimage.gaussian_filter(lamps, (lamp_radius, lamp_radius, 0))

    natural = (sky_glow + daylight * image) * sky_colour
    artificial = (ground_light * built_up**2 * image + lamps) * lamp_colour
    return natural + artificial


def _tint(image: np.ndarray, spread: float, rng: Rng) -> np.ndarray:
    """Draw a gain for each channel. They vary mostly from warm to cold."""
    channels = image.shape[2]
    warmth = rng.normal() * np.linspace(1, -1, channels)
    if channels == 1:
        warmth[:] = 0
    return np.exp(spread * (warmth + 0.3 * rng.normal(size=channels))).astype(np.float32)


def _field(image: np.ndarray, rng: Rng) -> np.ndarray:
    return smooth_field(image.shape[0], image.shape[1], rng)


def _grey(image: np.ndarray) -> np.ndarray:
    channels = image.shape[2]
    return image @ np.full((channels, 1), 1 / channels, np.float32)


def _quantile(image: np.ndarray, share: float) -> float:
    """Return about the level that a share of the values lies under."""
    values = image[::4, ::4].ravel()
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])
