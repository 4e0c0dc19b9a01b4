"""The faults that fitting simulates: the forms that each takes, and its range of strengths."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import shifts
from . import forms, weather
from .forms import Rng, between

Form = Callable[[np.ndarray, Any, Rng], np.ndarray]
Strength = Callable[[Rng, int], Any]

CLEAN, UNFAMILIAR, CONDITIONS = "clean", "unfamiliar content", "new conditions"
OBSTRUCTION, GEOMETRY, HAZE, UNSURE = "local obstruction", "geometry", "haze", "unsure"
NO_FAULT = CLEAN, UNFAMILIAR, CONDITIONS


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


def _range(low: float, high: float) -> Strength:
    return lambda rng, _: between(low, high, rng)


def _offset(rng: Rng, _: int) -> float:
    return float(rng.choice([-1, 1])) * between(6, 100, rng)


def _factor(rng: Rng, _: int) -> float:
    return float(np.exp(-between(0.12, 4, rng) if rng.random() < 0.7 else between(0.1, 1, rng)))


def _gains(rng: Rng, channels: int) -> np.ndarray:
    gains = rng.normal(size=channels)
    gains -= gains.mean()
    return between(0.05, 0.5, rng) * gains / np.abs(gains).max()


def _warp(rng: Rng, _: int) -> shifts.Warp:
    extent = between(0.05, 1, rng) * (rng.random(3) < 0.7)
    flips = rng.random(2) < 0.3
    return shifts.Warp(90 * extent[0], 0.03 + 0.35 * extent[1], 0.0, 0.4 * extent[2], *flips)


_blur, _noise, _geometry, _brightness, _contrast, _colour, _jpeg, _occlusion = (
    form for form, _ in shifts.KINDS.values()
)


def causes(is_feed: bool) -> list[FaultKind]:
    """What the classifier of causes tells apart, over all the strengths that it may meet.

    A kind that is listed twice gets twice the examples. Haze and lowered contrast can leave the very same
    pixels: on a camera's feed the glass is the likelier cause, and on separate images the processing.
    """
    blurs = _blur, forms.smeared, forms.sharpened
    if is_feed:
        veils = [
            FaultKind(HAZE, (forms.whitened, forms.veiled, _contrast), _range(0.3, 0.85)),
            FaultKind(HAZE, (forms.misted,), _range(0.25, 0.75)),
            FaultKind("contrast", (_contrast,), _range(1.15, 2.7)),
        ]
    else:
        veils = [
            FaultKind(HAZE, (forms.whitened, forms.misted), _range(0.25, 0.75)),
            FaultKind("contrast", (_contrast,), _factor),
            FaultKind("contrast", (_contrast,), _range(0.4, 0.87)),
        ]
    return [
        FaultKind("blur", blurs, _range(0.4, 5), "fine", (0.6, 0.3, 0.1)),
        FaultKind("noise", (_noise, forms.impulses), _range(0.8, 110), "fine", (0.6, 0.4)),
        FaultKind("brightness", (_brightness, forms.toned), _offset),
        FaultKind("brightness", (forms.exposed,), _range(1, 1)),
        *veils,
        FaultKind("colour", (_colour, forms.remixed), _gains, "", (0.6, 0.4), least_channels=2),
        FaultKind("compression", (_jpeg,), _range(5, 65), is_encoder=True),
        FaultKind("compression", (forms.predicted,), _range(18, 200), is_encoder=True),
        FaultKind(GEOMETRY, (_geometry, forms.nudged, forms.flipped), _warp, "", (0.45, 0.35, 0.2)),
        FaultKind(OBSTRUCTION, (_occlusion, forms.covered), _range(0.1, 0.6), "coarse", (0.6, 0.4)),
        FaultKind(OBSTRUCTION, (forms.smudged,), _range(0.12, 0.45), "coarse"),
        FaultKind(UNSURE, (forms.corrupted,), _range(1, 1)),
        FaultKind(UNFAMILIAR, (forms.unfamiliar,), _range(1, 1)),
        *[FaultKind(CONDITIONS, (weather.changed,), _range(1, 1))] * (1 + is_feed),
    ]


# What the fault scores look for. Each goes one way, as a linear score must, and is faint, since a
# strong fault teaches a score nothing.
SCORED = (
    FaultKind("blur", (_blur, forms.smeared), _range(0.45, 2), "fine"),
    FaultKind("noise", (_noise,), _range(2, 16), "fine"),
    FaultKind("impulses", (forms.impulses,), _range(5, 40), "fine"),
    FaultKind("brighter", (forms.gained,), _range(1.15, 2)),
    FaultKind("darker", (forms.gained,), _range(0.4, 0.87)),
    FaultKind("haze", (_contrast, forms.veiled), _range(0.45, 0.87)),
    FaultKind("harsh contrast", (_contrast,), _range(1.15, 2)),
    FaultKind("compression", (_jpeg,), _range(10, 60), is_encoder=True),
    FaultKind("geometry", (_geometry, forms.nudged), _warp, "coarse"),
)
