"""A save is whole or absent, whenever it is cut short and whatever else runs, and spares other files."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from support import digits
from support.classifiers import torch_classifier, watch
from support.saves import PLAIN_FILES, contents

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector
from abn_drift.cli import main
from abn_drift.networks import load_abn, save_abn
from abn_drift.store.folder import is_unused

X = digits("reference")[0][:200]
NEW = digits("new")[0]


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


def test_a_save_of_a_users_model_logs_nothing(tmp_path, caplog):
    save_detector(watch(torch_classifier()), tmp_path / "detector")
    assert (tmp_path / "detector" / "model").is_dir()
    assert caplog.messages == []


def test_a_save_cut_short_at_any_step_leaves_a_whole_detector(cd, tmp_path, monkeypatch):
    with_model = watch(torch_classifier())
    old, new = ABNDriftOnline.from_detector(with_model, 1e6), ABNDriftOnline.from_detector(cd, 1e6)
    old.predict_many(np.random.default_rng(0).random((3, 16, 16, 3)))
    new.predict_many(NEW[:5])
    save_detector(old, tmp_path / "live")
    snapshots = snapshots_of(partial(save_detector, new), tmp_path / "live", monkeypatch)
    found = [
        (each.n_ref, each.t) for each in map(partial(load_detector, allow_pickle=True), snapshots)
    ]
    assert set(found) == {(old.n_ref, 3), (new.n_ref, 5)}
    for folder in snapshots:
        save_detector(cd, folder)
        assert set(contents(folder)) == PLAIN_FILES


def test_a_first_save_that_was_cut_short_does_not_block_the_next(cd, tmp_path, monkeypatch):
    online = ABNDriftOnline.from_detector(cd, 1e6)
    snapshots = snapshots_of(partial(save_detector, online), tmp_path / "live", monkeypatch)
    *unfinished, last = (folder for folder in snapshots if not (folder / "config.toml").exists())
    assert unfinished
    assert all(map(is_unused, unfinished))
    save_detector(online, shutil.copytree(last, tmp_path / "again"))
    np.save(tmp_path / "x.npy", X[:60])
    options = ["--out", str(last), "--backend", "pytorch", "--epochs", "1"]
    assert main(["fit", str(tmp_path / "x.npy"), *options]) == 0
    assert set(contents(last)) == PLAIN_FILES


@pytest.mark.parametrize("n_saves", [3, pytest.param(12, marks=pytest.mark.slow)])
def test_saves_at_once_leave_one_whole_and_loads_get_one(cd, abn, tmp_path, n_saves):
    rivals = [cd, ABNDrift(X, model=abn, verbose=0)]
    folder = tmp_path / "new" / "detector"

    def save_often(detector):
        for _ in range(n_saves):
            save_detector(detector, folder)

    with ThreadPoolExecutor(4) as pool:
        saves = [pool.submit(save_often, rival) for rival in rivals * 2]
        found = []
        while not all(save.done() for save in saves):
            if (folder / "config.toml").exists():
                found.append(load_detector(folder).n_ref)
        assert [save.result() for save in saves] == [None] * 4
    assert found
    assert {*found, load_detector(folder).n_ref} <= {rival.n_ref for rival in rivals}
    assert sorted(os.listdir(folder)) == ["c_ref.npy", "config.toml", "x_ref.npy"]


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs Linux")
def test_a_save_is_synced_with_its_folder(cd, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.readlink(f"/proc/self/fd/{fd}")))
    save_detector(cd, tmp_path / "new")
    assert synced[0] == str(tmp_path)
    assert synced[-1] == str(tmp_path / "new")


def test_a_failed_save_abn_leaves_the_earlier_file(abn, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    save_abn(abn, tmp_path / "abn")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save_abn(abn, tmp_path / "abn")
    assert os.listdir(tmp_path) == ["abn"]
    assert load_abn(tmp_path / "abn", "pytorch")


def test_other_files_survive_one_save_after_another(cd, abn, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    save_detector(cd, tmp_path)
    save_detector(ABNDrift(X, model=abn, signals="paper", verbose=0), tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert load_detector(tmp_path).n_ref == 200


def test_another_programs_config_is_not_replaced(cd, tmp_path):
    save_detector(cd, tmp_path)
    (tmp_path / "config.toml").write_text("name = 'another program'")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError):
        save_detector(cd, tmp_path)
    assert contents(tmp_path) == before
