"""The working size and the native crops of a large image."""

import numpy as np
import pytest
import xxhash

from abn_drift.images.resize import mosaic, resize, working_size

LARGE = (np.arange(2 * 301 * 533 * 3).reshape(2, 301, 533, 3) ** 2 % 251).astype(np.uint8)


def test_the_working_size_keeps_proportions_and_never_enlarges():
    assert working_size(1080, 1920) == (72, 128)
    assert working_size(20, 24) == (20, 24)


def test_resize_averages_areas():
    x = np.arange(6, dtype=np.uint8).reshape(1, 2, 3, 1)
    np.testing.assert_allclose(resize(x, 1, 2).ravel(), [1.5 + 1 / 3, 3.5 - 1 / 3], rtol=1e-6)


@pytest.mark.parametrize(
    "x",
    [LARGE, LARGE.astype("f"), LARGE[..., ::-1].copy()[..., ::-1], np.asfortranarray(LARGE)],
    ids=["bytes", "floats", "reversed channels", "fortran"],
)
def test_a_large_image_has_the_released_views_to_the_bit(x):
    """A saved detector knows the images that it was fitted on by the digests of their views."""
    views = resize(x, 72, 128).tobytes() + mosaic(x).tobytes()
    assert xxhash.xxh3_64_hexdigest(views) == "4942fe42a5cdf788"
    assert x.flags.writeable
