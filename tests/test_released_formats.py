"""What a released version saved must open, and give its recorded results, for ever."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from filming import write_days
from test_watch import aged, feeds, incidents

from abn_drift import ABNDriftOnline, load_detector, save_detector
from abn_drift.cli import main
from abn_drift.store import history, windows
from abn_drift.store.schema import FORMAT

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = sorted(path.parent for path in FIXTURES.glob("format-*/*/config.toml"))


def results(detector, folder):
    """Format 1 has one set of batches, beside its detectors' folders."""
    found = {key: getattr(detector, key) for key in ("n_ref", "accuracy", "calibration")}
    path = next(path for each in (folder, folder.parent) for path in each.glob("batches.npz"))
    for name, x in np.load(path).items():
        if isinstance(detector, ABNDriftOnline):
            data = {
                k: v[-1].item() for k, v in detector.predict_many(x)["data"].items() if k != "ert"
            }
            explanation = detector.explain()
            found |= {
                f"{name} time": data["time"],
                f"{name} log statistic": np.log(data["test_stat"]),
            }
        else:
            data, explanation = detector.predict(x)["data"], detector.explain(x)
            found |= {f"{name} distance": data["distance"], f"{name} log p": np.log(data["p_val"])}
        found |= {
            f"{name} is_drift": data["is_drift"],
            f"{name} status": data["status"],
            f"{name} cause": explanation.cause_kind,
            f"{name} estimated accuracy": explanation.accuracy_interval,
        }
    return found


def served(folder):
    """The part-filled window of a server."""
    cd = load_detector(folder / "built-in")
    window = windows.read(folder / windows.file_name(cd._core))
    p_val = cd.predict(*window.pending)["data"]["p_val"]
    return {"seen": window.seen, "quiet_until": window.quiet_until, "its log p": np.log(p_val)}


def watch(state, scratch, **frames):
    """Each feed is given as the number of its first frame, and its frames."""
    scratch.mkdir()
    folders = [aged(write_days(scratch / name, x, first)) for name, (first, x) in frames.items()]
    options = "--state", state, "--learn", "14d", "--backend", "pytorch", "--once"
    assert main(list(map(str, ["watch", *folders, *options]))) == 0


def resumed(folder, scratch):
    """What a copy of the state folder holds, once `watch` has gone on with the later frames."""
    state = shutil.copytree(folder / "state", scratch / "state")
    later, taken = np.load(folder / "later.npz"), feeds(state)
    watch(state, scratch / "later", **{k: (taken[k]["images"], x) for k, x in later.items()})
    keys = "id", "feed", "start", "end", "status", "cause_kind"
    return {
        "incidents": [[each[key] for key in keys] for each in incidents(state)],
        "feeds": {name: [feed["state"], feed["images"]] for name, feed in feeds(state).items()},
    }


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
    assert "format = 2" in (tmp_path / "config.toml").read_text()
    assert again.calibration == "independent"
    assert results(again, folder) == results(detector, folder)
    blurred = np.load(folder.parent / "batches.npz")["blurred"]
    assert (again.explain() if name == "online" else again.explain(blurred)).status == "fault"


@pytest.mark.parametrize("name", ["built-in", "online", "online-periods"])
def test_what_is_saved_changes_only_with_the_format(name, tmp_path):
    """A named model's `c_ref.npy` holds the settings of whichever `transformers` wrote it."""
    folder = FIXTURES / f"format-{FORMAT}" / name
    save_detector(load_detector(folder), tmp_path)
    own = "?_ref.npy" if name == "built-in" else "x_ref.npy"
    for path in [*folder.glob(own), *folder.glob("state/*")]:
        assert (tmp_path / path.relative_to(folder)).read_bytes() == path.read_bytes(), path.name


def test_the_tables_change_only_with_the_version_of_the_history(tmp_path):
    frozen = shutil.copytree(FIXTURES / f"history-{history.VERSION}" / "state", tmp_path / "copy")
    with history.History(frozen) as old, history.History(tmp_path, create=True) as new:
        query = "SELECT name, sql FROM sqlite_master"
        assert dict(new.rows(query)) == dict(old.rows(query))


def test_every_kind_has_a_fixture():
    both = {"built-in", "pytorch", "keras", "online"}
    first = {*both, "named"}
    second = {*both, "onnx-segmenter", "onnx-detector", "periods", "online-periods"}
    for version, kinds in {"format-1": first, "format-2": second}.items():
        assert {folder.name for folder in SAVED if folder.parent.name == version} == kinds
