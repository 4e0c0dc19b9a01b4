"""What users of alibi-detect's own detectors write: configs, attributes and arguments."""

from functools import partial

import numpy as np
import pytest
import torch
from alibi_detect import saving as host
from alibi_detect.cd import KSDrift, pytorch, tensorflow
from support import digits, p_of, write_folder

from abn_drift import (
    ABNDrift,
    ABNDriftOnline,
    ABNDriftTF,
    ABNDriftTorch,
    load_detector,
    save_detector,
)

pytestmark = pytest.mark.usefixtures("rough_causes")

X, Y = (part[:160, ...] for part in digits("reference"))
NEW = digits("new")[0][:60]
QUICK = {"backend": "pytorch", "epochs": 1, "verbose": 0}
LINES = 'backend = "pytorch"\nepochs = 1\nverbose = 0\n'
either_loader = pytest.mark.parametrize("load", [host.load_detector, load_detector])


@host.registry.register("drop_in.halved")
def halved(x):
    return x / 2


def written(folder, lines, name="ABNDrift", x_ref="x_ref.npy"):
    np.save(folder / "x_ref.npy", X)
    np.save(folder / "y_ref.npy", Y)
    (folder / "config.toml").write_text(f'name = "{name}"\nx_ref = "{x_ref}"\n{lines}')
    return folder


def classifier():
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10))


def test_three_lines_are_a_config(tmp_path):
    data = host.load_detector(written(tmp_path, "p_val = 0.01")).predict(255 - NEW)["data"]
    assert (data["is_drift"], data["threshold"]) == (1, 0.01)


@either_loader
def test_a_config_fits_what_its_arguments_fit(tmp_path, load):
    lines = 'y_ref = "y_ref.npy"\npreprocess_fn = "@drop_in.halved"\nsignals = "paper"\ninput_shape = [8, 8]'
    cd = load(written(tmp_path, LINES + lines))
    direct = ABNDrift(X, y_ref=Y, preprocess_fn=halved, signals="paper", **QUICK)
    assert cd.accuracy == direct.accuracy and p_of(cd, NEW) == p_of(direct, NEW)
    with pytest.raises(FileExistsError, match="Nothing was written"):
        save_detector(cd, tmp_path)
    assert np.array_equal(np.load(tmp_path / "x_ref.npy"), X)


@either_loader
def test_a_config_names_a_folder_of_images_and_an_online_detector(tmp_path, load):
    write_folder(tmp_path / "images", X)
    cd = load(written(tmp_path, LINES + "ert = 200", "ABNDriftOnline", "images"))
    assert cd.ert == 200 and cd.predict(NEW[0])["data"]["time"] == 1


def test_a_config_names_models_as_the_host_does(tmp_path):
    (tmp_path / "model").mkdir()
    torch.save(classifier(), tmp_path / "model" / "model.pt")
    table = 'flavour = "pytorch"\nsrc = "model"\n'
    function = '[preprocess_fn]\nsrc = "@cd.pytorch.preprocess.preprocess_drift"\nbatch_size = 32\n'
    written(tmp_path, f"{LINES}[model]\n{table}{function}[preprocess_fn.model]\n{table}")
    np.save(tmp_path / "x_ref.npy", X[:, None].astype("f"))
    (tmp_path / "config.toml").write_text(
        (tmp_path / "config.toml").read_text().replace('"model"', f'"../{tmp_path.name}/model"', 1)
    )
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path)
    for cd in (load_detector(tmp_path, allow_pickle=True), host.load_detector(tmp_path)):
        data = cd.predict(255.0 - NEW[:, None])["data"]
        assert data["is_drift"] and "vectors" in data["families"] and len(cd.model) == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pval = 0.1", "got \\['pval'\\]"),
        ('y_ref = "labels.npy"', "y_ref to name a .npy file"),
        ('correction = "fdr"', "Leave out correction="),
        ('y_ref = "y.dill"', "allow_pickle"),
        ('transform = "t.dill"', "allow_pickle"),
        ('optimizer = "o.dill"', "allow_pickle"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, line, message):
    with pytest.raises((TypeError, ValueError), match=message):
        load_detector(written(tmp_path, line))


def test_from_config_takes_arguments_and_leaves_them_alone(abn):
    config = {**KSDrift(X, p_val=0.02).get_config(), "y_ref": Y, "model": abn, "verbose": 0}
    keys, cd = set(config), ABNDrift.from_config(config)
    assert set(config) == keys and cd.p_val == 0.02 and cd.accuracy > 0.8


