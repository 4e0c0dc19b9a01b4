import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import h5py
import numpy as np
import pytest
import tensorflow as tf
from alibi_detect import saving as host
from alibi_detect.cd.tensorflow import UAE, preprocess_drift
from support import ROOT, digits, p_of, python
from support.classifiers import keras_functional, torch_classifier, watch

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector
from abn_drift.cli import main
from abn_drift.networks import load_abn, save_abn
from abn_drift.store.folder import is_unused

pytestmark = pytest.mark.usefixtures("rough_causes")

X, NEW = digits("reference")[0][:200], digits("new")[0]


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def other(abn):
    return ABNDrift(X, "tensorflow", model=abn, signals="paper", verbose=0)


@pytest.mark.parametrize(
    "imports, absent",
    [
        ("import abn_drift; from alibi_detect.saving import load_detector", "torch"),
        ("from alibi_detect.saving import load_detector; import abn_drift", "tensorflow"),
    ],
)
def test_the_host_loads_a_moved_save_where_only_the_other_framework_is(
    cd, other, tmp_path, imports, absent
):
    detector = cd if absent == "torch" else other
    host.save_detector(detector, tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "moved")
    np.save(tmp_path / "x.npy", NEW[:80])
    code = f"{imports}\ncd = load_detector(sys.argv[1]); print(cd.meta['backend'], *cd.score(sys.argv[2]))"
    backend, *found = python(code, tmp_path / "moved", tmp_path / "x.npy", without=[absent]).split()
    assert backend != detector.meta["backend"]
    assert list(map(float, found)) == pytest.approx(detector.score(NEW[:80]), rel=1e-6)


