"""What a released version saved must open, and give its recorded results, for ever."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support import FIXTURES
from support.commands import incidents
from support.released import results, resumed, served

from abn_drift import load_detector, save_detector
from abn_drift.store import history
from abn_drift.store.schema import FORMAT

SAVED = sorted(path.parent for path in FIXTURES.glob("format-*/*/config.toml"))


def recorded_in(folder):
    return json.loads((folder / "results.json").read_text())


def assert_as_recorded(found, recorded):
    for name, expected in recorded.items():
        if not isinstance(expected, float):
            assert found[name] == expected, name
        elif name.endswith("estimated accuracy"):  # The estimator is the loading release's.
            assert found[name][0] <= expected <= found[name][1], name
        else:  # Another processor's rounding may move one image across a rank.
            margin = 0.3 if " log " in name else 0.06
            assert found[name] == pytest.approx(expected, abs=margin), name


@pytest.mark.parametrize("folder", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_save_gives_its_recorded_results(folder):
    if folder.name == "keras":
        pytest.importorskip("keras", "3.15", reason="Keras cannot read a later Keras's files")
    if folder.name.startswith("onnx"):
        pytest.importorskip("onnxruntime")
    detector = load_detector(folder, allow_pickle=folder.name == "pytorch")
    assert_as_recorded(results(detector, folder), recorded_in(folder.parent)[folder.name])


def test_a_released_window_of_a_server_is_read():
    folder = FIXTURES / "format-2"
    assert_as_recorded(served(folder), recorded_in(folder)["window"])


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("history-*")), ids=lambda path: path.name)
def test_watch_goes_on_from_a_released_state_folder(folder, tmp_path):
    recorded = recorded_in(folder)
    assert incidents(shutil.copytree(folder / "state", tmp_path / "copy")) == recorded["before"]
    assert resumed(folder, tmp_path) == recorded["after"]


@pytest.mark.parametrize("name", ["built-in", "online"])
def test_a_migrated_detector_is_independent_has_a_status_and_saves_again(name, tmp_path):
    folder = FIXTURES / "format-1" / name
    detector = load_detector(folder)
    save_detector(detector, tmp_path)
    again = load_detector(tmp_path)
    assert f"format = {FORMAT}" in (tmp_path / "config.toml").read_text()
    assert again.calibration == "independent"
    assert results(again, folder) == results(detector, folder)
    blurred = np.load(folder.parent / "batches.npz")["blurred"]
    assert (again.explain() if name == "online" else again.explain(blurred)).status == "fault"


@pytest.mark.parametrize("name", ["built-in", "online", "online-periods"])
def test_what_is_saved_changes_only_with_the_format(name, tmp_path):
    """A named model's `c_ref.npy` holds the settings of whichever `transformers` wrote it."""
    folder = FIXTURES / f"format-{FORMAT}" / name
    if not folder.exists():
        pytest.skip(f"Format {FORMAT} is not frozen yet")
    save_detector(load_detector(folder), tmp_path)
    own = "?_ref.npy" if name == "built-in" else "x_ref.npy"
    for path in [*folder.glob(own), *folder.glob("state/*")]:
        assert (tmp_path / path.relative_to(folder)).read_bytes() == path.read_bytes(), path.name


def tables_of(state):
    with closing(sqlite3.connect(state / history.FILE)) as database:
        return dict(database.execute("SELECT name, sql FROM sqlite_master"))


def test_the_tables_change_only_with_the_version_of_the_history(tmp_path):
    frozen = FIXTURES / f"history-{history.VERSION}" / "state"
    if not frozen.exists():
        assert 1 + len(list(FIXTURES.glob("history-*"))) == history.VERSION
        return
    with history.History(tmp_path, create=True):
        assert tables_of(tmp_path) == tables_of(shutil.copytree(frozen, tmp_path / "copy"))


def test_every_kind_has_a_fixture():
    both = {"built-in", "pytorch", "keras", "online"}
    first = {*both, "named"}
    second = {*both, "onnx-segmenter", "onnx-detector", "periods", "online-periods"}
    for version, kinds in {"format-1": first, "format-2": second}.items():
        assert {folder.name for folder in SAVED if folder.parent.name == version} == kinds
