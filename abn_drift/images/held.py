"""Pictures that are held in memory, and that a PIL image cannot stand for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from .key_frames import KeyFrame


@dataclass(frozen=True, eq=False)
class EncodedPicture:
    """The bytes of an image file. They are decoded exactly as the file would be.

    Attributes
    ----------
    filename : str
        What messages call it. It ends in the suffix of its format.
    data : bytes
    """

    filename: str
    data: bytes = field(repr=False)


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """Pixels that are read as a file's would be. Going through a PIL image would copy them twice.

    Attributes
    ----------
    pixels : ndarray of shape (height, width, channels)
        `numpy.asarray` gives them too.
    key_frame : KeyFrame, optional
        It decodes to the same pixels.
    filename : str
        What messages call it.
    """

    pixels: np.ndarray = field(repr=False)
    key_frame: KeyFrame | None = field(default=None, repr=False)
    filename: str = "a video's frame"

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.pixels, dtype)


@dataclass(eq=False)
class DeepFrame:
    """A frame of a video that has more than 8 bits. `numpy.asarray` gives its pixels.

    Attributes
    ----------
    pixels : uint16 ndarray of shape (height, width) or (height, width, 3)
        At face value: a video of 10 bits gives numbers up to 1,023.
    as_bytes : PIL image
        The frame as FFmpeg converts it to 8-bit RGB, for a reference that has 8 bits.
    filename : str
        What messages call it.
    """

    pixels: np.ndarray = field(repr=False)
    as_bytes: Image.Image
    filename: str = "a video's frame"

    @property
    def size(self) -> tuple[int, int]:
        """The width and height, as a PIL image has them."""
        return self.as_bytes.size

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.pixels, dtype)


@dataclass(frozen=True, eq=False)
class LazyPicture:
    """A picture whose pixels are made anew whenever it is read, so that many can be listed at once.

    Attributes
    ----------
    filename : str
        What messages call it.
    shape : callable
        Returns its height, width and channels, without much work.
    load : callable
        Returns its pixels, with that shape.
    """

    filename: str
    shape: Callable[[], tuple[int, ...]]
    load: Callable[[], np.ndarray]


def as_pil_image(picture: Any) -> Any:
    """Return a video's frame as a PIL image of 8-bit RGB, and any other picture as it is."""
    return (
        Image.fromarray(picture.pixels) if isinstance(picture, DecodedFrame) else in_8_bits(picture)
    )


def in_8_bits(picture: Any) -> Any:
    """Return a deep frame as 8-bit RGB, and any other picture as it is."""
    return picture.as_bytes if isinstance(picture, DeepFrame) else picture
