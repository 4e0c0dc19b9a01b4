"""From images to signals."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_same, scenes

from abn_drift.images.labels import UNKNOWN
from abn_drift.signals.encoder import measure_pixels
from abn_drift.signals.families import DETAIL, EMBEDDING, TONE

X = scenes(20, seed=1)[0]


@pytest.fixture(scope="module")
def encoder(scene_cd):
    return scene_cd._core.encoder


def test_every_family_has_a_finite_row_for_each_image(encoder):
    signals = encoder.observe(X, batch_size=8)
    for family in encoder.families:
        assert len(family.of(signals)) == 20, family.name
        assert np.isfinite(family.of(signals)).all(), family.name


def test_the_batch_size_does_not_matter(encoder):
    assert_same(encoder.observe(X, batch_size=3), encoder.observe(X, batch_size=64))


def test_its_own_signals_pass_through(encoder):
    signals = encoder.observe(X, batch_size=64)
    assert encoder.observe(signals, batch_size=64) is signals


def test_another_encoders_signals_are_refused(encoder):
    signals = replace(encoder, identity="another").observe(X, batch_size=64)
    with pytest.raises(ValueError, match="got another's"):
        encoder.observe(signals, batch_size=64)


def test_the_signals_of_no_image_are_refused(encoder):
    with pytest.raises(ValueError, match="at least one image"):
        encoder.observe(encoder.observe(X, batch_size=64).take(slice(0)), batch_size=64)


def test_labels_are_matched_by_their_text(encoder):
    named = replace(encoder, labels={"cat": 0, "7": 1})
    assert named.codes([7, "cat", "dog", None]).tolist() == [1, 0, UNKNOWN, UNKNOWN]


def test_only_the_kept_classes_are_tested(encoder):
    assert replace(encoder, classes=["a", "b", "c"], kept=np.array([2])).tested_classes == ["c"]


def test_the_last_images_and_the_mean_of_all_are_kept(encoder):
    _, pictures, mean = encoder.observe_keeping(X, 8, verbose=0, count=5, priority=None)
    assert sorted(pictures) == [15, 16, 17, 18, 19]
    np.testing.assert_array_equal(pictures[15], X[15])
    np.testing.assert_allclose(mean, X.mean(0), atol=1e-3)


def test_the_images_of_highest_priority_are_kept_across_batches(encoder):
    found = encoder.observe_keeping(X, 8, verbose=0, count=5, priority=lambda s: s["contrast"])
    assert set(found.pictures) == set(np.argsort(-found.signals["contrast"])[:5])


def test_pixels_are_measured_alike_in_every_chunk(encoder):
    views = {"pixels": np.tile(X, (15, 1, 1, 1)).astype(np.float32)}
    tone = measure_pixels(views, encoder.spec, [TONE])["tone"]
    np.testing.assert_allclose(tone, np.tile(tone[:20], (15, 1)), atol=1e-5)


def test_families_that_need_the_network_or_another_view_are_not_measured(encoder):
    views = {"pixels": X.astype(np.float32)}
    assert list(measure_pixels(views, encoder.spec, [EMBEDDING, TONE, DETAIL])) == ["tone"]
