import numpy as np
import pytest
from scipy import ndimage

from abn_drift.signals import pixels

# Height, width and channels: tiny, grey, colour in whole pieces, odd sides, and many channels.
SHAPES = [(1, 1, 1), (28, 28, 1), (64, 32, 3), (37, 50, 3), (20, 20, 12)]


def noise(shape, n=2):
    return np.random.default_rng(0).integers(256, size=(n, *shape), dtype=np.uint8)


def planes_of(images):
    return pixels.planes(images, 0, 255)


def all_signals(images, black=0, white=255):
    planes = pixels.planes(images, black, white)
    layout, marks = pixels.layout_and_marks(planes)
    return {
        "spectrum": pixels.spectrum(planes),
        "tone": pixels.tone(planes, images, black, white),
        "layout": layout,
        "marks": marks,
        "texture": pixels.texture(planes),
        "levels": pixels.levels(images, black, white),
    }


@pytest.mark.parametrize(
    "shape, widths",
    [
        ((1, 1, 1), [16, 6, 4, 1, 18, 7]),
        ((28, 28, 1), [16 + 63, 6, 28 + 28 + 2 * 64, 14 * 14, 18, 7]),
        ((37, 50, 3), [3 * 16 + 63 + 2 * 16, 10, 32 + 32 + 2 * 64, 16 * 16, 30, 21]),
        ((20, 20, 12), [8 * 16 + 63 + 7 * 16, 20, 20 + 20 + 2 * 64, 10 * 10, 30, 21]),
    ],
)
def test_each_signal_has_its_number_of_columns(shape, widths):
    shapes = [values.shape for values in all_signals(noise(shape)).values()]
    assert shapes == [(2, width) for width in widths]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_image_has_the_same_signals_alone_and_in_a_batch(shape):
    images = noise(shape, n=3)
    together = all_signals(images)
    for name, alone in all_signals(images[1:2]).items():
        np.testing.assert_allclose(alone[0], together[name][1], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("shape", SHAPES)
def test_signals_do_not_depend_on_the_range_that_the_pixels_come_in(shape):
    images = noise(shape)
    expected = all_signals(images)
    for name, found in all_signals(images / 127.5 - 1, -1, 1).items():
        np.testing.assert_allclose(found, expected[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("scale", [0, 1e36])
def test_blank_and_extreme_images_have_finite_signals(scale):
    for name, values in all_signals(noise((16, 16, 3)) * np.float32(scale)).items():
        assert np.isfinite(values).all(), name


def test_grey_has_its_level_as_luminance_and_no_colour():
    planes = planes_of(np.full((1, 1, 1, 3), 100, np.uint8))
    np.testing.assert_allclose(planes.ravel(), [100, 0, 0], atol=1e-4)


def test_the_tone_of_half_black_and_half_white_by_hand():
    image = np.array([0, 255], np.uint8).reshape(1, 1, 2, 1)
    expected = [127.5 / 32, np.log(127.5), 0, 255 / 32, np.log(0.503), np.log(0.503)]
    np.testing.assert_allclose(all_signals(image)["tone"][0], expected, atol=1e-5)


def test_blur_lowers_the_highest_band_more_than_the_lowest():
    sharp = noise((64, 64, 1), n=1).astype(np.float32)
    blurred = ndimage.gaussian_filter(sharp, (0, 1, 1, 0))
    (loss,) = pixels.spectrum(planes_of(sharp)) - pixels.spectrum(planes_of(blurred))
    assert loss[15] > loss[0] + 2


def test_a_dark_speck_is_marked_in_its_own_cell():
    image = np.full((1, 32, 32, 1), 200, np.uint8)
    image[0, 10:12, 20:22] = 0
    marks = all_signals(image)["marks"].reshape(16, 16)
    assert np.unravel_index(marks.argmax(), marks.shape) == (5, 10)


def test_haze_lifts_the_darkest_channel_and_narrows_the_range():
    clear = noise((16, 16, 3), n=1)
    change = pixels.levels(clear // 2 + 127, 0, 255) - pixels.levels(clear, 0, 255)
    darkest, _, difference = change.reshape(3, 7)
    assert (darkest > 0).all()
    assert (difference < 0).all()


def test_cell_summaries_begin_with_each_cells_mean():
    image = np.kron([[32, 64], [96, 128]], np.ones((8, 8))).reshape(1, 16, 16, 1)
    summaries = pixels.cell_summaries(planes_of(image), (2, 2))
    assert summaries.shape == (1, 4, 2, 2)
    np.testing.assert_allclose(summaries[0, 0], [[1, 2], [3, 4]], rtol=1e-6)
