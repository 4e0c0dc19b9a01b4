"""Faults of random strength, applied to reference images so that their looks can be learnt."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import shifts
from ..images.reader import Reader, Views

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
    look: str, views: Views, reader: Reader, rng: np.random.Generator
) -> tuple[Views, float]:
    """The views as the fault would leave them, and its strength where that is one number."""
    if look == CLEAN:
        return views, 1.0
    strength, seed = _strength(look, views["pixels"].shape[3], rng), int(rng.integers(2**31))
    variant = rng.random()
    origin = reader.given if reader.detail == "given" and reader.given else reader.form
    shrink = views["pixels"].shape[1] / origin.height if "detail" in views else 1.0
    changed = {}
    for name, x in views.items():
        black, white = reader.range_of(name)
        # Shrinking weakens fine faults, and native crops mostly miss the coarse ones.
        weakened = name == "pixels" and look in _FINE and shrink < 1
        if look == UNFAMILIAR:
            changed[name] = _unfamiliar(x, black, white, np.random.default_rng(seed))
        elif look in ("brightness", "colour") and variant < 0.3:
            mixed = (x - black) @ _mixing(look, x.shape[3], np.random.default_rng(seed))
            step = (white - black) / 255
            changed[name] = (black + step * np.rint(mixed / step).clip(0, 255)).astype(np.float32)
        elif (weakened and look == "compression") or (
            name == "detail" and look in ("geometry", OBSTRUCTION)
        ):
            changed[name] = x
        else:
            level = strength * shrink if weakened else strength
            moved = shifts.apply(
                x, _SHIFTS.get(look, look), level, seed=seed, value_range=(black, white)
            )
            sharpen = look == "blur" and variant < 0.15
            changed[name] = np.clip(2 * x - moved, black, white) if sharpen else moved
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


def _mixing(look: str, channels: int, rng: np.random.Generator) -> np.ndarray:
    """A change of exposure; or a loss of saturation, or channels in the wrong order."""
    same = np.eye(channels)
    if look == "brightness":
        return same * (rng.uniform(0.1, 0.8) if rng.random() < 0.6 else rng.uniform(1.2, 2.5))
    kept = rng.choice([0, 0.4])
    return same[::-1] if rng.random() < 0.4 else kept * same + (1 - kept) / channels


def _unfamiliar(x: np.ndarray, black: float, white: float, rng: np.random.Generator) -> np.ndarray:
    """Pictures with no camera fault, of things that the reference does not show."""
    n, height, width, channels = x.shape
    way = rng.integers(4)
    if way == 0:
        return black + white - x
    if way == 1:
        return np.maximum(x, np.roll(x, 1, 0)[:, ::-1])
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / max(
        height, width
    )
    noise = rng.normal(size=(n, height, width, 1)) + rng.uniform(0, 0.5) * rng.normal(size=x.shape)
    spectrum = np.fft.rfft2(noise, axes=(1, 2)) / frequency[..., None] ** rng.uniform(1, 2.2)
    field = np.fft.irfft2(spectrum, (height, width), axes=(1, 2))
    field = rng.uniform(0, 0.7) + field / field.std() * (rng.uniform(0.1, 0.3) if way == 2 else 1)
    return (black + (white - black) * np.rint(255 * field.clip(0, 1)) / 255).astype(np.float32)
