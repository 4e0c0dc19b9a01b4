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
    """List the kinds of shift that apply to images with this many channels.

    Parameters
    ----------
    channels : int
        1 for grey images, which can have no shift of colour, and 3 for RGB.

    Returns
    -------
    list of str
        Names that `apply` takes as its `kind`.
    """
    return [name for name, shift in KINDS.items() if shift.min_channels <= channels]


def chosen(n: int, share: float, seed: int = 0) -> np.ndarray:
    """Tell which images `apply` shifts, for a share and a seed.

    Parameters
    ----------
    n : int
        The number of images.
    share : float
        The fraction of them to shift, from 0 to 1.
    seed : int, default 0
        The seed that is given to `apply`.

    Returns
    -------
    ndarray of shape (round(share * n),)
        The indices of the shifted images, in rising order.
    """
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
    """Shift all of some images, or a share of them.

    Parameters
    ----------
    x : array-like
        The images, of shape (n, height, width), (n, height, width, channels) or
        (n, channels, height, width). They are left as they are.
    kind : str
        "blur", "noise", "geometry", "brightness", "contrast", "colour", "jpeg" or "occlusion".
    strength : {"small", "medium", "large"} or a value, default "medium"
        What a value means depends on the kind:

        - "blur": the standard deviation of a Gaussian, in pixels.
        - "noise": its standard deviation, on a scale of 0-255.
        - "geometry": a `Warp`.
        - "brightness": the amount to add, on a scale of 0-255.
        - "contrast": the factor to multiply it by.
        - "colour": the extra gain of each channel. One number is that of the first channel, and the last
          channel gets its opposite.
        - "jpeg": the quality.
        - "occlusion": the side of the patch, as a fraction of the frame's. The patch has the same place in
          all images.
    share : float, default 1.0
        The fraction of the images to shift. `chosen` tells which they are.
    seed : int, default 0
        Seeds the choice of the images, and all that is random in the shift.
    value_range : (black, white), optional
        The results are clipped to this range. The default is 0-255 for uint8, and is otherwise inferred
        from the values.

    Returns
    -------
    ndarray
        A copy of `x`, with the same shape and dtype. Whole numbers stay whole.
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
    """Simulate a shift of the class mix, by removing part of one class.

    Parameters
    ----------
    y : array-like of shape (n,)
        Each image's label.
    strength : {"small", "medium", "large"} or float, default "medium"
        The fraction of the class to remove. The three names stand for 0.1, 0.5 and 1.
    label : optional
        The class to thin out. The default is the first in sorted order.
    seed : int, default 0
        Seeds the choice of the images to remove.

    Returns
    -------
    ndarray
        The indices of the images that remain, in rising order.
    """
    y = as_array(y).ravel()
    if label is None:
        label = np.unique(y)[0]
    members = np.flatnonzero(y == label)
    if not len(members):
        raise ValueError(f"Expected a label among {np.unique(y).tolist()}, got {label!r}.")
    removed = members[chosen(len(members), _level(strength, _REMOVED_SHARES), seed)]
    return np.delete(np.arange(len(y)), removed)


def _level(strength: Any, levels: tuple[Any, ...]) -> Any:
    """Look a named strength up in `levels`, which has a value for each name. A value passes through."""
    if not isinstance(strength, str):
        return strength
    if strength not in STRENGTHS:
        raise ValueError(f"Expected a strength among {STRENGTHS}, or a value, got {strength!r}.")
    return levels[STRENGTHS.index(strength)]
