"""Seeded simulations of the ways in which images go wrong.

>>> import numpy as np
>>> from abn_drift import shifts
>>> x = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), dtype=np.uint8)
>>> shifts.apply(x, "blur", "medium", share=0.5).shape
(20, 32, 32, 3)
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .images.form import Form, Range, as_array, as_pixels
from .simulate import kinds
from .simulate.forms import Warp

__all__ = ["KINDS", "STRENGTHS", "Warp", "apply", "chosen", "imbalance", "kinds_for"]

KINDS = {kind.shift.name: kind.shift for kind in kinds.KINDS.values() if kind.shift}
STRENGTHS = ("small", "medium", "large")
_REMOVED_SHARES = (0.1, 0.5, 1.0)  # Of a class, at each of the strengths.
_CHUNK_VALUES = 4_000_000  # So many pixel values are shifted at a time, which bounds the memory.


def kinds_for(channels: int) -> list[str]:
    """Return the kinds that apply to images with this many channels."""
    return [name for name, shift in KINDS.items() if shift.min_channels <= channels]


def chosen(n: int, share: float, seed: int = 0) -> np.ndarray:
    """Return the indices, among `n` images, that `apply` changes for this share and seed."""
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
    level = _level(strength, KINDS[kind].strengths)
    if kind == "geometry" and not isinstance(level, Warp):
        raise ValueError(f"Expected one of {STRENGTHS} or a shifts.Warp, got {level!r}.")
    out = np.array(as_array(x))
    form = Form.of(out)
    images = form.channels_last(out)
    indices = chosen(len(out), share, seed)
    if not len(indices):
        return out

    seen = Range.of(as_pixels(images), range(len(out)))
    if out.dtype != np.uint8:
        form = form.with_range(seen)
    black, white = value_range or (form.black, form.white)
    one_level = (white - black) / 255
    holds_whole_numbers = out.dtype.kind != "f" or (seen.whole and white - black > 1)
    chunk_size = max(1, _CHUNK_VALUES // images[0].size)
    for start in range(0, len(indices), chunk_size):
        chunk = indices[start : start + chunk_size]
        # A patch keeps its place from chunk to chunk. Everything else is drawn afresh.
        rng = np.random.default_rng([seed, 1 if kind == "occlusion" else start + 1])
        levels = (images[chunk].astype(np.float32) - black) / one_level
        shifted = np.clip(KINDS[kind].form(levels, level, rng), 0, 255) * one_level + black
        images[chunk] = np.rint(shifted) if holds_whole_numbers else shifted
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
    removed = members[chosen(len(members), _level(strength, _REMOVED_SHARES), seed)]
    return np.delete(np.arange(len(y)), removed)


def _level(strength: Any, levels: tuple[Any, ...]) -> Any:
    if not isinstance(strength, str):
        return strength
    if strength not in STRENGTHS:
        raise ValueError(f"Expected a strength among {STRENGTHS}, or a value, got {strength!r}.")
    return levels[STRENGTHS.index(strength)]
