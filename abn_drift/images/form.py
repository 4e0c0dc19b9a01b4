"""The form of a reference's images (size, channels, range), and checks of arrays against it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

MAX_PIXELS = 150_000_000
_WELL_FILLED = 8  # Values that reach an eighth of 1 or of 255 are taken to be on that scale.


@dataclass(frozen=True)
class Form:
    """What one image looks like.

    `channel_axis` is where a batch has its channels (1 or 3; None for (n, h, w)). `black` and
    `white` bound the values. `scale` is "bytes" for whole numbers in 0-255, "unit" for fractions
    in 0-1, and otherwise empty.

    A transparent file lies on a `backdrop` from 0, black, to 1, white. Format 1 has none, and drops
    alpha. It also puts files on a 0-255 scale and divides them by `file_unit`; without one, they
    count at face value.
    """

    height: int
    width: int
    channels: int
    channel_axis: int | None = 3
    black: float = 0.0
    white: float = 255.0
    scale: str = ""
    backdrop: float | None = 1.0
    file_unit: float | None = None

    @classmethod
    def of(cls, x: np.ndarray) -> Form:
        """The shape of a batch. Channels are on the end that is short, or unlike the other two."""
        if x.ndim == 2:
            raise ValueError(
                f"Expected images, (n, height, width[, channels]), got a table of shape {x.shape}. "
                "For features, use alibi-detect's TabularDrift or KSDrift. Reshape flattened "
                "images, and with a preprocess_fn that returns vectors, pass x_ref unprocessed."
            )
        if x.ndim not in (3, 4) or 0 in x.shape[1:]:
            raise ValueError(
                "Expected images of shape (n, height, width), (n, height, width, channels) or "
                f"(n, channels, height, width), got {x.shape}. Reshape the array."
            )
        if x.ndim == 3:
            return cls(x.shape[1], x.shape[2], 1, None)
        _, a, b, c = x.shape
        first = b == c != a if min(a, c) > 4 and b in (a, c) else a < c and c not in (3, 4)
        return cls(b, c, a, 1) if first else cls(a, b, c, 3)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def fits(self, shape: Sequence[int]) -> bool:
        """Whether `shape` is that of one such image, in any layout."""
        h, w, c = self.shape
        return tuple(shape) in ((h, w, c), (c, h, w)) or (c == 1 and tuple(shape) == (h, w))

    def channels_last(self, x: np.ndarray) -> np.ndarray:
        """A batch in any layout as (n, height, width, channels)."""
        h, w, c = self.shape
        if not self.fits(x.shape[1:]):
            raise ValueError(
                f"Expected images of {h}x{w} pixels with {c} channel(s), as in the reference, got "
                f"a batch of shape {x.shape}. Resize or convert them as the reference's were."
            )
        if x.shape[1:] == (c, h, w) and (self.channel_axis == 1 or x.shape[1:] != (h, w, c)):
            return x.transpose(0, 2, 3, 1)
        return x.reshape(len(x), h, w, c)

    def own_layout(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `channels_last`."""
        return x[..., 0] if self.channel_axis is None else np.moveaxis(x, 3, self.channel_axis)

    def with_range(self, seen: Range) -> Form:
        """Black and white are the least and the greatest value, but for well-filled 0-1 and 0-255."""
        black, white = seen.low, seen.high if seen.high > seen.low else seen.low + 1
        for usual in (1.0, 255.0):
            if seen.low >= 0 and usual / _WELL_FILLED < seen.high <= usual:
                black, white = 0.0, usual
        return replace(self, black=black, white=white, scale=seen.scale)

    def check_range(self, seen: Range) -> None:
        if {self.scale, seen.scale} == {"bytes", "unit"}:
            words = {"bytes": "whole numbers in 0-255", "unit": "floats within 0-1"}
            fix = "Divide" if self.scale == "unit" else "Multiply"
            raise ValueError(
                f"Expected pixels that are {words[self.scale]}, as in the reference, got "
                f"{words[seen.scale]}. {fix} the images by 255, or fit on a reference of this scale. "
                "To check files against what a transform made, fit with that as transform=."
            )


@dataclass(frozen=True)
class Range:
    """The values in some images; for well-filled bytes, all 256. Ranges add up."""

    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    blank: bool = True

    @classmethod
    def of(cls, x: np.ndarray, names: Sequence[Any]) -> Range:
        """Measure a channels-last batch, and refuse one with a NaN or an infinity."""
        step = max(x.shape[1] // 32, 8)
        glance = x[:1, ::step, ::step]  # It nearly always settles what it is asked.
        if x.dtype == np.uint8 and glance.max() > 255 / _WELL_FILLED and not _is_blank(glance):
            return cls(0.0, 255.0, True, False)
        low, high = x.min(axis=(1, 2, 3)), x.max(axis=(1, 2, 3))
        limit = np.finfo(np.float32).max
        broken = np.flatnonzero(~((low >= -limit) & (high <= limit)))
        if len(broken):
            raise ValueError(
                f"Expected finite pixels, but image {names[broken[0]]} holds NaN or infinity. "
                "Remove it, or mend the step that made it."
            )
        whole = x.dtype.kind != "f" or all(np.array_equal(p, np.rint(p)) for p in (glance, x))
        return cls(float(low.min()), float(high.max()), whole, _is_blank(glance) and _is_blank(x))

    def __add__(self, other: Range) -> Range:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Range(low, high, self.whole and other.whole, self.blank and other.blank)

    @property
    def scale(self) -> str:
        if self.blank or self.low < 0:
            return ""
        if self.whole:
            return "bytes" if 1 < self.high <= 255 else ""
        return "unit" if self.high <= 1 else ""


def _is_blank(x: np.ndarray) -> bool:
    return bool((x == x[:, :1, :1]).all())


def as_array(x: Any) -> np.ndarray:
    """An array or a framework's tensor as a NumPy array, without a copy where none is needed."""
    if hasattr(x, "detach"):
        x = x.detach().cpu()
        x = x.float() if x.is_floating_point() and x.element_size() < 4 else x
    return np.asarray(x)


def as_type(x: np.ndarray, dtype: Any) -> np.ndarray:
    """Rounded and clipped, where the type is one of whole numbers."""
    if x.dtype != dtype and np.dtype(dtype).kind in "iu":
        x = np.rint(x).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x.astype(dtype, copy=False)


def finite_pixels(x: np.ndarray) -> np.ndarray:
    """With the least value in place of NaN and infinity, which a user's function may yet mend."""
    if x.dtype.kind != "f" or (known := np.abs(x) <= np.finfo(np.float32).max).all():
        return x
    return np.where(known, x, x[known].min() if known.any() else 0)


def as_pixels(x: Any) -> np.ndarray:
    """As `as_array`, in one of the number types that the rest of the package computes with."""
    array = as_array(x)
    if array.dtype.kind not in "buif" and array.dtype.name != "bfloat16":
        raise TypeError(
            f"Expected pixels that are real numbers, got dtype {array.dtype}. Pass a numeric "
            "array, or a list of image files."
        )
    with np.errstate(over="ignore"):
        return array if array.dtype == np.uint8 else array.astype(np.float32, copy=False)
