"""The parts that every explanation has, whatever its cause."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support import scenes

from abn_drift import ABNDrift, shifts
from abn_drift.explain.names import short_names

X, _ = scenes(200, seed=9)


@pytest.fixture(scope="module")
def clean(scene_cd):
    """The explanation of clean images, at a level at which they do not alarm by chance."""
    return ABNDrift.from_config({**scene_cd.get_config(), "p_val": 0.001}).explain(X)


@pytest.fixture(scope="module")
def partly_blurred(scene_cd):
    return scene_cd.explain(shifts.apply(X, "blur", share=0.1))


def test_no_drift_has_no_cause(clean):
    assert not clean.is_drift
    assert clean.status == "normal"
    assert clean.cause is None


def test_no_drift_still_has_a_ranking(clean):
    assert sorted(clean.ranking) == list(range(200))
    assert clean.ranking.dtype.kind == "i"


def test_no_drift_still_has_an_accuracy(clean):
    low, high = clean.accuracy_interval
    assert type(clean.estimated_accuracy) is float
    assert low <= clean.reference_accuracy <= high


def test_the_dictionary_is_ready_for_json(clean):
    assert json.loads(json.dumps(clean.to_dict()))["is_drift"] == 0


def test_the_means_are_those_of_the_reference_and_the_batch(clean):
    of_reference, of_batch = clean.means
    np.testing.assert_allclose(255 * of_reference, scenes(1600, 0)[0].mean(0), atol=0.51)
    np.testing.assert_allclose(255 * of_batch, X.mean(0))


def test_faulty_images_rank_first(partly_blurred):
    is_blurred = np.isin(partly_blurred.ranking, shifts.chosen(200, 0.1))
    assert roc_auc_score(is_blurred, -np.arange(200)) > 0.95


def test_the_affected_share_is_about_the_true_one(partly_blurred):
    assert partly_blurred.share_affected == pytest.approx(0.1, abs=0.04)


def test_the_strangest_images_keep_their_pictures(partly_blurred):
    assert all(example.image is not None for example in partly_blurred.worst)


def test_names_are_relative_to_the_folder_that_the_whole_batch_shares():
    names = np.array(["/data/day1/a.png", "/data/day2/b.png", "c.png", None], object)
    assert short_names(names, [3, 0, 2]) == ["image 3", "day1/a.png", "c.png"]


def test_explain_after_an_update_uses_the_reference_that_alarmed(scene_cd):
    cd = ABNDrift.from_config({**scene_cd.get_config(), "update_x_ref": {"last": 200}})
    batch = shifts.apply(X, "blur")
    p_val = cd.predict(batch)["data"]["p_val"]
    explanation = cd.explain(batch)
    assert (explanation.p_val, explanation.cause_kind) == (p_val, "blur")
