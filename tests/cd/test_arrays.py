"""Arrays of every layout, type and range, as the batch detector's reference and batches."""

import copy

import numpy as np
import pytest
import torch
from support import assert_same, digits, p_of, scenes

from abn_drift import ABNDrift
from abn_drift.cautions import DriftWarning

X, Y = digits("reference")
NEW = digits("new")[0][:60]


def quick(x=X[:200], **options):
    return ABNDrift(x, verbose=0, **options)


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
    assert data["n_counted"] == 200
    assert data["p_val"] > 0.001
    assert cd.predict(x[:40] * 0)["data"]["is_drift"]


def test_layouts_and_dtypes_of_grey_images_give_one_p_value(abn, backend):
    cd = quick(backend=backend, model=abn)
    forms = NEW, NEW[..., None][..., ::-1], NEW[:, None], NEW.astype("f8"), NEW.astype("i2")
    assert len({p_of(cd, x) for x in forms}) == 1


@pytest.mark.parametrize("backend", ["pytorch", pytest.param("tensorflow", marks=pytest.mark.slow)])
def test_channels_first_and_last_give_one_p_value(backend, scene_cd):
    last = scenes(230, 1)[0]
    first = last.transpose(0, 3, 1, 2)
    on_first, on_last = (
        quick(x[:200], backend=backend, model=scene_cd.model) for x in (first, last)
    )
    assert p_of(on_first, last[200:]) == p_of(on_last, last[200:]) == p_of(on_last, first[200:])


@pytest.mark.parametrize(
    "shape",
    [
        (5, 12, 12),
        (3, 2, 2),
        *(pytest.param(s, marks=pytest.mark.slow) for s in [(45, 77), (45, 77, 3), (200, 9, 2)]),
    ],
)
def test_any_size_and_channel_count(shape):
    x = np.random.default_rng(0).normal(size=(80, *shape))
    cd = quick(x[:60], backend="pytorch", y_ref=np.arange(60) % 2 * 7.5, epochs=1)
    assert p_of(cd, x[60:]) > 0.001
    assert p_of(cd, 3 * x[60:] + 1) < 0.05


@pytest.mark.parametrize("batch", [NEW[0], NEW[:1], NEW[:5]])
def test_tiny_batches_get_valid_p_values(cd, batch):
    assert 0.001 < p_of(cd, batch) <= 1


def poisoned(value):
    x = NEW.astype(float)
    x[41, 2, 2] = value
    return x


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


@pytest.fixture(scope="module")
def on_unit_floats(abn):
    return quick(X / 255, model=abn)


def test_bytes_against_unit_floats_are_refused(on_unit_floats):
    with pytest.raises(ValueError, match="Divide"):
        on_unit_floats.predict(NEW)


@pytest.mark.parametrize(
    "x", [NEW * 0, NEW * 0 + 255, NEW / 127.5 - 1], ids=["black", "white", "signed"]
)
def test_other_ranges_against_unit_floats_are_drift(on_unit_floats, x):
    assert 0 < p_of(on_unit_floats, x) < 0.05


@pytest.mark.parametrize("factor", [0.0, 1e30])
def test_other_ranges_against_bytes_are_drift(cd, factor):
    assert 0 < p_of(cd, NEW * factor) < 0.05


FIXED_SCENE = (scenes(1, 0)[0] + np.random.default_rng(0).normal(0, 3, (220, 16, 16, 3))).clip(
    0, 255
)


@pytest.fixture(scope="module")
def on_fixed_scene():
    return quick(FIXED_SCENE[:200], backend="pytorch", epochs=1)


def test_each_frame_of_a_fixed_scene_counts_and_is_normal(on_fixed_scene):
    data = on_fixed_scene.predict(FIXED_SCENE[200:])["data"]
    assert data["n_counted"] == 20
    assert data["p_val"] > 0.001


@pytest.mark.parametrize(
    "change",
    [lambda x: x[:, :, ::-1], lambda x: np.roll(x, 2, 2), lambda x: x[..., ::-1]],
    ids=["mirrored", "moved", "recoloured"],
)
def test_a_change_to_a_fixed_scene_is_drift(on_fixed_scene, change):
    assert p_of(on_fixed_scene, change(FIXED_SCENE[200:])) < 1e-6


def test_batch_size_and_train_mode_change_nothing(abn):
    training = copy.deepcopy(abn).train()
    one, many = quick(model=training, batch_size=1), quick(model=abn, batch_size=64)
    assert_same(one.signals(NEW), many.signals(NEW))
    assert p_of(one, NEW) == pytest.approx(p_of(many, NEW), rel=1e-6)
    assert training.training
    assert all(torch.equal(v, abn.state_dict()[k]) for k, v in training.state_dict().items())
