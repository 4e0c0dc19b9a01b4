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
        The file's name in messages, which ends in the suffix of its format.
    data : bytes
    """

    filename: str
    data: bytes = field(repr=False)


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """A video's frame of 8 bits, which is read as a file with these pixels would be.

    It is no PIL image, since the way there and back would copy the pixels twice.

    Attributes
    ----------
    pixels : ndarray of shape (height, width, channels)
        `numpy.asarray` of the frame gives them too.
    key_frame : KeyFrame, optional
        The compressed frame, if it decodes to the same pixels without the rest of its video.
    filename : str
        The frame's name in messages.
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
        The frame's name in messages.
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
        The picture's name in messages.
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
    if isinstance(picture, DecodedFrame):
        return Image.fromarray(picture.pixels)
    return in_8_bits(picture)


def in_8_bits(picture: Any) -> Any:
    """Return a deep frame as 8-bit RGB, and any other picture as it is."""
    return picture.as_bytes if isinstance(picture, DeepFrame) else picture
