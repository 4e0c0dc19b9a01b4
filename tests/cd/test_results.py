"""The p-values of single features and of single images, against a reference of periods."""

import numpy as np
import pytest
from support.detectors import batches
from support.feeds import DAY, blurred, days


@pytest.fixture(scope="module")
def healthy(camera):
    """The signals of 60 healthy days."""
    return camera.signals(days(60, seed=3))


def feature_p_values(cd, batch):
    data = cd.predict(batch, return_tests=True)["data"]
    families = [key.removesuffix("_distances") for key in data if key.endswith("_distances")]
    return np.concatenate([data[f"{family}_p_vals"].ravel() for family in families])


@pytest.mark.parametrize("length", [DAY // 2, DAY, 3 * DAY])
def test_feature_p_values_allow_for_periods(camera, healthy, length):
    """Exact KS tests would put a quarter or more of them under 0.05."""
    p_values = np.array([feature_p_values(camera, run) for run in batches(healthy, length)])
    assert (p_values < 0.05).mean() < 0.06
    assert (p_values < 0.001).mean() < 0.003


def test_feature_p_values_still_show_a_fault(camera):
    data = camera.predict(blurred(days(1, seed=4)), return_tests=True)["data"]
    assert data["spectrum_p_vals"].shape == data["spectrum_distances"].shape
    assert (data["spectrum_p_vals"] < 0.05).mean() > 0.8


def test_single_images_p_values_allow_for_periods(camera, healthy):
    """A whole day can outrank the reference, so its frames are not each one in `n_ref`."""
    rates = [
        camera.predict(day, return_instance_score=True)["data"]["instance_p_val"] <= 0.05
        for day in batches(healthy, DAY)
    ]
    assert np.mean(rates) < 0.08

    faulty = blurred(days(1, seed=4))
    of_predict = camera.predict(faulty, return_instance_score=True)["data"]["instance_p_val"]
    of_explain = camera.explain(faulty).to_frame()["novelty_p_val"]
    assert 2 / camera.n_ref < of_predict.min() < 0.05
    assert of_explain.min() > 2 / camera.n_ref
