"""The batch detector's interface, and the rows for arrays."""

import copy
import inspect
from functools import partial

import numpy as np
import pytest
import torch
from alibi_detect.base import BaseDetector
from alibi_detect.cd import SpotTheDiffDrift
from support import assert_same, digits, p_of, scenes, scipy_ks

from abn_drift import ABNDrift, ABNDriftTF, ABNDriftTorch, shifts
from abn_drift.cautions import DriftWarning

pytestmark = pytest.mark.usefixtures("rough_causes")

X, Y = digits("reference")
NEW = digits("new")[0][:60]


def quick(x=X[:200], **options):
    return ABNDrift(x, verbose=0, **options)


def test_it_is_an_alibi_detect_detector(abn, backend):
    cd = quick(backend=backend, model=abn, data_type="image")
    assert isinstance(cd, BaseDetector)
    assert isinstance(cd._detector, {"pytorch": ABNDriftTorch, "tensorflow": ABNDriftTF}[backend])
    ours, theirs = (
        list(inspect.signature(cls).parameters)[:5] for cls in (ABNDrift, SpotTheDiffDrift)
    )
    assert ours == theirs
    result = cd.predict(NEW)
    assert (
        result["meta"].items()
        >= {
            "backend": backend,
            "online": False,
            "detector_type": "drift",
            "data_type": "image",
        }.items()
    )
    data = result["data"]
    assert type(data["is_drift"]) is int and data["is_drift"] == int(
        data["p_val"] < data["threshold"]
    )
    assert all(isinstance(v, (int, float, str, np.ndarray, type(None))) for v in data.values())
    assert cd.score(NEW) == (data["p_val"], data["distance"])
    result["meta"]["name"] = "edited"
    assert cd.meta["name"] != "edited"


def test_a_program_for_spot_the_diff_runs(backend):
    x = scenes(260, 0)[0].astype(np.float32) / 255
    cd = ABNDrift(
        x[:200],
        backend,
        0.05,
        epochs=1,
        batch_size=32,
        learning_rate=1e-2,
        train_size=0.5,
        verbose=0,
    )
    data = cd.predict(
        x[200:], return_p_val=True, return_distance=True, return_probs=True, return_model=True
    )["data"]
    assert not data["is_drift"] and len(data["probs_test"]) == 60 and callable(data["model"])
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
    assert faint["p_val"] < 1e-6 and not faint["is_drift"]
    assert cd.predict(shifts.apply(NEW, "blur", 2))["data"]["is_drift"]


def test_the_reference_itself_is_no_drift(cd):
    with pytest.warns(DriftWarning, match="fitted on"):
        data = cd.predict(X)["data"]
    assert (data["is_drift"], data["n_counted"]) == (0, cd.n_ref)
    assert not cd.predict(X[:100].astype(float))["data"]["is_drift"]


def test_a_common_blank_frame_still_counts(abn):
    x = X.copy()
    x[np.random.default_rng(0).random(len(x)) < 0.4] = 0
    cd = quick(x[:500], model=abn)
    data = cd.predict(x[500:][np.argsort(x[500:].sum((1, 2)))])["data"]
    assert (data["is_drift"], data["n_counted"]) == (0, 200)
    assert cd.predict(x[:40] * 0)["data"]["is_drift"]


def test_layouts_and_dtypes_give_one_p_value(abn, backend, scene_cd):
    cd = quick(backend=backend, model=abn)
    assert (
        len(
            {
                p_of(cd, x)
                for x in (
                    NEW,
                    NEW[..., None][..., ::-1],
                    NEW[:, None],
                    NEW.astype("f8"),
                    NEW.astype("i2"),
                )
            }
        )
        == 1
    )
    x = scenes(230, 1)[0]
    first, last = (
        quick(v, backend=backend, model=scene_cd.model)
        for v in (x[:200].transpose(0, 3, 1, 2), x[:200])
    )
    assert p_of(first, x[200:]) == p_of(last, x[200:]) == p_of(last, x[200:].transpose(0, 3, 1, 2))


