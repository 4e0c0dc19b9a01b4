"""What the families compute their signals from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..images.pictures import Views
from ..images.spec import ImageSpec
from ..networks.outputs import Response
from . import pixels


@dataclass(frozen=True)
class Inputs:
    """A batch of n images, and the results that several families share. Each is computed once.

    Attributes
    ----------
    views : dict
        The images, channels last. See `ImageSpec.views`.
    spec : ImageSpec
    response : Response
        What the network gave for them. It is empty while only the pixels are measured.
    """

    views: Views
    spec: ImageSpec
    response: Response

    @property
    def pixels(self) -> np.ndarray:
        """The images at the working size, of shape (n, height, width, channels)."""
        return self.views["pixels"]

    @property
    def black_and_white(self) -> tuple[float, float]:
        """The values that stand for black and for white in `pixels`."""
        return self.spec.range_of("pixels")

    @cached_property
    def planes(self) -> np.ndarray:
        """Luminance and opponent colours on a 0-255 scale, of shape (n, planes, height, width)."""
        return pixels.planes(self.pixels, *self.black_and_white)

    @cached_property
    def native_planes(self) -> np.ndarray:
        """The `planes` at native resolution. If the images were shrunk, they are those of the crops."""
        if "detail" not in self.views:
            return self.planes
        return pixels.planes(self.views["detail"], *self.spec.range_of("detail"))

    @cached_property
    def layout_and_marks(self) -> tuple[np.ndarray, np.ndarray]:
        """The two families that come from the luminance's second differences."""
        return pixels.layout_and_marks(self.planes)
