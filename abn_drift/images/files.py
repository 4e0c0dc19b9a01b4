"""Decodes pictures to arrays. Every error names its file.

A picture is the path of an image file, a PIL image, or an instance of one of the classes in `held`.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .channels import convert_channels, full_scale, opacity_of
from .form import MAX_PIXELS, Form
from .formats import read_header
from .headers import Header, pillow_header
from .held import DecodedFrame, DeepFrame, EncodedPicture, LazyPicture

# These bound the cost of finding a reference's form. Sizes and bands need only headers, but what
# an alpha band holds shows only in the pixels.
_MAX_HEADERS_READ = 200
_MAX_ALPHAS_DECODED = 8
# The visible parts of a transparent image are hard to see on white if they are lighter than this share of
# full scale.
_LIGHT_INK = 0.75


class _UnusablePicture(ValueError):
    """A picture was read but cannot be used. The message names it already."""


class FileReader:
    """Decodes a picture to the array that it holds, with the channels of a form.

    Values count at face value: a 12-bit file gives numbers up to 4,095. A subclass can read files
    in another way by overriding `header_of` and `convert`.
    """

    def decode(self, picture: Any, form: Form) -> tuple[np.ndarray, float]:
        """Decode a picture at its own size.

        Returns
        -------
        pixels : ndarray of shape (height, width, form.channels)
            The upright image, in the file's own dtype.
        time : float
            The time in its EXIF, in seconds since 1970, or NaN.
        """
        with _opened(picture, self.header_of) as header:
            pixels = header.upright()
            has_extra_bands = header.starts_as_rgb and header.colours > 3
            if has_extra_bands and form.channels <= 3:
                pixels = pixels[..., :3]
            if pixels.dtype.kind not in "uif":
                raise TypeError(f"its pixels are {pixels.dtype}, not real numbers")
            converted = self.convert(pixels, header, form)
            if converted.shape[2] != form.channels:
                raise _UnusablePicture(
                    f"Expected {form.channels} channel(s), as in the reference, but "
                    f"{name_of(picture)} has {pixels.shape[2]} bands or pages. Convert or remove it."
                )
        return converted, header.metadata.time

    def header_of(self, picture: Any) -> Header:
        """Read a picture's header, without checking it."""
        return _header_of(picture)

    def convert(self, pixels: np.ndarray, header: Header, form: Form) -> np.ndarray:
        """Bring upright pixels of shape (height, width, n_bands) to the channels of `form`."""
        has_alpha = pixels.shape[2] > header.colours
        return convert_channels(pixels, has_alpha, form)


def is_picture(item: Any) -> bool:
    """Return whether `item` is a path, or a picture in memory that is no array."""
    held = EncodedPicture, DecodedFrame, DeepFrame, LazyPicture
    return isinstance(item, (str, os.PathLike, Image.Image, *held))


def content_of(file: Any) -> bytes:
    """Return the bytes of an image file, given its path or an `EncodedPicture`."""
    return file.data if isinstance(file, EncodedPicture) else Path(file).read_bytes()


def name_of(picture: Any) -> str:
    """Return what an error message should call a picture."""
    if isinstance(picture, (str, os.PathLike)):
        return str(picture)
    return str(getattr(picture, "filename", "") or "a PIL image")


def detached(picture: Any) -> Any:
    """Copy a PIL image, which its iterator may go on to seek, refill or close. Paths pass through."""
    if not isinstance(picture, Image.Image):
        return picture
    with _opened(picture):
        copy = picture.copy()
    copy.filename = getattr(picture, "filename", "")  # type: ignore[attr-defined]
    return copy


def count_values(picture: Any) -> int:
    """Return how many numbers a picture would decode to, from its header alone."""
    with _opened(picture) as header:
        return header.height * header.width * header.bands


