"""Configs that hold arguments to fit with, as users of alibi-detect write them."""

import numpy as np
import pytest
import torch
from alibi_detect import saving as host
from alibi_detect.cd import KSDrift
from support import digits, p_of, write_folder

from abn_drift import (
    ABNDrift,
    load_detector,
    save_detector,
)

X, Y = (part[:160, ...] for part in digits("reference"))
NEW = digits("new")[0][:60]
QUICK = {"backend": "pytorch", "epochs": 1, "verbose": 0}
LINES = 'backend = "pytorch"\nepochs = 1\nverbose = 0\n'
either_loader = pytest.mark.parametrize(
    "load",
    [
        pytest.param(load_detector, id="ours"),
        pytest.param(host.load_detector, id="host", marks=pytest.mark.slow),
    ],
)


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
    assert cd.accuracy == direct.accuracy
    assert p_of(cd, NEW) == p_of(direct, NEW)


def test_no_save_replaces_such_a_config(cd, tmp_path):
    with pytest.raises(FileExistsError, match="Nothing was written"):
        save_detector(cd, written(tmp_path, LINES))
    assert np.array_equal(np.load(tmp_path / "x_ref.npy"), X)


@either_loader
def test_a_config_names_a_folder_of_images_and_an_online_detector(tmp_path, load):
    write_folder(tmp_path / "images", X)
    cd = load(written(tmp_path, LINES + "ert = 200", "ABNDriftOnline", "images"))
    assert cd.ert == 200
    assert cd.predict(NEW[0])["data"]["time"] == 1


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
        assert data["is_drift"]
        assert "vectors" in data["families"]
        assert len(cd.model) == 4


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
    assert set(config) == keys
    assert cd.p_val == 0.02
    assert cd.accuracy > 0.8
