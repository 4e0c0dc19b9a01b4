"""Small images, and ways of writing and decoding them as files."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image

from abn_drift.images.files import FileReader, common_form
from support import FIXTURES, scenes

RGB = scenes(1, 0, 20, 24)[0][0]
GREY = RGB[..., 0]
DEEP = RGB.astype(np.uint16) * 16 + 3  # 12 bits.
BANDS = np.dstack([DEEP, DEEP[::-1, :, :2]])  # Five of them.
HEIC = FIXTURES / "heic"
ORIENTATION_TAG = 0x0112


def decoded(path):
    """Decode a file to its own form."""
    return FileReader().decode(path, common_form([path]))[0]


def write_tiffs(folder, images):
    folder.mkdir(parents=True)
    for i, image in enumerate(images):
        tifffile.imwrite(folder / f"{i}.tif", image)
    return folder


def encoded(format, image=None, **options):
    """Return the bytes of an image's file. The default image has 64x64 pixels, in colour."""
    if image is None:
        image = Image.fromarray(scenes(1, 1, 64, 64)[0][0])
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def png_chunk(name, data, checksum=None):
    checksum = checksum or zlib.crc32(name + data)
    return struct.pack(">I4s", len(data), name) + data + struct.pack(">I", checksum)


def orientation_exif(orientation):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    return exif
