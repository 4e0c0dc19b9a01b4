"""The faults that fitting simulates: the forms that each takes, and its range of strengths."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from .. import shifts

Rng = np.random.Generator
# A form maps channels-last images on a 0-255 scale, and a strength, to such images.
Form = Callable[[np.ndarray, Any, Rng], np.ndarray]
Strength = Callable[[Rng, int], Any]

CLEAN, UNFAMILIAR, OBSTRUCTION = "clean", "unfamiliar content", "local obstruction"


class FaultKind(NamedTuple):
    """`strength` draws one for images of so many channels. `chances` are those of the `forms`.

    `scale` is "fine" for faults that shrinking weakens and "coarse" for those that native crops miss.
    """

    name: str
    forms: tuple[Form, ...]
    strength: Strength
    scale: str = ""
    chances: tuple[float, ...] | None = None
    is_encoder: bool = False
    least_channels: int = 1


def _between(low: float, high: float, rng: Rng) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _range(low: float, high: float) -> Strength:
    return lambda rng, _: _between(low, high, rng)


def _offset(rng: Rng, _: int) -> float:
    return float(rng.choice([-1, 1])) * _between(6, 100, rng)


def _factor(rng: Rng, _: int) -> float:
    return float(np.exp(-_between(0.12, 4, rng) if rng.random() < 0.7 else _between(0.1, 1, rng)))


def _gains(rng: Rng, channels: int) -> np.ndarray:
    gains = rng.normal(size=channels)
    gains -= gains.mean()
    return _between(0.05, 0.5, rng) * gains / np.abs(gains).max()


def _warp(rng: Rng, _: int) -> shifts.Warp:
    extent = _between(0.05, 1, rng) * (rng.random(3) < 0.7)
    flips = rng.random(2) < 0.3
    return shifts.Warp(90 * extent[0], 0.03 + 0.35 * extent[1], 0.0, 0.4 * extent[2], *flips)


def _smeared(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Blur along one direction, as motion leaves it."""
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    reach = int(2.2 * sigma) + 1
    path = np.outer([np.sin(angle), np.cos(angle)], np.linspace(-2.2, 2.2, 25) * sigma)
    kernel = np.histogram2d(path[0], path[1], 2 * reach + 1, [[-reach - 0.5, reach + 0.5]] * 2)[0]
    return ndimage.convolve(x, kernel[None, ..., None] / kernel.sum())


def _sharpened(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    return 2 * x - ndimage.gaussian_filter(x, (0, sigma, sigma, 0))


def _impulses(x: np.ndarray, sigma: float, rng: Rng) -> np.ndarray:
    """Noise of about the same energy, in few pixels."""
    shape = (*x.shape[:3], rng.choice([1, x.shape[3]]))
    hit = rng.random(shape) < np.clip((sigma / 150) ** 2, 0.003, 0.3)
    return x + hit * 250 * rng.standard_normal(shape, np.float32)


def _gained(x: np.ndarray, gain: float, rng: Rng) -> np.ndarray:
    return x * gain


def _exposed(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    return x * (rng.uniform(0.1, 0.8) if rng.random() < 0.6 else rng.uniform(1.2, 2.5))


def _veiled(x: np.ndarray, factor: float, rng: Rng) -> np.ndarray:
    """Scattered light, which takes the scene's own colour."""
    return factor * x + (1 - factor) * x.mean((1, 2), keepdims=True)


def _remixed(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Channels in the wrong order, or a loss of saturation."""
    kept = rng.choice([0, 0.4])
    return x[..., ::-1] if rng.random() < 0.4 else kept * x + (1 - kept) * x.mean(3, keepdims=True)


def _nudged(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """A move by whole pixels, which leaves none of the blur of interpolation to be learnt."""
    angle, size = rng.uniform(0, 2 * np.pi), np.array(x.shape[1:3])
    length = max(_between(0.008, 0.15, rng) * size.max(), 1)
    moves = np.rint(length * np.array([np.sin(angle), np.cos(angle)])).astype(int)
    rows, columns = ((np.arange(side) + move).clip(0, side - 1) for side, move in zip(size, moves))
    return x[:, rows][:, :, columns]


def _unfamiliar(x: np.ndarray, _: Any, rng: Rng) -> np.ndarray:
    """Pictures with no camera fault, of things that the reference does not show."""
    n, height, width, _ = x.shape
    way = rng.integers(4)
    if way == 0:
        return 255 - x
    if way == 1:
        return np.maximum(x, np.roll(x, 1, 0)[:, ::-1])
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency += 1 / max(height, width)
    noise = rng.normal(size=(n, height, width, 1)) + rng.uniform(0, 0.5) * rng.normal(size=x.shape)
    spectrum = np.fft.rfft2(noise, axes=(1, 2)) / frequency[..., None] ** rng.uniform(1, 2.2)
    field = np.fft.irfft2(spectrum, (height, width), axes=(1, 2))
    depth = rng.uniform(0.1, 0.3) if way == 2 else 1
    return 255 * (rng.uniform(0, 0.7) + field / field.std() * depth)


_blur, _noise, _geometry, _brightness, _contrast, _colour, _jpeg, _occlusion = (
    form for form, _ in shifts.KINDS.values()
)

# What the classifier of causes tells apart, over all the strengths that it may meet.
CAUSES = (
    FaultKind(CLEAN, (), _range(1, 1)),
    FaultKind("blur", (_blur, _smeared, _sharpened), _range(0.4, 3), "fine", (0.6, 0.3, 0.1)),
    FaultKind("noise", (_noise, _impulses), _range(0.8, 110), "fine", (0.6, 0.4)),
    FaultKind("brightness", (_brightness, _exposed), _offset, chances=(0.6, 0.4)),
    FaultKind("contrast", (_contrast,), _factor),
    FaultKind("colour", (_colour, _remixed), _gains, chances=(0.6, 0.4), least_channels=2),
    FaultKind("compression", (_jpeg,), _range(5, 65), is_encoder=True),
    FaultKind("geometry", (_geometry,), _warp, "coarse"),
    FaultKind(OBSTRUCTION, (_occlusion,), _range(0.12, 0.6), "coarse"),
    FaultKind(UNFAMILIAR, (_unfamiliar,), _range(1, 1)),
)

# What the fault scores look for. Each goes one way, as a linear score must, and is faint, since a
# strong fault teaches a score nothing.
SCORED = (
    FaultKind("blur", (_blur, _smeared), _range(0.45, 2), "fine"),
    FaultKind("noise", (_noise,), _range(2, 16), "fine"),
    FaultKind("impulses", (_impulses,), _range(5, 40), "fine"),
    FaultKind("brighter", (_gained,), _range(1.15, 2)),
    FaultKind("darker", (_gained,), _range(0.4, 0.87)),
    FaultKind("haze", (_contrast, _veiled), _range(0.45, 0.87)),
    FaultKind("harsh contrast", (_contrast,), _range(1.15, 2)),
    FaultKind("compression", (_jpeg,), _range(10, 60), is_encoder=True),
    FaultKind("geometry", (_geometry, _nudged), _warp, "coarse"),
)
