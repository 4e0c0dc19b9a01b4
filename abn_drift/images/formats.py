"""A reader for each file format, which keeps the file's own bit depth.

The format is told by a file's first bytes, not by its suffix. Decoders stop at metadata that they
dislike, so JPEGs and PNGs reach them without it.
"""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import imagecodecs
import netpbmfile
import numpy as np
import pi_heif
from PIL import Image

from . import tiff
from .headers import Header, Metadata, pillow_header

FORMAT_NAMES = ("JPEG", "PNG", "TIFF", "HEIC", "BMP", "WebP", "GIF", "PNM")
# The files in a folder that are taken for images.
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".tif", ".tiff", ".heic", ".heif", ".hif"),
    *(".bmp", ".webp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
}

_CUT_SHORT = "it has no end, so it was not written whole"

_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # The markers that a length follows.
_JPEG_SCAN = 0xDA  # The marker after which the compressed pixels come.
# The markers of comments and application segments, except APP0 and APP14, which name the colour space.
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}

_PNG_SIGNATURE_BYTES = 8
_PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"IDAT", b"IEND"}
_PNG_TEXT_CHUNKS = {b"tEXt", b"zTXt", b"iTXt"}
# Two bits of a PNG's colour type.
_PNG_COLOUR = 2
_PNG_ALPHA = 4


def read_header(data: bytes) -> Header:
    """Read the header of an image file in any supported format, from the file's whole content."""
    for magic, reader in _READERS.items():
        if re.match(magic, data, re.DOTALL):
            return reader(data)
    raise ValueError(f"it is none of {', '.join(FORMAT_NAMES)}")


def is_image_content(start: bytes) -> bool:
    """Return whether a file's first bytes are those of an image. HEIC shares its container with videos."""
    if start[4:8] == b"ftyp":
        return start[8:11] in (b"hei", b"mif")
    if start.startswith(b"RIFF"):
        return start[8:12] == b"WEBP"
    return any(re.match(magic, start, re.DOTALL) for magic in _READERS)


def _read_jpeg(data: bytes) -> Header:
    bare, exif = _strip_jpeg(data)
    image = Image.open(io.BytesIO(bare), formats=["JPEG"])
    header = pillow_header(image, Metadata.from_exif(exif))
    if image.mode not in ("RGB", "L"):
        return header
    # This is Pillow's decoder too, but it writes straight into an array, which is faster.
    return header._replace(load=lambda: imagecodecs.jpeg8_decode(bare))


def _strip_jpeg(data: bytes) -> tuple[bytes, bytes | None]:
    """Return a JPEG without its metadata, and its first EXIF block if it has one."""
    kept = [_JPEG_START]
    exif = None
    marker = _JPEG_MARKER.search(data, len(_JPEG_START))
    while marker and marker[0][1] != _JPEG_SCAN:
        length = int.from_bytes(data[marker.end() : marker.end() + 2], "big")
        end = marker.end() + max(length, 2)  # The length counts its own two bytes.
        content = data[marker.end() + 2 : end]
        if marker[0][1] not in _JPEG_METADATA:
            kept.append(data[marker.start() : end])
        elif exif is None and content.startswith(b"Exif\0\0"):
            exif = content
        marker = _JPEG_MARKER.search(data, end)
    # A decoder would take the zeros that pad a half-written file for more of the picture.
    if not marker or data.find(_JPEG_END, marker.end()) < 0:
        raise EOFError(_CUT_SHORT)
    return b"".join([*kept, data[marker.start() :]]), exif


def _read_png(data: bytes) -> Header:
    width, height, depth, colour_type = struct.unpack_from(">IIBB", data, 16)
    chunks = list(_png_chunks(data))
    chunk_named = dict(chunks)

    # A tRNS chunk marks some values as transparent. In a deep PNG, such a value is kept as a value.
    may_mark_transparent = depth <= 8 and colour_type < _PNG_ALPHA
    marks_transparent = may_mark_transparent and b"tRNS" in chunk_named
    needed = _PNG_PIXEL_CHUNKS | {b"tRNS"} if marks_transparent else _PNG_PIXEL_CHUNKS

    def load() -> np.ndarray:
        kept = [chunk for name, chunk in chunks if name in needed]
        return imagecodecs.png_decode(b"".join([data[:_PNG_SIGNATURE_BYTES], *kept]))

    # An animation states its number of frames at the start of its acTL chunk's content.
    n_frames = int.from_bytes(chunk_named.get(b"acTL", b"")[8:12], "big")
    return Header(
        height,
        width,
        colours=3 if colour_type & _PNG_COLOUR else 1,
        has_alpha=bool(colour_type & _PNG_ALPHA) or marks_transparent,
        load=load,
        metadata=Metadata.from_exif(_png_exif(data, chunks)),
        frames=max(n_frames, 1),
    )


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's name and bytes: 4 of length, 4 of name, the content, and 4 of checksum."""
    start = _PNG_SIGNATURE_BYTES
    name = b""
    while name != b"IEND":
        length, name = struct.unpack(">I4s", data[start : start + 8].ljust(8, b"\0"))
        if not name.isalpha():  # The file ends here, or only the zeros that pad it follow.
            raise EOFError(_CUT_SHORT)
        end = start + length + 12
        yield name, data[start:end]
        start = end


def _png_exif(data: bytes, chunks: list[tuple[bytes, bytes]]) -> bytes | None:
    """Find a PNG's EXIF in its own chunk, or in the texts where ImageMagick and Adobe keep it."""
    exif_chunk = dict(chunks).get(b"eXIf")
    if exif_chunk is not None:
        return exif_chunk[8:-4]
    texts = b"".join(chunk for name, chunk in chunks if name in _PNG_TEXT_CHUNKS)
    if re.search(rb"Raw profile type exif|XML:com.adobe.xmp", texts):
        with suppress(Exception):
            return Image.open(io.BytesIO(data), formats=["PNG"]).getexif().tobytes()
    return None


def _read_heic(data: bytes) -> Header:
    """Read the primary picture, which the decoder turns upright."""
    file = pi_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    width, height = file.size

    def load() -> np.ndarray:
        pixels = np.array(file)
        if file.has_alpha and pixels.dtype != np.uint8:
            # Elsewhere, opaque is the dtype's largest value.
            opaque = 2 ** file.info["bit_depth"] - 1
            pixels[..., -1] = pixels[..., -1] * (65535 / opaque) + 0.5
        return pixels

    metadata = Metadata.from_exif(file.info.get("exif")).without_orientation()
    return Header(height, width, 3 if "RGB" in file.mode else 1, file.has_alpha, load, metadata)


def _read_pnm(data: bytes) -> Header:
    file = netpbmfile.NetpbmFile(io.BytesIO(data))
    return Header(
        file.height,
        file.width,
        colours=file.depth,
        has_alpha=False,
        load=file.asarray,
        frames=file.frames,
        white=file.maxval,
    )


def _read_with_pillow(data: bytes) -> Header:
    image = Image.open(io.BytesIO(data), formats=["BMP", "WEBP", "GIF", "PPM"])
    return pillow_header(image)._replace(frames=getattr(image, "n_frames", 1))


# Each format's reader, by a regular expression for the first bytes of its files.
_READERS = {
    rb"\xff\xd8": _read_jpeg,
    rb"\x89PNG": _read_png,
    rb"II[*+]\0|MM\0[*+]": tiff.read_header,
    rb"....ftyp": _read_heic,
    rb"P[2356]": _read_pnm,
    rb"BM|RIFF|GIF8|P[14f]": _read_with_pillow,
}