@pytest.mark.parametrize("shape", [(45, 77), (45, 77, 3), (5, 12, 12), (3, 2, 2), (200, 9, 2)])
def test_any_size_and_channel_count(shape):
    x = np.random.default_rng(0).normal(size=(80, *shape))
    cd = quick(x[:60], backend="pytorch", y_ref=np.arange(60) % 2 * 7.5, epochs=1)
    assert p_of(cd, x[60:]) > 0.05 > p_of(cd, 3 * x[60:] + 1)


@pytest.mark.parametrize("batch", [NEW[0], NEW[:1], NEW[:5]])
def test_tiny_batches_get_valid_p_values(cd, batch):
    assert 0.001 < p_of(cd, batch) <= 1


def test_a_batch_too_small_for_any_alarm_is_flagged(abn):
    with pytest.warns(DriftWarning, match="No alarm is possible"):
        quick(X[:20], model=abn, signals="paper").predict(NEW[:2])


def test_a_batch_that_is_large_beside_the_reference_is_flagged(abn):
    with pytest.warns(DriftWarning, match="large beside the reference"):
        quick(X[:30], model=abn).predict(NEW)


def poisoned(value):
    x = NEW.astype(float)
    x[41, 2, 2] = value
    return x


@pytest.mark.full_causes
@pytest.mark.parametrize(
    "x, message",
    [
        (poisoned(np.nan), "image 41 holds NaN"),
        (poisoned(-np.inf), "image 41 holds NaN or infinity"),
        (NEW[:0], "at least one image"),
        ([], "at least one image"),
        (np.zeros((5, 16, 16)), "8x8 pixels"),
        (np.zeros((5, 8, 8, 3)), "1 channel"),
        (NEW / 255, "floats within 0-1. Multiply"),
        (None, "got NoneType"),
        (NEW.astype(complex), "real numbers"),
    ],
)
def test_bad_batches_are_refused_and_change_nothing(cd, x, message):
    config = {**cd.get_config(), "update_x_ref": {"last": 300}}
    updating = ABNDrift.from_config(config)
    with pytest.raises((ValueError, TypeError), match=message):
        updating.predict(x)
    assert updating.get_config()["digest"] == config["digest"]


@pytest.mark.full_causes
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


def test_bytes_against_unit_floats_are_refused_but_other_ranges_are_drift(abn, cd):
    unit = quick(X / 255, model=abn)
    with pytest.raises(ValueError, match="Divide"):
        unit.predict(NEW)
    for detector, x in [
        (unit, NEW * 0),
        (unit, NEW * 0 + 255),
        (unit, NEW / 127.5 - 1),
        (cd, NEW * 0.0),
        (cd, NEW * 1e30),
    ]:
        assert 0 < p_of(detector, x) < 0.05


@pytest.mark.parametrize(
    "move", [lambda x: x[:, :, ::-1], lambda x: np.roll(x, 2, 2), lambda x: x[..., ::-1]]
)
def test_a_fixed_scene_mirrored_moved_or_recoloured(move):
    x = (scenes(1, 0)[0] + np.random.default_rng(0).normal(0, 3, (220, 16, 16, 3))).clip(0, 255)
    cd = quick(x[:200], backend="pytorch", epochs=1)
    clean = cd.predict(x[200:])["data"]
    assert (clean["is_drift"], clean["n_counted"]) == (0, 20)
    assert p_of(cd, move(x[200:])) < 1e-6


def test_batch_size_and_train_mode_change_nothing(abn):
    training = copy.deepcopy(abn).train()
    one, many = quick(model=training, batch_size=1), quick(model=abn, batch_size=64)
    assert_same(one.signals(NEW), many.signals(NEW))
    assert p_of(one, NEW) == pytest.approx(p_of(many, NEW), rel=1e-6)
    assert training.training
    assert all(torch.equal(v, abn.state_dict()[k]) for k, v in training.state_dict().items())


