"""Reads images as the release that wrote save format 1 did.

That release put every file on a scale of 0-255, and dropped alpha. A detector from then must go on
doing so, even after it is saved in a later format, or the difference from its reference would be found
as drift. So nothing here may change its results.
"""

from __future__ import annotations

import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ...images.channels import convert_channels
from ...images.files import FileReader, content_of
from ...images.form import Form, as_type
from ...images.formats import read_header
from ...images.headers import Header
from ...images.held import as_pil_image
from ...images.pictures import conform
from ...images.spec import ImageSpec, Processor


@dataclass(frozen=True)
class Format1Spec(ImageSpec):
    """The image spec of a detector that was fitted in format 1.

    Attributes
    ----------
    file_unit : float
        What files are divided by, once they are on a scale of 0-255, to match the reference's images
        as they were given. It is 255 for a reference of fractions.
    """

    file_unit: float = 1.0

    @property
    def file_reader(self) -> FileReader:
        return Format1FileReader(self.file_unit)

    @property
    def checks_range_of_files(self) -> bool:
        """Files are put on the reference's scale, so only a user's function can take them off it."""
        return self.preprocess.has_functions

    def for_function(self, pixels: np.ndarray, form: Form) -> np.ndarray:
        """Give a user's function the dtype of the reference, whatever that of the file."""
        return conform(pixels, form, np.dtype(self.given_type if self.given else np.uint8))

    def range_of(self, view: str) -> tuple[float, float]:
        """Take native crops from before the user's functions to be on a scale of 0-255."""
        if view == "detail" and self.detail == "given":
            return 0.0, 255.0
        return super().range_of(view)

    def _resize_for(self, processor: Processor, images: np.ndarray) -> np.ndarray:
        """Round the images to bytes for the processor, as those of the reference were."""
        grey_level = np.float32(self.model_range[1] / 255)
        return processor.resized(as_type(images / grey_level, np.uint8)) * grey_level


@dataclass(frozen=True)
class Format1FileReader(FileReader):
    """Puts each file on a scale of 0-255, drops its alpha, and divides it by `file_unit`."""

    file_unit: float

    def header_of(self, picture: Any) -> Header:
        """Read a TIFF with Pillow wherever Pillow can open it, whether or not it reads it rightly."""
        picture = as_pil_image(picture)
        if isinstance(picture, Image.Image):
            return super().header_of(picture)
        data = content_of(picture)
        header = read_header(data)
        if header.frames != 1:
            return header
        with suppress(Exception):
            image = Image.open(io.BytesIO(data), formats=["TIFF"])
            if not image.is_animated:  # type: ignore[attr-defined]
                metadata = header.metadata.without_orientation()  # Pillow turns a TIFF upright.
                return super().header_of(image)._replace(metadata=metadata)
        return header

    def convert(self, pixels: np.ndarray, header: Header, form: Form) -> np.ndarray:
        has_alpha = pixels.shape[2] > header.colours
        pixels = _convert_channels(_on_byte_scale(pixels, header), has_alpha, form)
        if self.file_unit == 1:
            return pixels
        scaled = pixels / np.float32(self.file_unit)
        is_for_deep_integers = self.file_unit < 1
        return np.rint(scaled) if is_for_deep_integers else scaled


def _on_byte_scale(pixels: np.ndarray, header: Header) -> np.ndarray:
    """Scale an image to 0-255. Deep grey keeps its fractions, and all else is cut to 8 bits."""
    if header.white:
        white = header.white
    elif pixels.dtype == np.uint8 or pixels.dtype.kind == "f":
        white = 255
    else:
        white = 65535  # All other integers count as 16 bits.
    if white == 255:
        return pixels
    is_grey = pixels.shape[2] == 1
    if not is_grey and not header.white:
        return (pixels >> 8).astype(np.uint8)
    scaled = pixels / np.float32(white / 255)
    if is_grey and white > 255:
        return scaled
    return as_type(scaled, np.uint8)


def _convert_channels(pixels: np.ndarray, has_alpha: bool, form: Form) -> np.ndarray:
    """Convert the channels with no backdrop, and with 255 for opaque in any dtype."""
    if pixels.shape[2] == form.channels:
        return pixels
    colour = pixels[..., :-1] if has_alpha else pixels
    if form.channels == 4 and colour.shape[2] in (1, 3):
        alpha = pixels[..., -1:] if has_alpha else np.full_like(colour[..., :1], 255)
        return convert_channels(np.dstack([colour, alpha]), True, form)
    return convert_channels(colour, False, form)
