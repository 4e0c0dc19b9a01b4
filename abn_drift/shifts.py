"""Seeded simulations of the ways in which images go wrong.

>>> import numpy as np
>>> from abn_drift import shifts
>>> x = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), dtype=np.uint8)
>>> shifts.apply(x, "blur", "medium", share=0.5).shape
(20, 32, 32, 3)
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from .images.form import Form, Range, as_array, as_pixels

STRENGTHS = ("small", "medium", "large")
_CHUNK_VALUES = 4_000_000


class Warp(NamedTuple):
    """Bounds of a random affine map. Angles are in degrees, `shift` and `zoom` are fractions."""

    rotation: float = 0.0
    shift: float = 0.0
    shear: float = 0.0
    zoom: float = 0.0
    flip_horizontal: bool = False
    flip_vertical: bool = False


# Each simulation maps channels-last floats on a 0-255 scale to the same.


def _blur(x: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return ndimage.gaussian_filter(x, (0, sigma, sigma, 0))


def _noise(x: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    return x + sigma * rng.standard_normal(x.shape, np.float32)


def _geometry(x: np.ndarray, warp: Warp, rng: np.random.Generator) -> np.ndarray:
    if not isinstance(warp, Warp):
        raise ValueError(f"Expected one of {STRENGTHS} or a shifts.Warp, got {warp!r}.")
    out, size = np.empty_like(x), np.array(x.shape[1:3])
    for i, (turn, shear, *rest) in enumerate(rng.uniform(-1, 1, (len(x), 8))):
        move, zoom, coins = np.reshape(rest, (3, 2))
        a, s = np.radians([turn * warp.rotation, shear * warp.shear])
        flips = np.where((coins < 0) & [warp.flip_vertical, warp.flip_horizontal], -1, 1)
        rotation = np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]])
        matrix = rotation @ [[1, -np.sin(s)], [0, np.cos(s)]] * (1 + zoom * warp.zoom) * flips
        offset = (size - 1) / 2 - matrix @ (size - 1) / 2 + rotation @ (move * warp.shift * size)
        for c in range(x.shape[3]):
            ndimage.affine_transform(
                x[i, ..., c], matrix, offset, output=out[i, ..., c], order=1, mode="nearest"
            )
    return out


def _brightness(x: np.ndarray, levels: float, rng: np.random.Generator) -> np.ndarray:
    return x + levels


def _contrast(x: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    return factor * x + (1 - factor) * x.mean((1, 2, 3), keepdims=True)


def _colour(x: np.ndarray, gain: Any, rng: np.random.Generator) -> np.ndarray:
    if x.shape[3] < 2:
        raise ValueError("Expected colour images for a colour cast, got one channel.")
    return x * (1 + (gain if np.ndim(gain) else gain * np.linspace(1, -1, x.shape[3])))


def _jpeg(x: np.ndarray, quality: int, rng: np.random.Generator) -> np.ndarray:
    def recode(pixels: np.ndarray) -> np.ndarray:
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "JPEG", quality=int(quality))
        return np.asarray(Image.open(buffer))

    pixels = np.rint(x).clip(0, 255).astype(np.uint8)
    if x.shape[3] == 3:
        return np.stack([recode(image) for image in pixels])
    return np.stack([np.dstack([recode(p) for p in image.transpose(2, 0, 1)]) for image in pixels])


def _occlusion(x: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    height, width = (max(1, round(side * size)) for size in x.shape[1:3])
    top, left = (rng.uniform(0.2, 0.8, 2) * np.subtract(x.shape[1:3], (height, width))).astype(int)
    out = x.copy()
    out[:, top : top + height, left : left + width] = rng.uniform(40, 215)
    return out


KINDS: dict[str, tuple[Callable[..., np.ndarray], tuple[Any, Any, Any]]] = {
    "blur": (_blur, (0.5, 1, 2)),
    "noise": (_noise, (1, 10, 100)),
    "geometry": (
        _geometry,
        (
            Warp(10, 0.05, 0.1, 0.1),
            Warp(40, 0.2, 0.2, 0.2, True),
            Warp(90, 0.4, 0.3, 0.4, True, True),
        ),
    ),
    "brightness": (_brightness, (8, 32, 80)),
    "contrast": (_contrast, (0.85, 0.6, 0.3)),
    "colour": (_colour, (0.04, 0.15, 0.4)),
    "jpeg": (_jpeg, (60, 25, 8)),
    "occlusion": (_occlusion, (0.1, 0.25, 0.5)),
}


def kinds_for(channels: int) -> list[str]:
    """The kinds that apply to images with this many channels."""
    return [kind for kind in KINDS if channels > 1 or kind != "colour"]


def chosen(n: int, share: float, seed: int = 0) -> np.ndarray:
    """The indices, among `n` images, that `apply` changes for this share and seed."""
    if not 0 <= share <= 1:
        raise ValueError(f"Expected a share from 0 to 1, got {share!r}. For 10%, pass 0.1.")
    return np.sort(np.random.default_rng(seed).permutation(n)[: round(share * n)])


def apply(
    x: Any,
    kind: str,
    strength: Any = "medium",
    *,
    share: float = 1.0,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
) -> np.ndarray:
    """Return a copy of the images in which a share is shifted.

    Parameters
    ----------
    x : array of shape (n, h, w), (n, h, w, c) or (n, c, h, w)
        The result has the same shape and dtype. Whole numbers stay whole.
    kind : str
        "blur", "noise", "geometry", "brightness", "contrast", "colour", "jpeg" or "occlusion".
    strength : "small", "medium", "large" or a value, default "medium"
        A value is: blur's sigma in pixels; noise's sigma, or the brightness added, on a 0-255
        scale; a `Warp`; contrast's factor; colour's gain on the first channel against the last, or
        one gain per channel; JPEG's quality; the side of the occluding patch, which has one place
        in all images, as a fraction of the frame.
    share : float, default 1.0
        The fraction of the images to shift. `chosen` tells which.
    seed : int, default 0
    value_range : (black, white), optional
        Results are clipped to it. The default is 0-255 for uint8, else what the values suggest.
    """
    if kind not in KINDS:
        raise ValueError(
            f"Expected a kind among {list(KINDS)}, got {kind!r}. For classes, call `imbalance`."
        )
    simulate, levels = KINDS[kind]
    level = _level(strength, levels)
    out = np.array(as_array(x))
    form = Form.of(out)
    images, indices = form.channels_last(out), chosen(len(out), share, seed)
    if not len(indices):
        return out
    seen = Range.of(as_pixels(images), range(len(out)))
    form = form if out.dtype == np.uint8 else form.with_range(seen)
    black, white = value_range or (form.black, form.white)
    unit = (white - black) / 255
    step = max(1, _CHUNK_VALUES // images[0].size)
    for start in range(0, len(indices), step):
        part = indices[start : start + step]
        # A patch keeps its place from chunk to chunk; other draws are fresh.
        rng = np.random.default_rng([seed, 1 if kind == "occlusion" else start + 1])
        shifted = simulate((images[part].astype(np.float32) - black) / unit, level, rng)
        shifted = np.clip(shifted, 0, 255) * unit + black
        rounded = out.dtype.kind != "f" or (seen.whole and white - black > 1)
        images[part] = np.rint(shifted) if rounded else shifted
    return out


def imbalance(y: Any, strength: Any = "medium", *, label: Any = None, seed: int = 0) -> np.ndarray:
    """Return the indices that remain when part of one class is removed.

    Parameters
    ----------
    y : array of shape (n,)
    strength : "small", "medium", "large" or a fraction, default "medium"
        How much of the class goes: 10%, 50%, 100% or the fraction.
    label : optional
        The class; by default the first in sorted order.
    seed : int, default 0
    """
    y = as_array(y).ravel()
    members = np.flatnonzero(y == (np.unique(y)[0] if label is None else label))
    if not len(members):
        raise ValueError(f"Expected a label among {np.unique(y).tolist()}, got {label!r}.")
    removed = members[chosen(len(members), _level(strength, (0.1, 0.5, 1.0)), seed)]
    return np.delete(np.arange(len(y)), removed)


def _level(strength: Any, levels: tuple[Any, ...]) -> Any:
    if not isinstance(strength, str):
        return strength
    if strength not in STRENGTHS:
        raise ValueError(f"Expected a strength among {STRENGTHS}, or a value, got {strength!r}.")
    return levels[STRENGTHS.index(strength)]