def test_the_split_is_stratified_and_keeps_groups_whole(abn):
    order = np.argsort(Y)
    rows = quick(X[order], y_ref=Y[order], model=abn, train_size=0.5)._core.reference.rows
    assert np.abs(np.bincount(rows["label"]) - np.bincount(Y) / 2).max() <= 1
    groups = np.arange(len(X)) % 100
    cd = quick(X, groups=groups, model=abn, train_size=0.5)
    rows = cd._core.reference.rows
    held_out = np.isin(cd.signals(X)["digest"], rows["digest"][rows["held_out"]])
    assert len(set(groups[held_out])) == len(set(groups[~held_out])) == 50


@pytest.mark.full_causes
@pytest.mark.parametrize("rule", ["last", "reservoir_sampling"])
def test_updates_take_in_new_images(abn, rule):
    cd = quick(model=abn, signals="paper", update_x_ref={rule: 200})
    batch = digits("new")[0][:200]
    cd.score(batch)
    digests = cd.signals(batch)["digest"]
    assert not np.isin(cd._core.reference.rows["digest"], digests).any()
    cd.predict(batch)
    share = np.isin(cd._core.reference.rows["digest"], digests).mean()
    assert cd.n_ref == 200 and share == pytest.approx(1 if rule == "last" else 0.5, abs=0.1)


def test_a_preprocess_fn_that_returns_images_feeds_the_network(abn):
    def crop(x):
        return x[:, 2:10, 2:10]

    framed, new = (np.pad(x, ((0, 0), (2, 2), (2, 2))) for x in (X[:200], NEW))
    new[:, 0] = 255
    expected = p_of(quick(model=abn), NEW)
    assert p_of(quick(framed, model=abn, preprocess_fn=crop), new) == expected
    assert p_of(quick(model=abn, preprocess_fn=crop, x_ref_preprocessed=True), new) == expected


def test_a_preprocess_batch_fn_reads_lists_of_anything(abn):
    records = [{"pixels": image} for image in X[:260]]
    cd = quick(
        records[:200],
        model=abn,
        preprocess_batch_fn=lambda rows: np.stack([r["pixels"] for r in rows]),
    )
    assert p_of(cd, records[200:]) == p_of(quick(model=abn), X[200:260])


def test_vectors_from_alibi_detects_own_functions_are_one_more_family(abn):
    import tensorflow as tf
    from alibi_detect.cd import pytorch, tensorflow

    encoder = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.BatchNorm1d(64), torch.nn.Linear(64, 5), torch.nn.Linear(5, 2)
    )
    keras_encoder = tf.keras.Sequential(
        [tf.keras.Input((8, 8)), tf.keras.layers.Flatten(), tf.keras.layers.Dense(5)]
    )
    for function in (
        partial(pytorch.preprocess_drift, model=pytorch.HiddenOutput(encoder, -1), device="cpu"),
        partial(tensorflow.preprocess_drift, model=tensorflow.UAE(keras_encoder)),
    ):
        cd = quick(model=abn, preprocess_fn=function, signals="paper")
        data = cd.predict(255 - NEW, return_tests=True)["data"]
        assert dict(zip(data["families"], data["family_p_vals"]))["vectors"] < 1e-6
        assert data["vectors_p_vals"].shape == (5,) and p_of(cd, NEW) > 0.05
    assert encoder.training and not encoder[1].running_mean.any()


@pytest.mark.full_causes
def test_updates_keep_the_class_mix_and_the_accuracy_of_a_sorted_reference(abn):
    order = np.argsort(Y)
    cd = quick(X[order], y_ref=Y[order], model=abn, update_x_ref={"last": 200})
    accuracy = cd.accuracy
    cd.predict(NEW)
    assert set(cd._core.reference.rows["label"]) == {-1, *range(10)}
    cd.predict(digits("new")[0][60:])
    assert cd.accuracy == accuracy and cd.explain(NEW).estimated_accuracy > 0.8
