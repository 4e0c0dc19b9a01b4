"""The choice of the images to fit on."""

import numpy as np

from abn_drift import ABNDrift
from abn_drift.calibration.split import choose_stratified
from abn_drift.networks import build_abn


def test_an_items_chance_does_not_depend_on_the_size_of_its_class():
    classes = np.concatenate([np.arange(200), np.arange(200, 300).repeat(2)])
    rng = np.random.default_rng(0)
    shares = np.mean([choose_stratified(classes, 120, rng) for _ in range(200)], axis=0)
    np.testing.assert_allclose([shares[:200].mean(), shares[200:].mean()], 0.3, atol=0.01)


def test_a_fold_with_no_simulated_image_still_gives_rows():
    x = np.random.default_rng(0).integers(256, size=(3001, 8, 8, 1), dtype=np.uint8)
    model = build_abn((8, 8, 1), 2, backend="pytorch")
    assert ABNDrift(x, groups=[0] * 3000 + [1], model=model, verbose=0).n_ref == 3001
