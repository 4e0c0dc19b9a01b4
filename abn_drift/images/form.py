"""The form of a reference's images (size, channels and range), and checks of arrays against it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

MAX_PIXELS = 150_000_000  # The most in one image, which bounds the memory that decoding can take.
MAX_COLOUR_CHANNELS = 4  # RGBA. A longer axis could hold bands as well as rows or columns.

# Values that pass this share of 1, or of 255, are taken to be on that scale. Darker ones may be on
# any scale.
_FILLED_SHARE = 1 / 8
_FLOAT32_MAX = np.finfo(np.float32).max  # Larger values would become infinite in the network.
# A cheap first look at a batch takes about this many rows of its first image, and at most every
# eighth.
_PREVIEW_ROWS = 32
_MIN_PREVIEW_STEP = 8
_SCALE_WORDS = {"bytes": "whole numbers in 0-255", "unit": "floats within 0-1"}


@dataclass(frozen=True)
class Form:
    """The size, layout and range of values that a set of images shares.

    Attributes
    ----------
    height, width, channels : int
    channel_axis : {1, 3, None}
        The axis on which a batch has its channels. None stands for (n, height, width).
    black, white : float
        The values that count as darkest and brightest.
    scale : {"bytes", "unit", ""}
        "bytes" stands for whole numbers in 0-255, "unit" for fractions in 0-1, and "" for all else.
    backdrop : float
        The grey that transparent files are laid on, from 0 for black to 1 for white.
    """

    height: int
    width: int
    channels: int
    channel_axis: int | None = 3
    black: float = 0.0
    white: float = 255.0
    scale: str = ""
    backdrop: float = 1.0

    @classmethod
    def of(cls, x: np.ndarray) -> Form:
        """Read the size and layout of a batch from its shape. The range keeps its default.

        `x` has shape (n, height, width), (n, height, width, channels) or
        (n, channels, height, width).
        """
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
            _, height, width = x.shape
            return cls(height, width, 1, channel_axis=None)
        if _has_channels_first(*x.shape[1:]):
            _, channels, height, width = x.shape
            return cls(height, width, channels, channel_axis=1)
        _, height, width, channels = x.shape
        return cls(height, width, channels, channel_axis=3)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one image, as (height, width, channels)."""
        return self.height, self.width, self.channels

    def fits(self, shape: Sequence[int]) -> bool:
        """Return whether `shape` is that of one such image, in any layout."""
        height, width, channels = self.shape
        layouts: list[tuple[int, ...]] = [(height, width, channels), (channels, height, width)]
        if channels == 1:
            layouts.append((height, width))
        return tuple(shape) in layouts

    def channels_last(self, x: np.ndarray) -> np.ndarray:
        """Return a batch in any layout as (n, height, width, channels). Refuse one of another size."""
        height, width, channels = self.shape
        if not self.fits(x.shape[1:]):
            raise ValueError(
                f"Expected images of {height}x{width} pixels with {channels} channel(s), as in the "
                f"reference, got a batch of shape {x.shape}. Resize or convert them as the "
                "reference's were."
            )
        is_channels_first = x.shape[1:] == (channels, height, width)
        if height == width == channels:  # The shape cannot tell, so the form's own layout decides.
            is_channels_first = is_channels_first and self.channel_axis == 1
        if is_channels_first:
            return x.transpose(0, 2, 3, 1)
        return x.reshape(len(x), height, width, channels)

    def own_layout(self, x: np.ndarray) -> np.ndarray:
        """Return a batch of shape (n, height, width, channels) in this form's layout."""
        if self.channel_axis is None:
            return x[..., 0]
        return np.moveaxis(x, 3, self.channel_axis)

    def with_range(self, observed: Range) -> Form:
        """Return this form with the black, white and scale of some observed values.

        Values that fill enough of 0-1 or of 0-255 get that whole range. Any others get their own
        least and greatest.
        """
        black = observed.low
        white = observed.high if observed.high > observed.low else observed.low + 1
        for usual_white in (1.0, 255.0):
            fills_usual_range = _FILLED_SHARE * usual_white < observed.high <= usual_white
            if observed.low >= 0 and fills_usual_range:
                black, white = 0.0, usual_white
        return replace(self, black=black, white=white, scale=observed.scale)

    def check_range(self, observed: Range) -> None:
        """Refuse bytes against a reference of fractions, and the reverse."""
        if {self.scale, observed.scale} != {"bytes", "unit"}:
            return
        fix = "Divide" if self.scale == "unit" else "Multiply"
        raise ValueError(
            f"Expected pixels that are {_SCALE_WORDS[self.scale]}, as in the reference, got "
            f"{_SCALE_WORDS[observed.scale]}. {fix} the images by 255, or fit on a reference of this "
            "scale. To check files against what a transform made, fit with that as transform=."
        )


