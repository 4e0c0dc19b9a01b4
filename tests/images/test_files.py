"""Files and PIL images are brought to the reference's form, or give an error that names them."""

import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import digits, scenes, write_folder
from support.image_files import BANDS, DEEP, GREY, RGB, encoded, orientation_exif, png_chunk
from support.reading import assert_reads_as, read_all, spec_of

from abn_drift.images.files import FileReader, common_form, count_values
from abn_drift.images.form import Form

DIGITS = digits("new")[0][:30]


@pytest.fixture(scope="module")
def colour_spec():
    return spec_of(scenes(10, 0)[0])


@pytest.mark.parametrize("dtype", [np.int32, np.uint16, np.float32])
def test_pil_images_count_at_face_value(dtype):
    pictures = [Image.fromarray(image.astype(dtype)) for image in DIGITS]
    assert_reads_as(pictures, DIGITS, spec_of(DIGITS))


def test_a_folder_as_users_keep_it_reads_as_a_clean_one(colour_spec, tmp_path):
    x = scenes(9, 1)[0]
    x[[1, 4]] = x[[1, 4], ..., :1]
    x[3] = np.asarray(Image.fromarray(x[3]).quantize().convert("RGB"))
    pictures = [Image.fromarray(image) for image in x]
    pictures[0].convert("RGBA").save(tmp_path / "0.png")
    pictures[1].convert("L").save(tmp_path / "1.PNG")
    pictures[2].save(tmp_path / "2.tiff")
    pictures[3].quantize().save(tmp_path / "3.png")
    Image.fromarray(x[4, ..., 0].astype(np.uint16)).save(tmp_path / "4.jpg", "PNG")
    pictures[5].rotate(90).save(tmp_path / "5.png", exif=orientation_exif(6))
    pictures[6].resize((32, 48), Image.NEAREST).save(tmp_path / "6.bmp")
    pictures[7].rotate(90).save(tmp_path / "7.tif", exif=orientation_exif(6))
    pictures[8].save(tmp_path / "10.JPG", quality=100, subsampling=0)
    for clutter in (".DS_Store", "Thumbs.db", "._0.png", "__MACOSX/1.png"):
        (tmp_path / clutter).parent.mkdir(exist_ok=True)
        (tmp_path / clutter).write_bytes(b"\0\1")

    pixels = read_all(tmp_path, colour_spec)["pixels"]
    assert len(pixels) == 9
    np.testing.assert_allclose(pixels[:8], x[:8], atol=1e-3)
    np.testing.assert_allclose(pixels[8], x[8].astype(float), atol=4)


def test_the_common_form_has_the_commonest_size_and_any_colour():
    pictures = [Image.new("L", (6, 4)), Image.new("L", (6, 4)), Image.new("RGB", (9, 9))]
    assert common_form(pictures).shape == (4, 6, 3)


def test_values_are_counted_with_alpha():
    assert count_values(Image.new("RGBA", (6, 4))) == 6 * 4 * 4


@pytest.mark.parametrize("ink, suffix", [(0, ".png"), (255, ".png"), (0, ".tif")])
def test_ink_on_a_transparent_ground_lies_on_the_opposite_colour(ink, suffix, tmp_path):
    inked = np.full((*DIGITS.shape, 4), ink, np.uint8)
    inked[..., 3] = DIGITS
    folder = write_folder(tmp_path, inked, suffix=suffix)
    flat = DIGITS if ink == 255 else 255 - DIGITS
    assert_reads_as(folder, flat[..., None].repeat(3, 3), spec_of(folder))


def test_a_colour_tiffs_extra_samples_are_left_out_for_a_colour_reference(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BANDS, photometric="rgb", extrasamples=[0, 0])
    pixels, _ = FileReader().decode(tmp_path / "a.tif", Form(20, 24, 3))
    np.testing.assert_array_equal(pixels, DEEP)


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_an_oversized_file_is_refused_by_its_header(colour_spec, tmp_path, side):
    data = encoded("PNG", Image.new("L", (1, 1)))
    header = png_chunk(b"IHDR", struct.pack(">II", side, side) + data[24:29])
    (tmp_path / "huge.png").write_bytes(data[:8] + header + data[33:])
    with pytest.raises(ValueError, match="150,000,000 pixels.*huge.png"):
        read_all(tmp_path, colour_spec)


@pytest.mark.parametrize(
    "name, pixels, message",
    [
        ("bands.tif", BANDS, "3 channel.*bands.tif has 5"),
        ("nan.tif", RGB * np.float32("nan"), "nan.tif holds NaN"),
        ("complex.tif", GREY * 1j, "complex.tif.*not real"),
    ],
    ids=["bands", "nan", "complex"],
)
def test_a_file_with_unusable_pixels_is_named(colour_spec, name, pixels, message, tmp_path):
    tifffile.imwrite(tmp_path / name, pixels)
    with pytest.raises(ValueError, match=message):
        read_all([tmp_path / name], colour_spec)


def test_a_missing_file_is_named(colour_spec, tmp_path):
    with pytest.raises(ValueError, match="absent.png"):
        read_all([tmp_path / "absent.png"], colour_spec)
