"""Reads TIFF files with `tifffile`, and applies their photometric and palette tags.

In `tifffile`'s terms a *page* is one stored image, and a *series* is a group of pages that form one
array. Its *keyframe* is the page whose tags stand for all of them.
"""

from __future__ import annotations

import io
import math
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from .headers import Header, Metadata, pillow_header

_FAX_COMPRESSIONS = (2, 3, 4)  # By number, since their names differ between releases of `tifffile`.
# A page with at most this share of the picture's area is a thumbnail, even if it is not marked so.
_MAX_THUMBNAIL_SHARE = 0.25
# An unmarked axis up to this long is taken for bands. A longer one is taken for a stack of pages.
_MAX_UNMARKED_BANDS = 16
_IMAGE_AXES = "YXS"  # Rows, columns and bands. Any other axis counts pages.
_PREMULTIPLIED_ALPHA = (EXTRASAMPLE.ASSOCALPHA,)
_STRAIGHT_ALPHA = (EXTRASAMPLE.UNASSALPHA,)


def read_header(data: bytes) -> Header:
    """Read the header of the largest picture in a TIFF file, from the file's whole content."""
    series, *others = sorted(_all_series(data), key=lambda each: -_area(each.keyframe))
    page = series.keyframe
    axes = _axes(series)
    n_pages = math.prod(size for axis, size in zip(axes, series.shape) if axis not in _IMAGE_AXES)
    other_pictures = [each for each in others if not _is_thumbnail_or_mask(each.keyframe, page)]
    frames = n_pages + len(other_pictures)
    _check_written_whole(series, len(data))
    metadata = Metadata.from_tags(
        lambda: page.tags["Orientation"].value,
        lambda: page.tags["ExifTag"].value["DateTimeOriginal"],
    )
    if _needs_pillow(page):
        image = Image.open(io.BytesIO(data), formats=["TIFF"])
        image.seek(page.index)
        # Pillow turns a TIFF upright as it loads it.
        return pillow_header(image, metadata.without_orientation())._replace(frames=frames)

    height = series.shape[axes.index("Y")]
    width = series.shape[axes.index("X")]
    bands = max(series.size // (height * width * frames), 1)

    def load() -> np.ndarray:
        stored = series.asarray(maxworkers=1)
        order = sorted(range(len(axes)), key=lambda i: _IMAGE_AXES.find(axes[i]))
        return _interpret(stored.transpose(order).reshape(height, width, -1), page)

    return Header(
        height,
        width,
        colours=_count_colours(page, bands),
        has_alpha=_has_alpha(page),
        load=load,
        metadata=metadata,
        frames=frames,
        alpha_may_be_band=True,
        starts_as_rgb=page.photometric == PHOTOMETRIC.RGB,
    )


def _all_series(data: bytes) -> list[Any]:
    """Group the pages as the file's description says, unless that is broken or of another file."""
    with suppress(Exception):
        described = tifffile.TiffFile(io.BytesIO(data), _multifile=False).series
        if described and all(_has_all_pages(series, len(data)) for series in described):
            return described
    plain = tifffile.TiffFile(io.BytesIO(data), is_ome=False, is_imagej=False, is_shaped=False)
    if not plain.series:
        raise EOFError("it holds no picture, so it was probably not written whole")
    return plain.series


def _has_all_pages(series: Any, file_bytes: int) -> bool:
    pages = list(series.pages)
    if None in pages:
        return False
    if len(pages) * series.keyframe.size == series.size:
        return True
    # Some writers store a whole stack as one block, with the header of its first page alone.
    return series.dataoffset is not None and series.dataoffset + series.nbytes <= file_bytes


def _check_written_whole(series: Any, file_bytes: int) -> None:
    """Refuse a truncated file, since a decoder may fill in what is missing."""
    for page in series.pages:
        ends = np.add(page.dataoffsets, page.databytecounts)
        if max(ends, default=0) > file_bytes:
            raise EOFError("its pixels run past its end, so it was not written whole")


def _axes(series: Any) -> str:
    """Name each axis of a series with a letter, using S for any that holds bands."""
    if series.axes != "QYX":
        return series.axes.replace("C", "S")
    # Given bands and no word about them, `tifffile` itself writes the array's first axis as pages.
    first, middle, last = series.shape
    if min(first, last) <= _MAX_UNMARKED_BANDS:
        if last < min(first, middle):
            return "YXS"
        if first < min(middle, last):
            return "SYX"
    return "QYX"


def _area(page: Any) -> int:
    return page.imagelength * page.imagewidth


def _is_thumbnail_or_mask(page: Any, picture: Any) -> bool:
    is_marked = page.is_reduced or page.is_mask
    return is_marked or _area(page) <= _MAX_THUMBNAIL_SHARE * _area(picture)


def _needs_pillow(page: Any) -> bool:
    """Return whether `tifffile` cannot decode a page, or would leave it with no simple way to RGB."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression != COMPRESSION.NONE or page.is_subsampled
    is_lab = page.photometric == PHOTOMETRIC.CIELAB
    return is_lab or page.compression in (*_FAX_COMPRESSIONS, COMPRESSION.OJPEG)


def _has_alpha(page: Any) -> bool:
    return page.extrasamples in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA)


def _is_cmyk(page: Any, n_colours: int) -> bool:
    has_inks = page.photometric == PHOTOMETRIC.SEPARATED and page.dtype.kind == "u"
    return has_inks and n_colours == 4


def _count_colours(page: Any, bands: int) -> int:
    """Return how many bands, without alpha, `_interpret` makes of a page's stored bands."""
    stored = bands - 1 if _has_alpha(page) else bands
    if page.photometric == PHOTOMETRIC.PALETTE or _is_cmyk(page, stored):
        return 3
    return stored


def _interpret(samples: np.ndarray, page: Any) -> np.ndarray:
    """Turn stored samples, (height, width, bands), into grey, RGB or plain bands, and any alpha.

    Samples of under 8 bits are spread over 0-255.
    """
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _apply_palette(samples, page)
    bits = np.max(page.bitspersample)
    if bits < 8:
        samples = np.rint(samples * (255 / (2**bits - 1))).astype(np.uint8)
        bits = 8
    dtype = samples.dtype
    white = min(2 ** int(bits) - 1, np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0
    if not _has_alpha(page):
        return _apply_photometric(samples, page, dtype, white)

    colour, alpha = samples[..., :-1], samples[..., -1:]
    if page.extrasamples == _PREMULTIPLIED_ALPHA:
        colour = colour * (white / np.where(alpha > 0, alpha, np.inf))
        if dtype.kind != "f":
            colour = np.rint(colour).clip(max=white)
    return np.dstack([_apply_photometric(colour, page, dtype, white), alpha])


def _apply_palette(samples: np.ndarray, page: Any) -> np.ndarray:
    palette = page.colormap.T
    if palette.max() > 255:  # A palette has 16 bits, though some writers put bytes in it.
        palette = palette >> 8
    rgb = palette.astype(np.uint8)[samples[..., 0].astype(np.intp)]
    return np.dstack([rgb, samples[..., 1:].astype(np.uint8)])


def _apply_photometric(colour: np.ndarray, page: Any, dtype: np.dtype, white: float) -> np.ndarray:
    """Convert white-is-zero to grey, and YCbCr or CMYK to RGB. The result has `dtype`."""
    if page.photometric == PHOTOMETRIC.MINISWHITE and dtype.kind == "u":
        colour = white - colour
    elif page.photometric == PHOTOMETRIC.YCBCR and dtype == np.uint8:
        planes = [Image.fromarray(plane) for plane in colour.transpose(2, 0, 1)]
        colour = np.asarray(Image.merge("YCbCr", planes).convert("RGB"))
    elif _is_cmyk(page, colour.shape[2]):
        inks, black = colour[..., :3], colour[..., 3:]
        colour = np.rint((white - inks) * (1 - black / white))
    return colour.astype(dtype, copy=False)
