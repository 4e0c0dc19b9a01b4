"""Reading the results of a saved detector or state folder, as the fixtures record them."""

import shutil

import numpy as np

from abn_drift import ABNDriftOnline, load_detector
from abn_drift.cli import main
from abn_drift.store import windows
from support.commands import aged, feeds, incidents
from support.filming import write_days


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
