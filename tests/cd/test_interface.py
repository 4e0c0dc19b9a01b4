"""What the batch detector takes and returns, as one of alibi-detect's detectors."""

import inspect

import numpy as np
import pytest
import torch
from alibi_detect.base import BaseDetector
from alibi_detect.cd import SpotTheDiffDrift
from support import digits, scenes, scipy_ks

from abn_drift import ABNDrift, ABNDriftTF, ABNDriftTorch, shifts
from abn_drift.cautions import DriftWarning

X, Y = digits("reference")
NEW = digits("new")[0][:60]


def quick(x=X[:200], **options):
    return ABNDrift(x, verbose=0, **options)


@pytest.fixture(scope="module")
def on_backend(abn, backend):
    return quick(backend=backend, model=abn, data_type="image")


def test_it_is_an_alibi_detect_detector(on_backend):
    assert isinstance(on_backend, BaseDetector)


def test_its_first_arguments_are_spot_the_diffs():
    ours, theirs = (list(inspect.signature(cls).parameters) for cls in (ABNDrift, SpotTheDiffDrift))
    assert ours[:5] == theirs[:5]


def test_every_argument_reaches_the_fit(monkeypatch):
    def refuse(x_ref, backend, **arguments):
        raise LookupError({"x_ref": x_ref, "backend": backend, **arguments})

    monkeypatch.setattr("abn_drift.cd.abn.fit_detector", refuse)
    given = {name: object() for name in inspect.signature(ABNDrift).parameters}
    with pytest.raises(LookupError) as raised:
        ABNDrift(**given)
    assert raised.value.args == (given,)


def test_meta_describes_the_detector(on_backend, backend):
    expected = {
        "name": {"pytorch": ABNDriftTorch, "tensorflow": ABNDriftTF}[backend].__name__,
        "backend": backend,
        "online": False,
        "detector_type": "drift",
        "data_type": "image",
    }
    assert on_backend.predict(NEW)["meta"].items() >= expected.items()


def test_a_result_has_its_own_copy_of_meta(cd):
    cd.predict(NEW)["meta"]["name"] = "edited"
    assert cd.meta["name"] != "edited"


def test_the_data_is_flat_and_plain(on_backend):
    data = on_backend.predict(NEW)["data"]
    assert type(data["is_drift"]) is int
    assert all(isinstance(v, (int, float, str, np.ndarray, type(None))) for v in data.values())


def test_is_drift_and_score_agree_with_the_p_value(on_backend):
    data = on_backend.predict(NEW)["data"]
    assert data["is_drift"] == int(data["p_val"] < data["threshold"])
    assert on_backend.score(NEW) == (data["p_val"], data["distance"])


@pytest.mark.parametrize("backend", ["pytorch", pytest.param("tensorflow", marks=pytest.mark.slow)])
def test_a_program_for_spot_the_diff_runs(backend):
    x = scenes(260, 0)[0].astype(np.float32) / 255
    options = {"epochs": 1, "batch_size": 32, "learning_rate": 1e-2, "train_size": 0.5}
    cd = ABNDrift(x[:200], backend, 0.05, verbose=0, **options)
    data = cd.predict(
        x[200:], return_p_val=True, return_distance=True, return_probs=True, return_model=True
    )["data"]
    assert data["p_val"] > 0.001
    assert len(data["probs_test"]) == 60
    assert callable(data["model"])
    assert cd.predict(shifts.apply(x[200:], "blur"))["data"]["is_drift"]
    assert cd.accuracy is None


def test_the_paper_rule_equals_scipy_on_the_networks_outputs(abn):
    cd = quick(model=abn, signals="paper")
    assert cd.n_ref == 200
    x = shifts.apply(NEW, "blur", 0.6)
    data = cd.predict(x, return_tests=True, return_attention=True)["data"]
    with torch.no_grad():
        old, new = (abn(torch.tensor(v[:, None]).float()) for v in (X[:200], x))
    expected = []
    for family, a, b in zip(("attention", "perception", "attention_map"), old, new):
        a, b = (v.flatten(1) if v.ndim == 4 else v.double().softmax(1) for v in (a, b))
        np.testing.assert_allclose(
            data[f"{family}_distances"].ravel(), scipy_ks(a, b)[0], atol=0.02
        )
        expected.append(min(1, 3 * data[f"{family}_p_vals"].size * data[f"{family}_p_vals"].min()))
    np.testing.assert_allclose(data["family_p_vals"], expected)
    assert data["p_val"] == pytest.approx(min(expected))
    assert data["distance"] == data["perception_distances"].max()
    np.testing.assert_allclose(data["attention_maps"], new[2][:, 0], atol=1e-5)


def test_named_families_alone_are_tested(abn):
    data = quick(model=abn, signals=["tone", "classes"]).predict(NEW // 2)["data"]
    assert (list(data["families"]), data["family"]) == (["classes", "tone"], "tone")


def test_min_distance_ignores_drift_that_leaves_the_model_alone(abn):
    cd = quick(X, model=abn, min_distance=0.4)
    faint = cd.predict(shifts.apply(NEW, "brightness", 2))["data"]
    assert faint["p_val"] < 1e-6
    assert not faint["is_drift"]
    assert cd.predict(shifts.apply(NEW, "blur", 2))["data"]["is_drift"]


def test_a_batch_too_small_for_any_alarm_is_flagged(abn):
    with pytest.warns(DriftWarning, match="No alarm is possible"):
        quick(X[:20], model=abn, signals="paper").predict(NEW[:2])


def test_a_batch_that_is_large_beside_the_reference_is_flagged(abn):
    with pytest.warns(DriftWarning, match="large beside the reference"):
        quick(X[:30], model=abn).predict(NEW)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"x": X.reshape(-1, 64)}, "TabularDrift"),
        ({"x": X[:2]}, "2 or more for the reference"),
        ({"y_ref": Y[:7]}, "each of the 200 images"),
        ({"y_ref": [np.nan] + [1] * 199}, "image 0 has nan"),
        ({"p_val": 5}, "between 0 and 1"),
        ({"signals": ["detail"]}, "a list from"),
        ({"update_x_ref": {"first": 5}}, "'last'"),
        ({"backend": "jax"}, "'tensorflow' or 'pytorch'"),
        ({"layer": "conv"}, "no effect"),
        ({"input_shape": (9, 9)}, "input_shape"),
        ({"model": len}, "PyTorch or Keras model"),
        ({"epochs": 0}, "epochs"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(**options)


def test_training_options_are_refused_with_a_trained_abn(abn):
    with pytest.raises(ValueError, match="epochs= would have no effect"):
        quick(model=abn, epochs=3)


def test_the_split_is_stratified(abn):
    order = np.argsort(Y)
    rows = quick(X[order], y_ref=Y[order], model=abn, train_size=0.5)._core.reference.rows
    assert np.abs(np.bincount(rows["label"]) - np.bincount(Y) / 2).max() <= 1


@pytest.mark.slow
def test_the_split_keeps_groups_whole(abn):
    groups = np.arange(len(X)) % 100
    cd = quick(X, groups=groups, model=abn, train_size=0.5)
    rows = cd._core.reference.rows
    held_out = np.isin(cd.signals(X)["digest"], rows["digest"][rows["held_out"]])
    assert len(set(groups[held_out])) == len(set(groups[~held_out])) == 50
