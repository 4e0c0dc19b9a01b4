"""The header that every file format's reader gives, with the means to load its pixels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from . import times


class _Turn(NamedTuple):
    """How to turn an image upright: swap its rows and columns or not, then step through each."""

    swaps_axes: bool
    row_step: int
    column_step: int


# By EXIF orientation.
_TURNS = {
    1: _Turn(False, 1, 1),
    2: _Turn(False, 1, -1),
    3: _Turn(False, -1, -1),
    4: _Turn(False, -1, 1),
    5: _Turn(True, 1, 1),
    6: _Turn(True, 1, -1),
    7: _Turn(True, -1, -1),
    8: _Turn(True, -1, 1),
}


class Metadata(NamedTuple):
    """The tags of a picture that matter here.

    Attributes
    ----------
    orientation : int
        The EXIF orientation, from 1 to 8. At 1, the pixels are upright as they are.
    time : float
        When the picture was taken, in seconds since 1970, or NaN.
    """

    orientation: int = 1
    time: float = np.nan

    @classmethod
    def from_tags(
        cls, get_orientation: Callable[[], object], get_time: Callable[[], str]
    ) -> Metadata:
        """Look up each tag with its function. A tag that is absent or broken keeps its default."""
        metadata = cls()
        with suppress(Exception):
            # Some files give the orientation as a tuple.
            orientation = int(np.ravel(get_orientation())[0])  # type: ignore[call-overload]
            if orientation in _TURNS:
                metadata = metadata._replace(orientation=orientation)
        with suppress(Exception):
            metadata = metadata._replace(time=times.from_exif(get_time()))
        return metadata

    @classmethod
    def from_exif(cls, data: bytes | None) -> Metadata:
        """Parse a block of EXIF data, which may be absent or broken in any way."""
        if not data:
            return cls()
        exif = Image.Exif()
        with suppress(Exception):
            exif.load(data)
        return cls.from_tags(
            lambda: exif[ExifTags.Base.Orientation],
            lambda: exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal],
        )

    def without_orientation(self) -> Metadata:
        """Return the metadata for pixels that their decoder turns upright by itself."""
        return self._replace(orientation=1)


class Header(NamedTuple):
    """What is known of a picture before its pixels are decoded.

    Attributes
    ----------
    height, width : int
        The size as it is stored, before the picture is turned upright.
    colours : int
        The number of bands, without alpha.
    has_alpha : bool
    load : callable
        Decodes the pixels to shape (height, width) or (height, width, bands), with any alpha last.
    metadata : Metadata
    frames : int
        The number of pages or frames in the file.
    alpha_may_be_band : bool
        Whether this format's writers call any fourth band alpha, even infrared.
    starts_as_rgb : bool
        Whether the first three bands are marked as RGB, so that any others are extras.
    white : int or None
        The value of full scale, where the file states one.
    """

    height: int
    width: int
    colours: int
    has_alpha: bool
    load: Callable[[], np.ndarray]
    metadata: Metadata = Metadata()
    frames: int = 1
    alpha_may_be_band: bool = False
    starts_as_rgb: bool = False
    white: int | None = None

    @property
    def bands(self) -> int:
        """The number of bands, with alpha."""
        return self.colours + 1 if self.has_alpha else self.colours

    @property
    def upright_size(self) -> tuple[int, int]:
        """The height and width of the picture once it is upright."""
        if _TURNS[self.metadata.orientation].swaps_axes:
            return self.width, self.height
        return self.height, self.width

    def upright(self) -> np.ndarray:
        """Decode the pixels and turn them upright, to shape (height, width, bands)."""
        pixels = np.atleast_3d(self.load())
        # Deep files may be big-endian, which the compiled kernels do not take.
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        turn = _TURNS[self.metadata.orientation]
        if turn.swaps_axes:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: turn.row_step, :: turn.column_step]


def pillow_header(image: Image.Image, metadata: Metadata | None = None) -> Header:
    """Describe a PIL image, with the metadata in its own EXIF unless `metadata` is given.

    Palettes and other colour spaces load as RGB, and single bits as 0 or 255. Grey of over 8 bits
    loads as it is.
    """
    is_deep = image.mode.startswith(("I", "F"))
    is_grey = Image.getmodebase(image.mode) == "L"
    has_alpha = not is_deep and image.has_transparency_data
    if is_deep:
        mode = image.mode
    elif is_grey:
        mode = "LA" if has_alpha else "L"
    else:
        mode = "RGBA" if has_alpha else "RGB"

    def load() -> np.ndarray:
        return np.asarray(image if image.mode == mode else image.convert(mode))

    if metadata is None:
        metadata = Metadata.from_exif(image.info.get("exif"))
    return Header(image.height, image.width, 1 if is_grey else 3, has_alpha, load, metadata)
