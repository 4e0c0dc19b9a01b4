"""TIFF files as `tifffile` reads them, with their photometric and palette tags applied."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from .headers import Header, Metadata, of_pillow

_FAX = (2, 3, 4)  # Compression codes, whose names differ between releases of `tifffile`.
_THUMBNAIL = 0.25  # The largest share of the picture's area that an unmarked thumbnail has.
_MOST_UNMARKED_BANDS = 16


def read_header(data: bytes) -> Header:
    series, *others = sorted(_series(data), key=lambda each: -_area(each.keyframe))
    page = series.keyframe
    axes, frames = _axes(series), 1
    for axis, size in zip(axes, series.shape):
        frames *= 1 if axis in "YXS" else size
    frames += sum(not _is_extra(other.keyframe, page) for other in others)
    for each in series.pages:  # A decoder may fill in what is missing.
        if max(np.add(each.dataoffsets, each.databytecounts), default=0) > len(data):
            raise EOFError("its pixels run past its end, so it was not written whole")
    metadata = Metadata.of(
        lambda: page.tags["Orientation"].value,
        lambda: page.tags["ExifTag"].value["DateTimeOriginal"],
    )
    if _needs_libtiff(page):
        image = Image.open(io.BytesIO(data), formats=["TIFF"])
        image.seek(page.index)
        # Pillow turns a TIFF upright as it loads it.
        header = of_pillow(image, metadata._replace(orientation=1))
        return header._replace(frames=frames)

    def load() -> np.ndarray:
        stored = series.asarray(maxworkers=1)
        order = sorted(range(len(axes)), key=lambda i: "YXS".find(axes[i]))
        return _shown(stored.transpose(order).reshape(height, width, -1), page, has_alpha)

    height, width = (series.shape[axes.index(axis)] for axis in "YX")
    bands = series.size // (height * width * frames) or 1
    has_alpha = page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    colours = bands - has_alpha
    if page.photometric == PHOTOMETRIC.PALETTE or (_is_cmyk(page) and colours == 4):
        colours = 3
    is_rgb = page.photometric == PHOTOMETRIC.RGB
    return Header(height, width, colours, has_alpha, load, metadata, frames, True, is_rgb)


def _series(data: bytes) -> list[Any]:
    """The pages as the file's description groups them, unless that is broken or of another file."""
    with suppress(Exception):
        described = tifffile.TiffFile(io.BytesIO(data), _multifile=False).series
        if described and all(_is_all_there(series, len(data)) for series in described):
            return described
    plain = tifffile.TiffFile(io.BytesIO(data), is_ome=False, is_imagej=False, is_shaped=False)
    if not plain.series:
        raise EOFError("it holds no picture, so it was probably not written whole")
    return plain.series


def _is_all_there(series: Any, length: int) -> bool:
    pages = list(series.pages)
    if None in pages:
        return False
    # Some writers give a whole stack one page's header.
    is_one_block = series.dataoffset is not None and series.dataoffset + series.nbytes <= length
    return len(pages) * series.keyframe.size == series.size or is_one_block


def _axes(series: Any) -> str:
    """Y and X are the picture's, S is its bands, and any other counts pages."""
    shape = series.shape
    # Given bands and no word about them, `tifffile` itself writes the array's first axis as pages.
    if series.axes == "QYX" and min(shape[0], shape[2]) <= _MOST_UNMARKED_BANDS:
        return "YXS" if shape[2] < min(shape[:2]) else "SYX" if shape[0] < min(shape[1:]) else "QYX"
    return series.axes.replace("C", "S")


def _area(page: Any) -> int:
    return page.imagelength * page.imagewidth


def _is_extra(page: Any, picture: Any) -> bool:
    return page.is_reduced or page.is_mask or _area(page) <= _THUMBNAIL * _area(picture)


def _needs_libtiff(page: Any) -> bool:
    """What `tifffile` cannot decode, or leaves in a colour space that has no simple way to RGB."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression != COMPRESSION.NONE or page.is_subsampled
    is_lab = page.photometric == PHOTOMETRIC.CIELAB
    return is_lab or page.compression in (*_FAX, COMPRESSION.OJPEG)


def _is_cmyk(page: Any) -> bool:
    return page.photometric == PHOTOMETRIC.SEPARATED and page.dtype.kind == "u"


def _shown(x: np.ndarray, page: Any, has_alpha: bool) -> np.ndarray:
    """Stored samples as grey, RGB or plain bands. Samples of under 8 bits are spread over 0-255."""
    bits = np.max(page.bitspersample)
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T  # Of 16 bits, though some writers put bytes in it.
        palette = (palette >> 8 * int(palette.max() > 255)).astype(np.uint8)
        return np.dstack([palette[x[..., 0].astype(np.intp)], x[..., 1:].astype(np.uint8)])
    if bits < 8:
        x, bits = np.rint(x * (255 / (2**bits - 1))).astype(np.uint8), 8
    full = min(2 ** int(bits) - 1, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else 1.0
    colour, alpha = np.split(x, [x.shape[2] - has_alpha], axis=2)
    if page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):
        colour = colour * (full / np.where(alpha > 0, alpha, np.inf))
        colour = colour if x.dtype.kind == "f" else np.rint(colour).clip(max=full)
    if page.photometric == PHOTOMETRIC.MINISWHITE and x.dtype.kind == "u":
        colour = full - colour
    elif page.photometric == PHOTOMETRIC.YCBCR and x.dtype == np.uint8:
        planes = [Image.fromarray(plane) for plane in colour.transpose(2, 0, 1)]
        colour = np.asarray(Image.merge("YCbCr", planes).convert("RGB"))
    elif _is_cmyk(page) and colour.shape[2] == 4:
        colour = np.rint((full - colour[..., :3]) * (1 - colour[..., 3:] / full))
    colour = colour.astype(x.dtype, copy=False)
    return np.dstack([colour, alpha]) if has_alpha else colour
