"""A reader for each file format, at the file's own depth. The format is told by the first bytes.

Decoders stop at metadata that they dislike, so JPEGs and PNGs reach them without it.
"""

from __future__ import annotations

import io
import re
import struct
from contextlib import suppress

import imagecodecs
import netpbmfile
import numpy as np
import pi_heif
from PIL import Image

from . import tiff
from .headers import Header, Metadata, of_pillow

NAMES = ("JPEG", "PNG", "TIFF", "HEIC", "BMP", "WebP", "GIF", "PNM")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".tif", ".tiff", ".heic", ".heif", ".hif"),
    *(".bmp", ".webp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
}

_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # Those that a length follows.
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # APP0 and APP14 name the colour space.
_JPEG_SCAN, _JPEG_END = 0xDA, b"\xff\xd9"
_CUT_SHORT = "it has no end, so it was not written whole"


def read_header(data: bytes) -> Header:
    for magic, reader in _READERS.items():
        if re.match(magic, data, re.DOTALL):
            return reader(data)
    raise ValueError(f"it is none of {', '.join(NAMES)}")


def _jpeg(data: bytes) -> Header:
    parts, exif, start = [data[:2]], None, 2
    while (marker := _JPEG_MARKER.search(data, start)) and marker[0][1] != _JPEG_SCAN:
        start = marker.end() + max(int.from_bytes(data[marker.end() : marker.end() + 2], "big"), 2)
        segment = data[marker.start() : start]
        if marker[0][1] not in _JPEG_METADATA:
            parts.append(segment)
        elif segment[4:10] == b"Exif\0\0":
            exif = exif or segment[4:]
    # A decoder would take the zeros that pad a half-written file for more of the picture.
    if not marker or data.find(_JPEG_END, marker.end()) < 0:
        raise EOFError(_CUT_SHORT)
    bare = b"".join([*parts, data[marker.start() :]])
    image = Image.open(io.BytesIO(bare), formats=["JPEG"])
    header = of_pillow(image, Metadata.of_exif(exif))
    # The same decoder, but straight into an array, which saves a third of the time.
    is_plain = image.mode in ("RGB", "L")
    return header._replace(load=lambda: imagecodecs.jpeg8_decode(bare)) if is_plain else header


def _png(data: bytes) -> Header:
    width, height, depth, kind = struct.unpack_from(">IIBB", data, 16)
    # The one transparent value that a deep PNG can name is a value all the same.
    needed = {b"IHDR", b"PLTE", b"IDAT", b"IEND", *[b"tRNS"] * (depth <= 8 and kind < 4)}
    parts, chunks, texts, start = [data[:8]], {}, b"", 8
    while b"IEND" not in chunks:
        length, name = struct.unpack_from(">I4s", data[start : start + 8].ljust(8, b"\0"))
        if not name.isalpha():
            raise EOFError(_CUT_SHORT)
        chunks[name] = data[start : start + length + 12]
        parts += [chunks[name]] * (name in needed)
        texts += chunks[name] * (name in (b"tEXt", b"zTXt", b"iTXt"))
        start += length + 12
    return Header(
        height,
        width,
        3 if kind & 2 else 1,
        bool(kind & 4) or b"tRNS" in needed & chunks.keys(),
        lambda: imagecodecs.png_decode(b"".join(parts)),
        Metadata.of_exif(
            chunks[b"eXIf"][8:-4] if b"eXIf" in chunks else _exif_in_text(data, texts)
        ),
        frames=int.from_bytes(chunks.get(b"acTL", b"")[8:12], "big") or 1,
    )


def _exif_in_text(data: bytes, texts: bytes) -> bytes | None:
    """ImageMagick and Adobe's programs keep a PNG's orientation among its texts."""
    if re.search(rb"Raw profile type exif|XML:com.adobe.xmp", texts):
        with suppress(Exception):
            return Image.open(io.BytesIO(data), formats=["PNG"]).getexif().tobytes()
    return None


def _heic(data: bytes) -> Header:
    """The primary picture, which the decoder turns upright."""
    file = pi_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    width, height = file.size

    def load() -> np.ndarray:
        pixels = np.array(file)
        if file.has_alpha and pixels.dtype != np.uint8:  # Opaque is the type's largest value.
            pixels[..., -1] = pixels[..., -1] * (65535 / (2 ** file.info["bit_depth"] - 1)) + 0.5
        return pixels

    metadata = Metadata.of_exif(file.info.get("exif"))._replace(orientation=1)
    return Header(height, width, 3 if "RGB" in file.mode else 1, file.has_alpha, load, metadata)


def _pnm(data: bytes) -> Header:
    file = netpbmfile.NetpbmFile(io.BytesIO(data))
    return Header(
        file.height,
        file.width,
        file.depth,
        False,
        file.asarray,
        frames=file.frames,
        white=file.maxval,
    )


def _other(data: bytes) -> Header:
    image = Image.open(io.BytesIO(data), formats=["BMP", "WEBP", "GIF", "PPM"])
    return of_pillow(image)._replace(frames=getattr(image, "n_frames", 1))


_READERS = {
    rb"\xff\xd8": _jpeg,
    rb"\x89PNG": _png,
    rb"II[*+]\0|MM\0[*+]": tiff.read_header,
    rb"....ftyp": _heic,
    rb"P[2356]": _pnm,
    rb"BM|RIFF|GIF8|P[14f]": _other,
}