@dataclass(frozen=True)
class Range:
    """A summary of the values in some images. The default is that of no images, and `+` joins two.

    Attributes
    ----------
    low, high : float
        The least and the greatest value. Bytes that are not dark count as the whole of 0-255.
    whole : bool
        Whether all values are whole numbers.
    blank : bool
        Whether each image is of a single colour.
    """

    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    blank: bool = True

    @classmethod
    def of(cls, x: np.ndarray, names: Sequence[Any]) -> Range:
        """Measure a batch, and refuse one that holds NaN or infinity.

        Parameters
        ----------
        x : ndarray of shape (n_images, height, width, channels)
        names : sequence of length n_images
            What the error message calls each image.
        """
        # A few pixels of the first image nearly always settle a question, and spare a full pass.
        step = max(x.shape[1] // _PREVIEW_ROWS, _MIN_PREVIEW_STEP)
        preview = x[:1, ::step, ::step]
        fills_bytes = x.dtype == np.uint8 and preview.max() > _FILLED_SHARE * 255
        if fills_bytes and not _is_blank(preview):
            return cls(0.0, 255.0, whole=True, blank=False)

        lows = x.min(axis=(1, 2, 3))
        highs = x.max(axis=(1, 2, 3))
        is_finite = (lows >= -_FLOAT32_MAX) & (highs <= _FLOAT32_MAX)
        if not is_finite.all():
            name = names[np.flatnonzero(~is_finite)[0]]
            raise ValueError(
                f"Expected finite pixels, but image {name} holds NaN or infinity. "
                "Remove it, or mend the step that made it."
            )
        return cls(
            float(lows.min()),
            float(highs.max()),
            whole=_is_whole(preview) and _is_whole(x),
            blank=_is_blank(preview) and _is_blank(x),
        )

    def __add__(self, other: Range) -> Range:
        return Range(
            min(self.low, other.low),
            max(self.high, other.high),
            whole=self.whole and other.whole,
            blank=self.blank and other.blank,
        )

    @property
    def scale(self) -> str:
        """The scale that the values are on, as in `Form.scale`. Blank images could be on any."""
        if self.blank or self.low < 0:
            return ""
        if self.whole:
            return "bytes" if 1 < self.high <= 255 else ""
        return "unit" if self.high <= 1 else ""


def as_array(x: Any) -> np.ndarray:
    """Convert an array-like or a framework's tensor to NumPy, copying only where that is needed."""
    if hasattr(x, "detach"):  # A PyTorch tensor.
        x = x.detach().cpu()
        if x.is_floating_point() and x.element_size() < 4:  # NumPy has no bfloat16.
            x = x.float()
    return np.asarray(x)


def as_pixels(x: Any) -> np.ndarray:
    """Convert images to an array that the package computes with: uint8 stays, and all else is float32."""
    array = as_array(x)
    if array.dtype.kind not in "buif" and array.dtype.name != "bfloat16":
        raise TypeError(
            f"Expected pixels that are real numbers, got dtype {array.dtype}. Pass a numeric "
            "array, or a list of image files."
        )
    if array.dtype == np.uint8:
        return array
    with np.errstate(over="ignore"):  # `Range.of` refuses the infinities, and names their image.
        return array.astype(np.float32, copy=False)


def as_type(x: np.ndarray, dtype: Any) -> np.ndarray:
    """Cast `x` to `dtype`. For an integer dtype, round and clip it first."""
    if x.dtype != dtype and np.dtype(dtype).kind in "iu":
        x = np.rint(x).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x.astype(dtype, copy=False)


def finite_pixels(x: np.ndarray) -> np.ndarray:
    """Replace NaN and infinity by the least finite value.

    This is for measuring images before a user's function, which may yet mend them.
    """
    if x.dtype.kind != "f":
        return x
    is_finite = np.abs(x) <= _FLOAT32_MAX
    if is_finite.all():
        return x
    least = x[is_finite].min() if is_finite.any() else 0
    return np.where(is_finite, x, least)


def _has_channels_first(first: int, middle: int, last: int) -> bool:
    """Guess the layout of an image from the lengths of its three axes."""
    has_long_ends = min(first, last) > MAX_COLOUR_CHANNELS
    if has_long_ends and middle in (first, last):
        # The image is square with many bands, and those lie on the end that differs.
        return first != middle
    return first < last and last not in (3, 4)


def _is_whole(x: np.ndarray) -> bool:
    return x.dtype.kind != "f" or np.array_equal(x, np.rint(x))


def _is_blank(x: np.ndarray) -> bool:
    return bool((x == x[:, :1, :1]).all())