def common_form(pictures: Sequence[Any]) -> Form:
    """Choose one form for many pictures, from an evenly spaced sample of them.

    The form has the commonest upright size. Among grey and colour pictures it is in colour, and
    otherwise it has the commonest number of bands. Alpha counts as a channel only where it holds a
    measurement, such as infrared. The backdrop is white, unless what would lie on it is light.
    """
    sample = pictures[:: math.ceil(len(pictures) / _MAX_HEADERS_READ)]
    sizes: Counter[tuple[int, int]] = Counter()
    colours: Counter[int] = Counter()
    alpha_is_band: list[bool] = []
    ink_levels: list[float] = []
    for picture in sample:
        with _opened(picture) as header:
            sizes[header.upright_size] += 1
            colours[header.colours] += 1
            if header.has_alpha and len(alpha_is_band) < _MAX_ALPHAS_DECODED:
                pixels = header.upright()
                alpha_is_band.append(header.alpha_may_be_band and _alpha_is_measurement(pixels))
                if (level := _ink_level(pixels)) is not None:
                    ink_levels.append(level)

    height, width = max(sizes, key=lambda size: (sizes[size], size))
    is_grey_or_rgb = set(colours) <= {1, 3}
    channels = max(colours) if is_grey_or_rgb else colours.most_common(1)[0][0]
    most_have_extra_band = alpha_is_band.count(True) > min(len(sample), _MAX_ALPHAS_DECODED) / 2
    if most_have_extra_band:
        channels += 1
    has_light_ink = bool(ink_levels) and np.median(ink_levels) > _LIGHT_INK
    return Form(height, width, int(channels), backdrop=0.0 if has_light_ink else 1.0)


def _alpha_is_measurement(pixels: np.ndarray) -> bool:
    """Tell a measurement from transparency, which is all or nothing except at edges."""
    is_clear_or_opaque = np.isin(opacity_of(pixels), (0, 1))
    return bool(is_clear_or_opaque.mean() < 0.5)


def _ink_level(pixels: np.ndarray) -> float | None:
    """Return the brightness, in 0-1, of what is visible in a partly transparent image, or else None."""
    opacity = opacity_of(pixels)
    if not 0 < opacity.mean() < 1:
        return None
    brightness = pixels[..., :-1].mean(2)
    return np.average(brightness, weights=opacity[..., 0]) / full_scale(pixels)


def _header_of(picture: Any) -> Header:
    """Return the header of a picture of any kind, without checking it."""
    if isinstance(picture, (DecodedFrame, DeepFrame)):
        pixels = np.atleast_3d(picture.pixels)
        return Header(*pixels.shape, has_alpha=False, load=lambda: pixels)  # type: ignore[misc]
    if isinstance(picture, LazyPicture):
        height, width, bands = picture.shape()
        return Header(height, width, bands, has_alpha=False, load=picture.load)
    if not isinstance(picture, Image.Image):
        return read_header(content_of(picture))
    if picture.format == "TIFF" and picture.width * picture.height <= MAX_PIXELS:
        picture.load()  # Pillow turns a TIFF upright as it loads it, which may change its size.
    return pillow_header(picture)


@contextmanager
def _opened(picture: Any, header_of: Callable[[Any], Header] = _header_of) -> Iterator[Header]:
    """Yield a picture's checked header. Any error in the block becomes a ValueError that names it."""
    name = name_of(picture)
    too_large = f"Expected at most {MAX_PIXELS:,} pixels, but {name} has more. Crop or shrink it."
    try:
        header = header_of(picture)
        if header.height * header.width > MAX_PIXELS:
            raise _UnusablePicture(too_large)
        if header.frames > 1:
            raise _UnusablePicture(
                f"Expected one image in each file, but {name} has several pages or frames. Split "
                "it, or pass its frames as PIL images. If they are bands, save it with planarconfig=."
            )
        yield header
    except _UnusablePicture as error:
        raise ValueError(str(error)) from None
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except Exception as error:  # Decoders share no exception for a broken file.
        raise ValueError(
            f"Expected a whole image, but could not read {name}: {error}. Replace or remove it."
        ) from error