@pytest.mark.full_causes
def test_both_savers_write_the_same_folder_with_no_images(cd, tmp_path):
    host.save_detector(cd, tmp_path / "host")
    save_detector(cd, tmp_path / "ours")
    saved = contents(tmp_path / "ours")
    assert saved == contents(tmp_path / "host") and set(saved) == {
        "config.toml",
        "x_ref.npy",
        "c_ref.npy",
    }
    everything = b"".join(saved.values())
    assert not any(
        image.astype(t).tobytes() in everything for image in X[:20] for t in ("u1", "f4")
    )
    for loaded in (host.load_detector(tmp_path / "ours"), load_detector(tmp_path / "host")):
        assert str(loaded.explain(NEW[:50] // 2)) == str(cd.explain(NEW[:50] // 2))
        assert (loaded.accuracy, loaded.meta) == (cd.accuracy, cd.meta)


@pytest.mark.full_causes
@pytest.mark.parametrize("rule", ["last", "reservoir_sampling"])
def test_updates_continue_across_a_save(abn, tmp_path, rule):
    cd = ABNDrift(X, model=abn, update_x_ref={rule: 150}, data_type="None", verbose=0)
    *before, next_, last = np.split(NEW[:400], 5)
    for batch in before:
        cd.predict(batch)
    host.save_detector(cd, tmp_path)
    loaded = host.load_detector(tmp_path)
    assert [p_of(loaded, x) for x in (next_, last)] == [p_of(cd, x) for x in (next_, last)]
    assert loaded.meta["data_type"] == "None"
    np.testing.assert_array_equal(*(d.get_config()["x_ref"] for d in (cd, loaded)))


@pytest.mark.parametrize("load", [load_detector, host.load_detector])
def test_torn_mixed_and_newer_saves_are_refused(cd, other, tmp_path, load):
    save_detector(other, tmp_path / "other")
    folder = tmp_path / "saved"
    for name, damage, message in [
        (
            "x_ref.npy",
            lambda data: (tmp_path / "other" / "x_ref.npy").read_bytes(),
            "torn or mixed",
        ),
        ("c_ref.npy", lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "torn or mixed"),
        ("c_ref.npy", lambda data: data[:5000], None),
        ("config.toml", lambda data: data.replace(b"format = 2", b"format = 3"), "Upgrade"),
    ]:
        save_detector(cd, folder)
        (folder / name).write_bytes(damage((folder / name).read_bytes()))
        with pytest.raises(ValueError, match=message):
            load(folder)


def snapshots_of(save, folder, monkeypatch):
    """Copies of the folder as a kill before each renaming would leave it."""
    snapshots, replace = [], os.replace

    def snapshot_then_replace(*paths):
        snapshots.append(shutil.copytree(folder, folder.with_name(str(len(snapshots)))))
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", snapshot_then_replace)
        patch.setattr("pathlib.Path.replace", snapshot_then_replace)
        save(folder)
    return snapshots


def test_a_save_cut_short_at_any_step_leaves_a_whole_detector(cd, tmp_path, monkeypatch):
    with_model = watch(torch_classifier())
    old, new = ABNDriftOnline.from_detector(with_model, 1e6), ABNDriftOnline.from_detector(cd, 1e6)
    old.predict_many(np.random.default_rng(0).random((3, 16, 16, 3)))
    new.predict_many(NEW[:5])
    save_detector(old, tmp_path / "live")
    snapshots = snapshots_of(partial(save_detector, new), tmp_path / "live", monkeypatch)
    found = [(d.n_ref, d.t) for d in map(partial(load_detector, allow_pickle=True), snapshots)]
    assert set(found) == {(old.n_ref, 3), (new.n_ref, 5)}
    for folder in snapshots:
        save_detector(cd, folder)
        assert set(contents(folder)) == {"config.toml", "x_ref.npy", "c_ref.npy"}


def test_a_first_save_that_was_cut_short_does_not_block_the_next(cd, tmp_path, monkeypatch):
    online = ABNDriftOnline.from_detector(cd, 1e6)
    snapshots = snapshots_of(partial(save_detector, online), tmp_path / "live", monkeypatch)
    *unfinished, last = (folder for folder in snapshots if not (folder / "config.toml").exists())
    assert unfinished and all(map(is_unused, unfinished))
    save_detector(online, shutil.copytree(last, tmp_path / "again"))
    np.save(tmp_path / "x.npy", X[:60])
    options = ["--out", str(last), "--backend", "pytorch", "--epochs", "1"]
    assert main(["fit", str(tmp_path / "x.npy"), *options]) == 0
    assert set(contents(last)) == {"config.toml", "x_ref.npy", "c_ref.npy"}


def test_saves_at_once_leave_one_whole_and_loads_get_one(cd, abn, tmp_path):
    rivals = [cd, ABNDrift(X, model=abn, verbose=0)]
    folder = tmp_path / "new" / "detector"

    def save_often(detector):
        for _ in range(12):
            save_detector(detector, folder)

    with ThreadPoolExecutor(4) as pool:
        saves, found = [pool.submit(save_often, rival) for rival in rivals * 2], []
        while not all(save.done() for save in saves):
            if (folder / "config.toml").exists():
                found.append(load_detector(folder).n_ref)
        assert [save.result() for save in saves] == [None] * 4
    assert found and {*found, load_detector(folder).n_ref} <= {rival.n_ref for rival in rivals}
    assert sorted(os.listdir(folder)) == ["c_ref.npy", "config.toml", "x_ref.npy"]


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs Linux")
def test_a_save_is_synced_with_its_folder(cd, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.readlink(f"/proc/self/fd/{fd}")))
    save_detector(cd, tmp_path / "new")
    assert synced[0] == str(tmp_path) and synced[-1] == str(tmp_path / "new")


def test_a_failed_save_abn_leaves_the_earlier_file(abn, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    save_abn(abn, tmp_path / "abn")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save_abn(abn, tmp_path / "abn")
    assert os.listdir(tmp_path) == ["abn"] and load_abn(tmp_path / "abn", "pytorch")


@pytest.mark.full_causes
def test_numpys_numbers_save_as_numbers(abn, tmp_path):
    numbers = {"p_val": np.float32(0.25), "batch_size": np.uint8(200), "seed": np.int8(3)}
    cd = ABNDrift(X, model=abn, update_x_ref={"last": np.uint16(100)}, verbose=False, **numbers)
    save_detector(cd, tmp_path)
    loaded = load_detector(tmp_path)
    assert loaded.predict(NEW[:300])["data"]["threshold"] == 0.25 and loaded.n_ref == 100
    save_detector(ABNDriftOnline.from_detector(cd, np.uint16(500), np.uint8(9)), tmp_path)
    assert load_detector(tmp_path).window_size == 9


@pytest.mark.full_causes
@pytest.mark.parametrize(
    "old, new, named",
    [
        ("p_val = ", "p_value = 0.01\np_val = ", "p_value"),
        ("min_distance", "min_distanse", "min_distanse"),
        ("p_val = 0.05", "p_val = 0,05", "config.toml.*p_val = 0,05"),
        ("p_val = 0.05", 'p_val = "low"', "p_val"),
        ('"pytorch"', '"pytroch"', "framework"),
        ('"ABNDrift"', '"ABNDirft"', "ABNDirft"),
        ("x_ref.npy", "x_reff.npy", "x_reff"),
        ('update_x_ref = "None"', "update_x_ref = {lats = 100}", "lats"),
    ],
)
def test_a_typo_in_the_config_is_named(cd, tmp_path, old, new, named):
    save_detector(cd, tmp_path)
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"(?s){named}"):
        load_detector(tmp_path)
    if named == "p_value":
        with pytest.raises(ValueError, match=named):
            host.load_detector(tmp_path)


def test_other_files_survive(cd, other, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    save_detector(cd, tmp_path)
    save_detector(other, tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine" and load_detector(tmp_path).n_ref == 200
    (tmp_path / "config.toml").write_text("name = 'another program'")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError):
        save_detector(cd, tmp_path)
    assert contents(tmp_path) == before


def test_a_pickle_named_by_an_edited_config_is_not_opened(cd, tmp_path):
    save_detector(cd, tmp_path)
    (tmp_path / "planted.dill").write_bytes(b"not even a pickle")
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace("x_ref.npy", "planted.dill"))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path)


