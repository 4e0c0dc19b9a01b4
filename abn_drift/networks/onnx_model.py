"""An ONNX model with a description of its input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..state import State


@dataclass(frozen=True)
class OnnxModel:
    """An ONNX model that takes images stretched to a size, divided by 255 and standardised.

    Pass it as `model=`. It needs no `transform`, and is saved as data.

    Parameters
    ----------
    model : path or onnxruntime.InferenceSession
    size : int or (height, width), optional
        The default is the model's own, where that is fixed.
    mean, std : float, or one for each channel; default 0 and 1
        On a scale of 0-1. A model that takes uint8 gets the pixels unscaled.
    """

    model: Any
    size: int | Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None

    def resizer(self, shape: Sequence[int | None], takes_bytes: bool) -> State:
        """Check this description against the model, and return the arguments of a `Resizer`.

        Parameters
        ----------
        shape : sequence of int or None
            The shape that the model declares for one image, with None for an axis that may vary.
        takes_bytes : bool
            Whether the model's input is uint8.
        """
        sides, channels = _sides_and_channels(shape)
        size = self._checked_size(sides)
        mean, std = self._checked_scale(channels, takes_bytes)
        return {"size": size, "channels": channels, "mean": mean.tolist(), "std": std.tolist()}

    def _checked_size(self, sides: list[int | None]) -> list[Any]:
        """Return the input's height and width, which must agree with the model's fixed `sides`."""
        size: list[Any] = sides if self.size is None else np.ravel(self.size).tolist()
        if self.size is not None and len(size) == 1:
            size = [size[0], size[0]]
        is_valid = len(size) == 2 and all(isinstance(side, int) and side > 0 for side in size)
        agrees = all(fixed in (None, side) for fixed, side in zip(sides, size))
        if not (is_valid and agrees):
            expected = "a side, or a height and a width" if None in sides else f"{tuple(sides)}"
            raise ValueError(f"Expected size= to be {expected} for this model, got {self.size!r}.")
        return size

    def _checked_scale(self, channels: int, takes_bytes: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the deviation, each with one value or one for each channel."""
        if takes_bytes:
            if self.mean is not None or self.std is not None:
                raise ValueError(
                    "mean= and std= do not apply, because the model takes bytes. Leave them out."
                )
            return np.array([0.0]), np.array([1 / 255])  # This undoes the division by 255.
        mean = np.ravel(0 if self.mean is None else self.mean).astype(float)
        std = np.ravel(1 if self.std is None else self.std).astype(float)
        is_in_range = ((mean >= 0) & (mean <= 1)).all() and ((std > 0) & (std <= 1)).all()
        fits_channels = {len(mean), len(std)} <= {1, channels}
        if not (is_in_range and fits_channels):
            raise ValueError(
                f"Expected mean= and std= on a scale of 0-1, as 1 or {channels} values each, got "
                f"{self.mean!r} and {self.std!r}. Divide values for 0-255 by 255."
            )
        return mean, std


def _sides_and_channels(shape: Sequence[int | None]) -> tuple[list[int | None], int]:
    """Split an image's declared shape. Channels come first unless only the last axis can be them."""
    sides = list(shape)
    if len(sides) != 3:
        return sides, 1
    is_channels_last = sides[2] in (1, 3, 4) and sides[0] not in (1, 3)
    channels = sides.pop(2 if is_channels_last else 0)
    return sides, channels or 3  # A model that leaves them open gets colour.
