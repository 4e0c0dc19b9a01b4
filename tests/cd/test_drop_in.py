"""What users of alibi-detect's own detectors write: attributes, classes and arguments."""

from functools import partial

import numpy as np
import pytest
import torch
from alibi_detect import saving as host
from alibi_detect.cd import pytorch, tensorflow
from support import digits, p_of

from abn_drift import (
    ABNDrift,
    ABNDriftOnline,
    ABNDriftTF,
    ABNDriftTorch,
    load_detector,
    save_detector,
)

X, Y = (part[:160, ...] for part in digits("reference"))
NEW = digits("new")[0][:60]
QUICK = {"backend": "pytorch", "epochs": 1, "verbose": 0}


@pytest.fixture
def own_copy(cd):
    return ABNDrift.from_config(cd.get_config())


def test_p_val_can_be_set(own_copy):
    x = 255 - NEW[:5]
    own_copy.p_val = p_of(own_copy, x) / 2
    data = own_copy.predict(x)["data"]
    assert (data["is_drift"], data["threshold"]) == (0, own_copy.p_val)


def test_a_wrong_p_val_is_refused(own_copy):
    with pytest.raises(ValueError, match="between 0 and 1"):
        own_copy.p_val = 5
    assert own_copy.p_val == 0.05


def test_min_distance_can_be_set(own_copy):
    own_copy.min_distance = 1
    assert own_copy.predict(NEW // 2 + 9)["data"]["is_drift"] == 0
    own_copy.min_distance = 0
    assert own_copy.predict(NEW // 2 + 9)["data"]["is_drift"] == 1


def test_settings_that_were_set_are_saved(own_copy, tmp_path):
    own_copy.p_val = 0.01
    own_copy.min_distance = 1
    save_detector(own_copy, tmp_path)
    loaded = load_detector(tmp_path)
    assert (loaded.p_val, loaded.min_distance) == (0.01, 1)


@pytest.mark.parametrize("name", ["p_val", "min_distance", "ert"])
def test_an_online_detector_refuses_new_settings(cd, name):
    with pytest.raises(AttributeError, match="from_detector"):
        setattr(ABNDriftOnline.from_detector(cd, 100), name, 0.5)


@pytest.fixture(scope="module", params=[ABNDriftTF, ABNDriftTorch])
def on_one_backend(request, abn):
    return request.param(X, y_ref=Y, model=abn, verbose=0)


@pytest.mark.slow
def test_each_backends_class_can_be_audited(on_one_backend):
    assert on_one_backend.audit(NEW, batch_sizes=[10], trials=5).trustworthy


@pytest.mark.parametrize(
    "save, load",
    [(save_detector, host.load_detector), (host.save_detector, load_detector)],
    ids=["we save", "we load"],
)
def test_each_backends_class_survives_a_save(on_one_backend, save, load, tmp_path):
    save(on_one_backend, tmp_path)
    loaded = load(tmp_path)
    assert type(loaded) is type(on_one_backend)
    assert p_of(loaded, NEW) == p_of(on_one_backend, NEW)


def test_the_other_backends_class_takes_its_config(on_one_backend):
    other = ABNDriftTorch if isinstance(on_one_backend, ABNDriftTF) else ABNDriftTF
    moved = other.from_config(on_one_backend.get_config())
    assert moved.meta["backend"] != on_one_backend.meta["backend"]


def test_a_backends_class_refuses_another_backend():
    with pytest.raises(TypeError, match="Expected no backend"):
        ABNDriftTF(X, backend="pytorch")


def keras_projection():
    import tensorflow as tf

    layers = tf.keras.layers
    return tf.keras.Sequential(
        [layers.Input((8, 8, 1)), layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(10)]
    )


def keras_encoder():
    return partial(tensorflow.preprocess_drift, model=keras_projection(), batch_size=512)


def keras_hidden_output():
    hidden = tensorflow.HiddenOutput(keras_projection(), layer=-1)
    return partial(tensorflow.preprocess_drift, model=hidden)


def torch_encoder():
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10))
    return partial(pytorch.preprocess_drift, model=model, device="cpu", batch_size=512)


@pytest.mark.parametrize(
    "set_up",
    [
        keras_encoder,
        pytest.param(keras_hidden_output, marks=pytest.mark.slow),
        pytest.param(torch_encoder, marks=pytest.mark.slow),
    ],
)
def test_ksdrifts_set_ups_run_and_save(set_up, tmp_path):
    function = set_up()
    axis = 1 if function.func is pytorch.preprocess_drift else 3
    x, new = (np.expand_dims(each, axis).astype("f") for each in (X, 255 - NEW))
    rule = {"reservoir_sampling": 100}
    cd = ABNDrift(x, p_val=0.05, preprocess_fn=function, update_x_ref=rule, **QUICK)
    host.save_detector(cd, tmp_path)
    cd = host.load_detector(tmp_path)
    result = cd.predict(new, drift_type="batch", return_p_val=True, return_distance=True)
    assert result["data"]["is_drift"]


def test_spot_the_diffs_set_ups_run_once_the_error_is_followed():
    from alibi_detect.utils.tensorflow import DeepKernel

    kept = {"p_val": 0.05, "epochs": 1, "batch_size": 32, "learning_rate": 1e-2, "train_size": 0.75}
    gone = {"kernel": DeepKernel(keras_projection(), eps=0.01), "n_diffs": 1, "l1_reg": 1e-3}
    with pytest.raises(TypeError, match="Leave out kernel=.*Leave out n_diffs=, l1_reg=: explain"):
        ABNDrift(X, backend="tensorflow", **kept, **gone)
    cd = ABNDrift(X, backend="pytorch", optimizer=torch.optim.Adam, **kept)
    assert cd.predict(255 - NEW, True, True, True, True)["data"]["is_drift"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cd: ABNDrift(X, 0.05), "Write p_val=0.05"),
        (lambda cd: ABNDrift(X, correction="fdr"), "Leave out correction="),
        (lambda cd: ABNDrift(X, preprocess_at_init=False), "on its own"),
        (lambda cd: ABNDriftTorch(X, initial_diffs=X[:1]), "explain"),
        (lambda cd: ABNDrift(X, kernel=np.dot), "Leave out kernel=.*model=encoder"),
        (lambda cd: ABNDrift(X, sigma=np.ones(2)), "Leave out sigma=.*no kernel"),
        (lambda cd: ABNDrift(X, configure_kernel_from_x_ref=False), "no kernel"),
        (
            lambda cd: ABNDrift(X, n_permutations=100, batch_size_permutations=10),
            "Leave out n_permutations=, batch_size_permutations=",
        ),
        (lambda cd: ABNDrift(X, "pytorch", 0.05, False, True), "preprocess_at_init.*by name"),
        (
            lambda cd: ABNDriftOnline(X, 100, 10, sigma=np.ones(1), n_bootstraps=2500),
            "Leave out sigma=.*Leave out n_bootstraps=.*ert=",
        ),
        (lambda cd: ABNDriftOnline(X, 100, n_folds=5), "train_size="),
        (lambda cd: cd.predict(NEW, drift_type="feature"), "return_tests=True"),
        (lambda cd: cd.predict(NEW, "batch"), "drift_type='batch'"),
        (lambda cd: cd.predict(NEW, return_kernel=True), "return_model=True"),
        (lambda cd: cd.predict(NEW, return_test=True), "got \\['return_test'\\]"),
    ],
)
def test_another_detectors_argument_gets_what_to_write(cd, call, message):
    with pytest.raises(TypeError, match=message):
        call(cd)
