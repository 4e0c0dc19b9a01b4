"""Faults of random strength, applied to reference images so that their looks can be learnt."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

from .. import shifts
from ..images.pictures import Views
from ..images.spec import ImageSpec

CLEAN, UNFAMILIAR, OBSTRUCTION = "clean", "unfamiliar content", "local obstruction"
LOOKS = [
    CLEAN,
    "blur",
    "noise",
    "brightness",
    "contrast",
    "colour",
    "compression",
    "geometry",
    OBSTRUCTION,
    UNFAMILIAR,
]
_SHIFTS = {"compression": "jpeg", OBSTRUCTION: "occlusion"}
_FINE = ("blur", "noise", "compression")


def simulate(
    look: str, views: Views, spec: ImageSpec, rng: np.random.Generator
) -> tuple[Views, float]:
    """The views as the fault would leave them, and its strength where that is one number."""
    if look == CLEAN:
        return views, 1.0
    strength, seed = _strength(look, views["pixels"].shape[3], rng), int(rng.integers(2**31))
    variant = _VARIANTS.get(look) if look == UNFAMILIAR or rng.random() < 0.4 else None
    origin = spec.given if spec.detail == "given" and spec.given else spec.form
    shrink = views["pixels"].shape[1] / origin.height if "detail" in views else 1.0
    changed = {}
    for name, x in views.items():
        black, white = spec.range_of(name)
        # Shrinking weakens fine faults, and native crops mostly miss the coarse ones.
        weakened = name == "pixels" and look in _FINE and shrink < 1
        level = strength * shrink if weakened else strength
        if (weakened and look == "compression") or (
            name == "detail" and look in ("geometry", OBSTRUCTION)
        ):
            changed[name] = x
        elif variant:
            step = (white - black) / 255
            levels = variant((x - black) / step, level, np.random.default_rng(seed))
            changed[name] = (black + step * np.rint(levels).clip(0, 255)).astype(np.float32)
        else:
            changed[name] = shifts.apply(
                x, _SHIFTS.get(look, look), level, seed=seed, value_range=(black, white)
            )
    return changed, abs(strength) if isinstance(strength, float) else 1.0


def _strength(look: str, channels: int, rng: np.random.Generator) -> Any:
    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    way = float(rng.choice([-1, 1]))
    if look == "geometry":
        extent = between(0.05, 1) * (rng.random(3) < 0.7)
        flips = rng.random(2) < 0.3
        return shifts.Warp(90 * extent[0], 0.03 + 0.35 * extent[1], 0.0, 0.4 * extent[2], *flips)
    if look == "colour":
        gains = rng.normal(size=channels)
        gains -= gains.mean()
        return between(0.05, 0.5) * gains / np.abs(gains).max()
    return {
        "blur": between(0.4, 3),
        "noise": between(0.8, 110),
        "brightness": way * between(6, 100),
        "contrast": float(np.exp(-between(0.12, 4) if rng.random() < 0.7 else between(0.1, 1))),
        "compression": between(5, 65),
        OBSTRUCTION: between(0.12, 0.6),
    }.get(look, 1.0)


# Other forms that a fault takes. Each maps channels-last images on a 0-255 scale to the same.


def _smeared(x: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Blur along one direction, as motion leaves it; or now and then, sharpening."""
    if rng.random() < 0.25:
        return 2 * x - ndimage.gaussian_filter(x, (0, sigma, sigma, 0))
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    reach = int(2.2 * sigma) + 1
    path = np.outer([np.sin(angle), np.cos(angle)], np.linspace(-2.2, 2.2, 25) * sigma)
    kernel = np.histogram2d(path[0], path[1], 2 * reach + 1, [[-reach - 0.5, reach + 0.5]] * 2)[0]
    return ndimage.convolve(x, kernel[None, ..., None] / kernel.sum())


def _impulses(x: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Noise of about the same energy, in few pixels."""
    shape = (*x.shape[:3], rng.choice([1, x.shape[3]]))
    hit = rng.random(shape) < np.clip((sigma / 150) ** 2, 0.003, 0.3)
    return x + hit * rng.normal(0, 250, shape)


def _exposed(x: np.ndarray, _: Any, rng: np.random.Generator) -> np.ndarray:
    return x * (rng.uniform(0.1, 0.8) if rng.random() < 0.6 else rng.uniform(1.2, 2.5))


def _remixed(x: np.ndarray, _: Any, rng: np.random.Generator) -> np.ndarray:
    """Channels in the wrong order, or a loss of saturation."""
    kept = rng.choice([0, 0.4])
    return x[..., ::-1] if rng.random() < 0.4 else kept * x + (1 - kept) * x.mean(3, keepdims=True)


def _unfamiliar(x: np.ndarray, _: Any, rng: np.random.Generator) -> np.ndarray:
    """Pictures with no camera fault, of things that the reference does not show."""
    n, height, width, _ = x.shape
    way = rng.integers(4)
    if way == 0:
        return 255 - x
    if way == 1:
        return np.maximum(x, np.roll(x, 1, 0)[:, ::-1])
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / max(
        height, width
    )
    noise = rng.normal(size=(n, height, width, 1)) + rng.uniform(0, 0.5) * rng.normal(size=x.shape)
    spectrum = np.fft.rfft2(noise, axes=(1, 2)) / frequency[..., None] ** rng.uniform(1, 2.2)
    field = np.fft.irfft2(spectrum, (height, width), axes=(1, 2))
    return 255 * (
        rng.uniform(0, 0.7) + field / field.std() * (rng.uniform(0.1, 0.3) if way == 2 else 1)
    )


_VARIANTS = {
    "blur": _smeared,
    "noise": _impulses,
    "brightness": _exposed,
    "colour": _remixed,
    UNFAMILIAR: _unfamiliar,
}
