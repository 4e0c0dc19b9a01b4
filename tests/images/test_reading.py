"""Files read as the arrays that they hold, with or without a user's functions."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from support import digits, scenes, write_folder
from support.image_files import write_tiffs
from support.reading import assert_reads_as, read_all, spec_of

COLOUR = scenes(30, 0)[0]
GREY = COLOUR[..., 0]


@pytest.mark.parametrize(
    "x",
    [GREY / np.float32(255), GREY.astype(np.int16) * 9 - 1000, GREY.astype(np.uint16) + 29_000],
    ids=["fractions", "hounsfield", "centikelvin"],
)
def test_deep_files_give_the_range_and_the_pixels_of_their_array(x, tmp_path):
    files = write_tiffs(tmp_path / "files", x)
    from_files, from_array = spec_of(files), spec_of(x)
    assert from_files.range_of("pixels") == from_array.range_of("pixels")
    assert_reads_as(files, x, from_files)
    assert_reads_as(files, x, from_array)


def test_files_reach_a_function_at_their_own_depth(tmp_path):
    kelvin = 290 + GREY / np.float32(20)
    kelvin[:, 0, 0] = np.nan
    dtypes = set()

    def mend(x):
        dtypes.add(x.dtype.name)
        return (np.nan_to_num(x, nan=290) - 290) / 13

    files = write_tiffs(tmp_path / "kelvin", kelvin)
    assert_reads_as(files, kelvin, spec_of(files, mend))
    assert dtypes == {"float32"}

    spec_of(write_folder(tmp_path / "bytes", GREY), mend)
    assert dtypes == {"float32", "uint8"}


def crop(x):
    return x[:, 2:10, 2:10]


@pytest.mark.parametrize("reference", ["preprocessed", "floats, one by one", "batch function"])
def test_files_reach_a_function_as_arrays_would(reference, tmp_path):
    x = digits("reference")[0][:30]
    framed = np.pad(x, ((0, 0), (2, 2), (2, 2)))
    starts_blank = np.concatenate([np.zeros_like(framed[:1]), framed])
    if reference == "preprocessed":
        spec = spec_of(x, crop, preprocessed=True)
    elif reference == "floats, one by one":
        spec = spec_of(starts_blank.astype("f"), crop, batch_size=1)
    else:
        spec = spec_of(starts_blank, preprocess_batch_fn=crop)
    assert_reads_as(write_folder(tmp_path, framed), framed, spec)


@pytest.mark.parametrize("function", [None, lambda x: (x - 0.5) / 0.25])
@pytest.mark.parametrize("as_files", [False, True])
def test_bytes_against_a_reference_of_fractions_are_refused(function, as_files, tmp_path):
    batch = write_folder(tmp_path, GREY) if as_files else GREY
    with pytest.raises(ValueError, match="floats within 0-1.*Divide"):
        read_all(batch, spec_of(GREY / 255, function))


@pytest.fixture(params=["16 bits", "fractions"])
def mixed_depths(request, tmp_path):
    """A folder of 8-bit files, in which 7.png is on another scale."""
    odd = write_folder(tmp_path, COLOUR) / "7.png"
    if request.param == "16 bits":
        odd.write_bytes(imagecodecs.png_encode(COLOUR[7] * np.uint16(257)))
    else:
        tifffile.imwrite(odd, COLOUR[7] / 255)
    return tmp_path


def test_mixed_depths_in_a_reference_are_refused(mixed_depths):
    with pytest.raises(ValueError, match="one depth.*0.png.*7.png"):
        spec_of(mixed_depths)


def test_mixed_depths_in_a_batch_give_a_warning(mixed_depths):
    with pytest.warns(UserWarning, match="face value.*7.png"):
        read_all(mixed_depths, spec_of(COLOUR))


def test_small_images_have_no_native_crops():
    assert "detail" not in read_all(GREY, spec_of(GREY))


@pytest.mark.parametrize("as_files, stage", [(True, "given"), (False, "form")])
def test_native_crops_precede_a_function_only_for_files(as_files, stage, tmp_path):
    x = scenes(2, 0, 300, 300)[0]
    reference = write_folder(tmp_path, x) if as_files else x
    assert spec_of(reference, lambda x: x[:, ::2, ::2]).detail == stage
