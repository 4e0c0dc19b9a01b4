"""Image files and PIL images: finding them and decoding them."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..cautions import caution
from . import times
from .form import MAX_PIXELS, Form

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
_SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
_CLUTTER = {
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "icon\r",
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def is_picture(item: Any) -> bool:
    return isinstance(item, (str, os.PathLike, Image.Image))


def list_folder(folder: Path) -> list[str]:
    """The images at any depth, as relative paths in natural order: frame9 before frame10."""
    found: list[str] = []
    other: list[str] = []
    visited = set()
    for root, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        if os.path.realpath(root) in visited:
            folders.clear()
            continue
        visited.add(os.path.realpath(root))
        folders[:] = sorted(filter(_is_content, folders))
        prefix = "".join(f"{part}/" for part in Path(root).relative_to(folder).parts)
        for name in filter(_is_content, files):
            (found if os.path.splitext(name)[1].lower() in _SUFFIXES else other).append(
                prefix + name
            )
    skipped = f"{len(other)} file(s) of other types, such as {min(other, default='')}"
    if not found:
        raise ValueError(
            f"Expected images ({', '.join(FORMATS)}) in {folder}, got {skipped if other else 'none'}."
        )
    if other:
        caution(f"Left out {skipped}, in {folder}.")
    return sorted(found, key=_natural)


def _raise(error: OSError) -> None:
    raise error


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER


def _natural(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


@contextmanager
def _opened(picture: Any) -> Iterator[Image.Image]:
    """The picture with its header read and checked. Errors name it."""
    given = isinstance(picture, Image.Image)
    name = (getattr(picture, "filename", "") or "a PIL image") if given else picture
    too_large = f"Expected at most {MAX_PIXELS:,} pixels, but {name} has more. Crop or shrink it."
    try:
        image = picture if given else Image.open(picture, formats=FORMATS)
        try:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(too_large)
            if not given and image.format != "MPO" and getattr(image, "is_animated", False):
                raise ValueError(
                    f"Expected one image in each file, but {name} has several pages or frames. "
                    "Split it, or pass its frames as PIL images."
                )
            yield image
        finally:
            if not given:
                image.close()
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except (OSError, SyntaxError, EOFError) as error:
        raise ValueError(
            f"Expected a whole image, but could not read {name}: {error}. Replace or remove it."
        ) from error


def common_form(pictures: Sequence[Any]) -> Form:
    """The commonest upright size among up to 200 of the pictures, in colour if any of them is.

    If all are 16-bit, their values count at face value, as an array's would.
    """
    sizes, colour, deep = Counter[tuple[int, int]](), False, True
    for picture in pictures[:: -(-len(pictures) // 200)]:
        with _opened(picture) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
            sizes[image.size if turned else (image.height, image.width)] += 1
            colour |= Image.getmodebase(image.mode) != "L"
            deep &= image.mode[0] == "I"
    height, width = max(sizes, key=lambda size: (sizes[size], size))
    return Form(height, width, 3 if colour else 1, file_unit=1 / 257 if deep else 1.0)


def decode(picture: Any, channels: int) -> tuple[np.ndarray, float]:
    """The upright picture as (height, width, channels), and its time by its EXIF.

    The pixels are on a 0-255 scale, and floats if the picture is deep.
    """
    if channels not in _MODES:
        raise ValueError(
            f"Expected arrays of {channels} channels, as in the reference, got an image file."
        )
    with _opened(picture) as image:
        time = times.from_exif(image)
        return _pixels(image, channels), time


def _pixels(image: Image.Image, channels: int) -> np.ndarray:
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image) or image
    if image.mode[0] in "IF":
        deep = np.asarray(image, np.float32) / (257 if image.mode[0] == "I" else 1)
        return np.dstack([deep] * min(channels, 3) + [np.full_like(deep, 255)] * (channels > 3))
    if image.mode == "P":
        image = image.convert("RGBA")
    mode = _MODES[channels]
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
