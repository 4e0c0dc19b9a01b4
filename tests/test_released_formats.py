"""Detectors saved by a released version must open, and give their recorded results, for ever."""

import json
from pathlib import Path

import numpy as np
import pytest

from abn_drift import ABNDriftOnline, load_detector, save_detector

SAVED = sorted(path.parent for path in Path(__file__).parent.glob("fixtures/*/*/config.toml"))


def results(detector, folder):
    found = {"n_ref": detector.n_ref, "accuracy": detector.accuracy}
    for name, x in np.load(folder / "batches.npz").items():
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
            f"{name} cause": explanation.cause_kind,
            f"{name} estimated accuracy": explanation.accuracy_interval,
        }
    return found


@pytest.mark.parametrize("folder", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_save_gives_its_recorded_results(folder):
    if folder.name == "keras":
        pytest.importorskip("keras", "3.15", reason="Keras cannot read a later Keras's files")
    detector = load_detector(folder, allow_pickle=folder.name == "pytorch")
    recorded = json.loads((folder.parent / "results.json").read_text())[folder.name]
    for name, value in results(detector, folder.parent).items():
        if name.endswith("estimated accuracy"):  # The estimator is the loading release's.
            assert value[0] <= recorded[name] <= value[1], name
            continue
        # Another processor's rounding may move one image across a rank.
        margin = 0.3 if " log " in name else 0.06
        assert value == (
            pytest.approx(recorded[name], abs=margin)
            if isinstance(value, float)
            else recorded[name]
        ), name


@pytest.mark.parametrize("name", ["built-in", "online"])
def test_a_migrated_detector_is_independent_has_a_status_and_saves_again(name, tmp_path):
    folder = SAVED[0].parent
    detector = load_detector(folder / name)
    save_detector(detector, tmp_path)
    again = load_detector(tmp_path)
    assert "format = 2" in (tmp_path / "config.toml").read_text()
    assert again.calibration == "independent" and results(again, folder) == results(
        detector, folder
    )
    blurred = np.load(folder / "batches.npz")["blurred"]
    assert (again.explain() if name == "online" else again.explain(blurred)).status == "fault"


def test_every_kind_has_a_fixture():
    assert {folder.name for folder in SAVED} == {"built-in", "pytorch", "keras", "named", "online"}
