"""A file of each format gives the array that it holds, or an error that names it."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile, PngImagePlugin
from support import scenes
from support.image_files import (
    BANDS,
    DEEP,
    GREY,
    HEIC,
    ORIENTATION_TAG,
    RGB,
    decoded,
    encoded,
    orientation_exif,
    png_chunk,
)
from support.reading import read_all, spec_of

from abn_drift.images.files import FileReader, common_form

PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3)).astype(np.uint8)
IS_LIGHT = GREY > 110
BLACK_AND_WHITE = np.where(IS_LIGHT, 255, 0)
LARGER_GREY = scenes(1, 1, 64, 64)[0][0, ..., 0]


def tiff(x, **options):
    return lambda path: tifffile.imwrite(path, x, **options)


def pillow(image, format, **options):
    return lambda path: image.save(path, format, **options)


def raw(data):
    return lambda path: path.write_bytes(data)


def tiff_with_thumbnail(thumbnail_first=False, **marks):
    pages = [(RGB, {}), (RGB[::4, ::4], marks)]
    if thumbnail_first:
        pages.reverse()

    def write(path):
        with tifffile.TiffWriter(path) as file:
            for pixels, options in pages:
                file.write(pixels, metadata=None, **options)

    return write


def as_stored(orientation):
    """Return what a camera stores with this orientation, when the upright picture is `RGB`."""
    undo = {
        2: Image.Transpose.FLIP_LEFT_RIGHT,
        3: Image.Transpose.ROTATE_180,
        4: Image.Transpose.FLIP_TOP_BOTTOM,
        5: Image.Transpose.TRANSPOSE,
        6: Image.Transpose.ROTATE_90,
        7: Image.Transpose.TRANSVERSE,
        8: Image.Transpose.ROTATE_270,
    }
    image = Image.fromarray(RGB)
    return image.transpose(undo[orientation]) if orientation in undo else image


def jpeg_with_segment(data, marker, content):
    return (
        data[:2] + bytes([255, marker]) + struct.pack(">H", len(content) + 2) + content + data[2:]
    )


OME = """<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">
<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="24" SizeY="20"
SizeC="10" SizeZ="1" SizeT="1"><TiffData/></Pixels></Image></OME>"""
LAYOUTS = {
    "float grey": (tiff(GREY / np.float32(255)), GREY / np.float32(255)),
    "float colour": (tiff(RGB / 255.0), RGB / 255.0),
    "half floats": (tiff(GREY.astype("f2")), GREY),
    "int16": (tiff(GREY.astype("i2") * 9 - 1000), GREY.astype("i2") * 9 - 1000),
    "int8": (tiff(GREY.view("i1")), GREY.view("i1")),
    "uint32": (tiff(GREY.astype("u4") << 24), GREY.astype("u4") << 24),
    "big-endian": (tiff(DEEP, byteorder=">"), DEEP),
    "planar": (tiff(DEEP.transpose(2, 0, 1), planarconfig="separate", photometric="rgb"), DEEP),
    "tiled BigTIFF": (tiff(DEEP, tile=(16, 16), bigtiff=True), DEEP),
    "five bands": (tiff(BANDS, planarconfig="contig"), BANDS),
    "five planes": (tiff(BANDS.transpose(2, 0, 1), planarconfig="separate"), BANDS),
    "five bands, unmarked": (tiff(BANDS), BANDS),
    "five planes, unmarked": (tiff(BANDS.transpose(2, 0, 1)), BANDS),
    **{
        f"stale description {i}": (tiff(GREY, description=text, metadata=None), GREY)
        for i, text in enumerate(
            ['{"shape": [10, 20, 24]}', '{"shape": [1', "ImageJ=1.5\nimages=9\nchannels=9", OME]
        )
    },
    "ImageJ channels": (
        tiff(BANDS.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
        BANDS,
    ),
    "infrared as alpha": (tiff(BANDS[..., :4]), BANDS[..., :4]),
    "LZW": (tiff(DEEP, compression="lzw", predictor=True), DEEP),
    "zstd": (tiff(DEEP, compression="zstd"), DEEP),
    "fax": (pillow(Image.fromarray(IS_LIGHT), "TIFF", compression="group4"), BLACK_AND_WHITE),
    "one bit": (tiff(IS_LIGHT, photometric="miniswhite"), 255 - BLACK_AND_WHITE),
    "white is zero": (tiff(DEEP[..., 0], photometric="miniswhite"), 65535 - DEEP[..., 0]),
    "palette": (tiff(GREY, colormap=PALETTE.T.astype("u2") * 257), PALETTE[GREY]),
    "CMYK": (pillow(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "thumbnail after": (tiff_with_thumbnail(subfiletype=1), RGB),
    "thumbnail before": (tiff_with_thumbnail(thumbnail_first=True, subfiletype=1), RGB),
    "unmarked thumbnail": (tiff_with_thumbnail(), RGB),
    **{
        f"orientation {n}": (
            tiff(np.asarray(as_stored(n)), extratags=[(ORIENTATION_TAG, "H", 1, n)]),
            RGB,
        )
        for n in range(1, 10)
    },
    "turned fax": (
        pillow(
            Image.fromarray(np.asarray(as_stored(6))[..., 0] > 110),
            "TIFF",
            compression="group4",
            tiffinfo={ORIENTATION_TAG: 6},
        ),
        BLACK_AND_WHITE,
    ),
    "12-bit grey PNG": (pillow(Image.fromarray(DEEP[..., 0]), "PNG"), DEEP[..., 0]),
    "12-bit colour PNG": (raw(imagecodecs.png_encode(DEEP)), DEEP),
    "12-bit PGM": (raw(b"P5 24 20 4095\n" + DEEP[..., 0].astype(">u2").tobytes()), DEEP[..., 0]),
    "12-bit PPM": (raw(b"P6\n# camera\n24 20\n4095\n" + DEEP.astype(">u2").tobytes()), DEEP),
    "PBM": (pillow(Image.fromarray(IS_LIGHT), "PPM"), BLACK_AND_WHITE),
    "WebP": (pillow(Image.fromarray(RGB), "WEBP", lossless=True), RGB),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_is_the_array_that_it_holds(layout, tmp_path):
    write, expected = LAYOUTS[layout]
    write(tmp_path / "image")
    np.testing.assert_array_equal(decoded(tmp_path / "image"), np.atleast_3d(expected))


@pytest.mark.parametrize(
    "write",
    [
        pillow(Image.fromarray(RGB).convert("YCbCr"), "TIFF"),
        pillow(Image.fromarray(RGB).convert("YCbCr"), "TIFF", compression="tiff_lzw"),
        pillow(Image.fromarray(RGB).convert("LAB"), "TIFF"),
        pillow(Image.fromarray(RGB), "TIFF", compression="jpeg", quality=100),
        tiff(RGB, compression="jpeg", compressionargs={"level": 100}, subsampling=(1, 1)),
        pillow(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=100),
        pillow(Image.fromarray(RGB), "JPEG", quality=100, subsampling=0, progressive=True),
    ],
)
def test_other_colour_spaces_become_rgb(write, tmp_path):
    write(tmp_path / "image")
    assert np.abs(decoded(tmp_path / "image") - RGB.astype(int)).mean() < 1.5


ROWS, COLUMNS = np.mgrid[:64, :96]
IN_HEIC = np.dstack([4 * ROWS, 2 * COLUMNS, ROWS + COLUMNS])


def test_heic_is_read_upright_with_its_time():
    path = HEIC / "turned.heic"
    pixels, time = FileReader().decode(path, common_form([path]))
    assert pixels.dtype == np.uint8
    assert np.abs(pixels - IN_HEIC).mean() < 2
    assert time == np.datetime64("2024-05-17T09:30:00").astype(int)


def test_heic_keeps_its_ten_bits():
    assert np.abs(decoded(HEIC / "ten-bit.heic") - IN_HEIC * 1023 / 255).mean() < 8


def test_a_pngs_orientation_is_found_in_a_text(tmp_path):
    exif = orientation_exif(6).tobytes()
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Raw profile type exif", f"\nexif\n{len(exif)}\n{exif.hex()}")
    as_stored(6).save(tmp_path / "a.png", pnginfo=texts)
    np.testing.assert_array_equal(decoded(tmp_path / "a.png"), RGB)


def test_a_mistyped_exif_tag_leaves_the_picture_and_its_orientation(tmp_path):
    entries = [
        (ORIENTATION_TAG, 3, 1, struct.pack("<I", 6)),
        (0x011A, 2, 4, b"abc\0"),  # A resolution that is a text.
        (0x8769, 2, 4, b"abc\0"),  # A pointer that is a text.
    ]
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    exif = b"Exif\0\0II*\0\x08\0\0\0\x03\0" + packed + bytes(4)
    data = encoded("JPEG", as_stored(6), quality=100, subsampling=0)
    (tmp_path / "a.jpg").write_bytes(jpeg_with_segment(data, 0xE1, exif))
    assert np.abs(decoded(tmp_path / "a.jpg") - RGB.astype(int)).mean() < 1


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@given(
    st.sampled_from(
        [b"Exif\0\0II*\0\x08\0\0\0", b"ICC_PROFILE\0", b"MPF\0", b"Photoshop 3.0\08BIM", b""]
    ),
    st.binary(max_size=60),
    st.sampled_from([(0xE1, b"eXIf"), (0xE2, b"iCCP"), (0xED, b"zTXt"), (0xFE, b"pHYs")]),
)
def test_no_metadata_stops_a_picture(tmp_path_factory, start, rest, names):
    path = tmp_path_factory.getbasetemp() / "odd"
    jpeg_marker, png_name = names
    jpeg, png = encoded("JPEG"), encoded("PNG")
    odd_jpeg = jpeg_with_segment(jpeg, jpeg_marker, start + rest)
    odd_png = png[:33] + png_chunk(png_name, start + rest, checksum=1) + png[33:]
    for clean, odd in [(jpeg, odd_jpeg), (png, odd_png)]:
        path.write_bytes(odd)
        np.testing.assert_array_equal(decoded(path), Image.open(io.BytesIO(clean)))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "PPM", "BMP", "WEBP", "GIF", "HEIC"])
@pytest.mark.parametrize("share", [0, 0.002, 0.05, 0.6])
def test_a_truncated_file_is_named(format, share, tmp_path):
    if format == "HEIC":
        data = (HEIC / "turned.heic").read_bytes()
    else:
        data = encoded(format, Image.fromarray(LARGER_GREY))
    (tmp_path / "cut.png").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match="could not read .*cut.png"):
        read_all(tmp_path, spec_of(GREY[None]))


def test_a_truncated_compressed_tiff_is_named(tmp_path):
    path = tmp_path / "cut.tif"
    tifffile.imwrite(path, LARGER_GREY, compression="jpeg")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ValueError, match="cut.tif.*not written whole"):
        decoded(path)


@pytest.fixture(params=["JPEG", "PNG"])
def with_thumbnail(request, monkeypatch):
    """A file whose EXIF holds a thumbnail, which has an end of its own."""
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # As training scripts set it.
    thumbnail = encoded("JPEG", Image.new("L", (1, 1)))
    return encoded(request.param, exif=b"Exif\0\0" + thumbnail)


def test_a_whole_file_with_padding_is_read(with_thumbnail, tmp_path):
    (tmp_path / "whole").write_bytes(with_thumbnail + bytes(500))
    assert decoded(tmp_path / "whole").shape == (64, 64, 3)


def test_a_half_written_file_with_padding_is_refused(with_thumbnail, tmp_path):
    (tmp_path / "half").write_bytes(with_thumbnail[:-600] + bytes(600))
    with pytest.raises(ValueError, match="half: it has no end"):
        decoded(tmp_path / "half")
