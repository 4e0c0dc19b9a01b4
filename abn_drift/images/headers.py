"""What every file format's reader gives: a picture's header, with the way to its pixels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from . import times

# For each EXIF orientation: whether rows and columns swap, and then which way each runs.
_UPRIGHT = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Metadata(NamedTuple):
    orientation: int = 1
    time: float = np.nan

    @classmethod
    def of(cls, orientation: Callable[[], object], taken: Callable[[], str]) -> Metadata:
        """Metadata can be absent, or broken in any way. Neither stops a picture."""
        found = cls()
        with suppress(Exception):
            value = int(np.ravel(orientation())[0])  # type: ignore[call-overload]
            found = found._replace(orientation=value if value in _UPRIGHT else 1)
        with suppress(Exception):
            found = found._replace(time=times.from_exif(taken()))
        return found

    @classmethod
    def of_exif(cls, data: bytes | None) -> Metadata:
        if not data:
            return cls()
        exif = Image.Exif()
        with suppress(Exception):
            exif.load(data)
        return cls.of(
            lambda: exif[ExifTags.Base.Orientation],
            lambda: exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal],
        )


class Header(NamedTuple):
    """A picture as it is stored. `load` gives (height, width[, bands]), with any alpha last.

    `colours` counts the bands but alpha. `alpha_may_be_band` is for formats whose writers call any
    fourth band alpha. With `starts_as_rgb`, any bands after three are extras. `white`
    is the full scale, where the file names one.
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
    def upright_size(self) -> tuple[int, int]:
        swaps = _UPRIGHT[self.metadata.orientation][0]
        return (self.width, self.height) if swaps else (self.height, self.width)

    def upright(self) -> np.ndarray:
        """The pixels as (height, width, bands), turned the right way up."""
        pixels = np.atleast_3d(self.load())
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        swaps, down, across = _UPRIGHT[self.metadata.orientation]
        return (pixels.swapaxes(0, 1) if swaps else pixels)[::down, ::across]


def of_pillow(image: Image.Image, metadata: Metadata | None = None) -> Header:
    """Palettes and colour spaces become RGB, one bit becomes 0 or 255, and deep grey stays as it is."""
    is_deep = image.mode[0] in "IF"
    is_grey = Image.getmodebase(image.mode) == "L"
    has_alpha = not is_deep and image.has_transparency_data
    mode = image.mode if is_deep else ("L" if is_grey else "RGB") + "A" * has_alpha

    def load() -> np.ndarray:
        return np.asarray(image if image.mode == mode else image.convert(mode))

    metadata = metadata or Metadata.of_exif(image.info.get("exif"))
    return Header(image.height, image.width, 1 if is_grey else 3, has_alpha, load, metadata)