def test_p_val_and_min_distance_can_be_set(cd, tmp_path):
    cd, x = ABNDrift.from_config(cd.get_config()), 255 - NEW
    cd.p_val = p_of(cd, x[:5]) / 2
    data = cd.predict(x[:5])["data"]
    assert (data["is_drift"], data["threshold"], cd._detector.p_val) == (0, cd.p_val, cd.p_val)
    cd.p_val, cd.min_distance = 0.01, 1
    with pytest.raises(ValueError, match="between 0 and 1"):
        cd.p_val = 5
    save_detector(cd, tmp_path)
    loaded = load_detector(tmp_path)
    assert (loaded.p_val, loaded.min_distance) == (0.01, 1)
    assert loaded.predict(NEW // 2 + 9)["data"]["is_drift"] == 0
    loaded.min_distance = 0
    assert loaded.predict(NEW // 2 + 9)["data"]["is_drift"] == 1


@pytest.mark.parametrize("name", ["p_val", "min_distance", "ert"])
def test_an_online_detector_refuses_new_settings(cd, name):
    with pytest.raises(AttributeError, match="from_detector"):
        setattr(ABNDriftOnline.from_detector(cd, 100), name, 0.5)


@pytest.mark.parametrize(
    ("own", "other"), [(ABNDriftTF, ABNDriftTorch), (ABNDriftTorch, ABNDriftTF)]
)
def test_each_backends_class_is_a_whole_detector(own, other, abn, tmp_path):
    cd = own(X, y_ref=Y, model=abn, verbose=0)
    assert cd.audit(NEW, batch_sizes=[10], trials=5).trustworthy
    for save, load in ((save_detector, host.load_detector), (host.save_detector, load_detector)):
        save(cd, tmp_path / save.__module__)
        loaded = load(tmp_path / save.__module__)
        assert type(loaded) is own and p_of(loaded, NEW) == p_of(cd, NEW)
    assert other.from_config(cd.get_config()).meta["backend"] != cd.meta["backend"]


def keras_projection():
    import tensorflow as tf

    layers = tf.keras.layers
    return tf.keras.Sequential(
        [layers.Input((8, 8, 1)), layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(10)]
    )


@pytest.mark.full_causes
@pytest.mark.parametrize(
    "set_up",
    [
        lambda: partial(tensorflow.preprocess_drift, model=keras_projection(), batch_size=512),
        lambda: partial(
            tensorflow.preprocess_drift, model=tensorflow.HiddenOutput(keras_projection(), layer=-1)
        ),
        lambda: partial(pytorch.preprocess_drift, model=classifier(), device="cpu", batch_size=512),
    ],
    ids=["encoder", "classifier", "pytorch"],
)
def test_ksdrifts_set_ups_run_and_save(set_up, abn, tmp_path):
    function = set_up()
    axis = 1 if function.func is pytorch.preprocess_drift else 3
    x, new = (np.expand_dims(each, axis).astype("f") for each in (X, 255 - NEW))
    rule = {"reservoir_sampling": 100}
    cd = ABNDrift(x, p_val=0.05, preprocess_fn=function, update_x_ref=rule, **QUICK)
    host.save_detector(cd, tmp_path)
    cd = host.load_detector(tmp_path)
    assert cd.predict(new, drift_type="batch", return_p_val=True, return_distance=True)["data"][
        "is_drift"
    ]


@pytest.mark.full_causes
def test_spot_the_diffs_set_ups_run_once_the_error_is_followed():
    from alibi_detect.utils.tensorflow import DeepKernel

    kept = {"p_val": 0.05, "epochs": 1, "batch_size": 32, "learning_rate": 1e-2, "train_size": 0.75}
    gone = {"kernel": DeepKernel(keras_projection(), eps=0.01), "n_diffs": 1, "l1_reg": 1e-3}
    with pytest.raises(TypeError, match="Leave out kernel=.*Leave out n_diffs=, l1_reg=: explain"):
        ABNDrift(X, backend="tensorflow", **kept, **gone)
    cd = ABNDrift(X, backend="pytorch", optimizer=torch.optim.Adam, **kept)
    assert cd.predict(255 - NEW, True, True, True, True)["data"]["is_drift"]


@pytest.mark.full_causes
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cd: ABNDrift(X, 0.05), "Write p_val=0.05"),
        (lambda cd: ABNDrift(X, correction="fdr"), "Leave out correction="),
        (lambda cd: ABNDrift(X, preprocess_at_init=False), "on its own"),
        (lambda cd: ABNDriftTorch(X, initial_diffs=X[:1]), "explain"),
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
