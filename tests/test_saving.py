import os
import shutil
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from alibi_detect import saving as host
from alibi_detect.cd.tensorflow import UAE, preprocess_drift
from support import digits, p_of, python

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector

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


def test_a_save_cut_short_at_any_step_leaves_a_whole_detector(cd, other, tmp_path, monkeypatch):
    old, new = ABNDriftOnline.from_detector(other, 1e6), ABNDriftOnline.from_detector(cd, 1e6)
    old.predict_many(NEW[:3])
    new.predict_many(NEW[:5])
    save_detector(old, tmp_path / "live")
    snapshots, replace = [], os.replace

    def snapshot_then_replace(*paths):
        snapshots.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(snapshots))))
        replace(*paths)

    monkeypatch.setattr(os, "replace", snapshot_then_replace)
    monkeypatch.setattr("pathlib.Path.replace", snapshot_then_replace)
    save_detector(new, tmp_path / "live")
    monkeypatch.undo()
    found = [(d.n_ref, d.t) for d in map(load_detector, snapshots)]
    assert set(found) == {(old.n_ref, 3), (new.n_ref, 5)}
    for folder in snapshots:
        save_detector(cd, folder)
        assert set(contents(folder)) == {"config.toml", "x_ref.npy", "c_ref.npy"}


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