@pytest.mark.parametrize(
    "layer",
    [
        {"class_name": "Lambda", "config": {}},
        {"class_name": "TFSMLayer", "config": {"filepath": "."}},
        {"class_name": "TorchModuleWrapper", "config": {}},
        {"class_name": "StringLookup", "config": {"vocabulary": "notes.txt"}},
        {"class_name": "TFOpLambda", "config": {"function": "io.read_file"}},
        {"class_name": "function", "module": "json", "config": "loads"},
        {"class_name": "Dense", "module": "json", "config": {}},
    ],
    ids=lambda layer: layer["class_name"],
)
def test_only_listed_keras_classes_load_without_allow_pickle(layer, tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1/keras", tmp_path / "saved")
    with h5py.File(folder / "model" / "model.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"].append(layer)
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(ValueError, match=f"Keras {layer['class_name']}.*allow_pickle"):
        load_detector(folder)


@pytest.mark.parametrize(
    "old, new",
    [
        ('"x_ref.npy"', '"../x_ref.npy"'),
        ('src = "model"', 'src = "../model"'),
        ('flavour = "tensorflow"', 'flavour = "sklearn"'),
        ('reg_loss_fn = "None"', 'reg_loss_fn = "function.DILL"'),
        ('src = "model"', 'src = "model"\ncustom_objects = {Dense = "@anything"}'),
    ],
)
def test_only_listed_fields_load_without_allow_pickle(old, new, tmp_path):
    config = shutil.copytree(ROOT / "tests/fixtures/format-1/keras", tmp_path / "s") / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(config)


def test_usual_and_registered_keras_layers_need_no_pickle(tmp_path):
    @tf.keras.utils.register_keras_serializable("tests")
    class Halve(tf.keras.layers.Layer):
        def call(self, x):
            return x / 2

    layers, l2 = tf.keras.layers, tf.keras.regularizers.L2()
    front = [layers.Rescaling(2.0), layers.RandomFlip(), layers.Resizing(16, 16), Halve()]
    front += [
        layers.SeparableConv2D(3, 1, bias_regularizer=l2),
        layers.LeakyReLU(),
        layers.Dropout(0.1),
    ]
    cd = watch(tf.keras.Sequential([tf.keras.Input((16, 16, 3)), *front, keras_functional()]))
    save_detector(cd, tmp_path)
    x = np.random.default_rng(0).random((9, 16, 16, 3))
    assert load_detector(tmp_path).score(x) == cd.score(x)


def test_functions_are_saved_by_the_hosts_rules(abn, tmp_path):
    encoder = tf.keras.Sequential(
        [tf.keras.Input((8, 8)), tf.keras.layers.Flatten(), tf.keras.layers.Dense(5)]
    )
    registered = ABNDrift(
        X, model=abn, preprocess_fn=partial(preprocess_drift, model=UAE(encoder)), verbose=0
    )
    save_detector(registered, tmp_path)
    assert load_detector(tmp_path).score(NEW[:40]) == registered.score(NEW[:40])
    functions = {
        "preprocess_fn": partial(np.multiply, 0.5),
        "preprocess_batch_fn": partial(np.flip, axis=1),
    }
    pickled = ABNDrift(X, model=abn, verbose=0, **functions)
    save_detector(pickled, tmp_path)
    assert "preprocess_fn/model/model.h5" not in contents(tmp_path)
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(tmp_path)
    assert load_detector(tmp_path, allow_pickle=True).score(NEW[:40]) == pickled.score(NEW[:40])


def test_code_from_a_script_loads_in_another(tmp_path):
    write = """
import numpy as np, torch, torch.nn.functional as F, abn_drift
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 6, 3)
    def forward(self, x):
        return F.relu(self.conv(x)).mean((2, 3))
def preprocess(x):
    return np.sqrt(x)
x = np.random.default_rng(0).random((50, 8, 8))
cd = abn_drift.ABNDrift(x, model=Net(), preprocess_fn=preprocess, epochs=1)
abn_drift.save_detector(cd, sys.argv[1])
print(cd.score(np.eye(8)))
"""
    read = """
import numpy, abn_drift
print(abn_drift.load_detector(sys.argv[1], allow_pickle=True).score(numpy.eye(8)))
"""
    assert python(write, tmp_path, without=["tensorflow"]) == python(
        read, tmp_path, without=["tensorflow"]
    )
