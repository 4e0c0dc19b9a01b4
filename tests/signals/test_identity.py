import numpy as np
import pytest

from abn_drift.signals.identity import identify

IMAGES = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)


def test_a_digest_depends_on_the_values_and_not_on_their_type():
    as_floats = identify({"pixels": IMAGES.astype(float)})
    np.testing.assert_array_equal(as_floats["digest"], identify({"pixels": IMAGES})["digest"])


@pytest.fixture
def one_value_apart():
    pair = IMAGES[[0, 0]]
    pair[1, 0, 0, 0] ^= 1
    return identify({"pixels": pair})


def test_one_value_changes_the_digest(one_value_apart):
    first, second = one_value_apart["digest"]
    assert first != second


def test_one_value_changes_only_its_own_tile(one_value_apart):
    first, second = one_value_apart["tiles"]
    assert np.flatnonzero(first != second).tolist() == [0]


def test_fingerprints_keep_the_root_mean_square_difference():
    first, second = identify({"pixels": IMAGES})["fingerprint"][:, 1:]
    difference = np.sqrt(np.mean(np.square(IMAGES[0] - IMAGES[1].astype(float))))
    assert np.linalg.norm(first - second) == pytest.approx(difference, rel=0.35)


def test_a_frame_of_one_colour_has_no_contrast_and_blank_tiles():
    columns = identify({"pixels": np.full((1, 16, 16, 3), [255, 0, 0], np.uint8)})
    assert columns["contrast"] == 0
    assert not columns["tiles"].any()
