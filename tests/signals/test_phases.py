import numpy as np
import pytest
from scipy import ndimage

from abn_drift.signals import phases

HEIGHT, WIDTH = 72, 96


def picture(seed):
    noise = np.random.default_rng(seed).normal(size=(HEIGHT, WIDTH))
    return 128 + 150 * ndimage.gaussian_filter(noise, 1.2)


TEMPLATE = phases.phases(np.float32([picture(0)]))[0]


def registered(*pictures):
    return phases.register(phases.phases(np.float32(pictures)), TEMPLATE, HEIGHT, WIDTH)


def moved(down, right):
    return ndimage.shift(picture(0), (down, right), mode="grid-wrap")


@pytest.mark.parametrize("gain, offset", [(1, 0), (0.5, 20)])
def test_the_same_view_matches_in_place_in_any_light(gain, offset):
    np.testing.assert_allclose(registered(gain * picture(0) + offset), [[1, 1, 0, 0]], atol=0.03)


@pytest.mark.parametrize("move", [(3, 0), (0, -7), (-2.5, 4.5), (12, 15)])
def test_a_move_is_found_to_half_a_pixel(move):
    assert tuple(registered(moved(*move))[0, 2:]) == move


def test_unrelated_pictures_match_in_place_as_the_standard_error_says():
    in_place = registered(*map(picture, range(1, 101)))[:, 0]
    assert in_place.std() == pytest.approx(phases.chance_error(TEMPLATE), rel=0.3)


def test_a_blank_frame_matches_nothing():
    assert registered(np.full((HEIGHT, WIDTH), 128))[0, 1] == 0


def test_an_image_registers_alike_anywhere_in_a_long_batch():
    found = registered(*[moved(3, 4)] * 70)
    np.testing.assert_allclose(found, found[[0] * 70], atol=1e-5)


def test_a_move_is_a_large_displacement():
    assert phases.displacement(registered(moved(3, 4)), TEMPLATE) > 10


@pytest.mark.parametrize(
    "row",
    [[0.9, 0.9, 0, 0], [0.5, 0.9, 0.5, 0.5], [0, 0.15, 9, 9]],
    ids=["in place", "under a pixel", "as by chance"],
)
def test_anything_else_is_no_displacement(row):
    assert phases.displacement(np.float32([row]), TEMPLATE) == 0
