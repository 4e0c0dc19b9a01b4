"""What the fixtures of released formats were made from, and what they record."""

import shutil
from functools import partial

import numpy as np

from abn_drift import ABNDriftOnline, load_detector
from abn_drift.store import windows
from support import scenes
from support.commands import aged, feeds, invoke
from support.feeds import days, to_bytes
from support.filming import write_days
from support.models import blobs

camera_days = partial(days, size=16)


def darker_days(count, seed):
    """Return frames of the condition that the camera's detectors have accepted."""
    return to_bytes(0.5 * camera_days(count, seed))


def reference_images(name):
    """Return the images that the detector of this name was fitted on."""
    if name.endswith("periods"):
        return camera_days(10, 0)
    if name.startswith("onnx"):
        return blobs(60, 0)
    return scenes(140, 0)[0][:100]


def clean_batch(name, seed):
    """Return new images that are drawn like `reference_images`: a camera's day, or else 20."""
    if name.endswith("periods"):
        return camera_days(1, seed)
    if name.startswith("onnx"):
        return blobs(20, seed)
    return scenes(20, seed)[0]


def batches_of(folder):
    """Return a saved detector's batches by name. Format 1 has one set, beside its detectors' folders."""
    path = folder / "batches.npz"
    return dict(np.load(path if path.exists() else folder.parent / path.name))


def last_result(detector, x):
    """Return the `data` of a batch, or of its last frame for an online detector."""
    if not isinstance(detector, ABNDriftOnline):
        return detector.predict(x)["data"]
    data = detector.predict_many(x)["data"]
    return {key: values[-1].item() for key, values in data.items() if key != "ert"}


def results(detector, folder):
    """Return what a fixture records of a detector: its reference, and which batches are drift."""
    found = {key: getattr(detector, key) for key in ("n_ref", "accuracy", "calibration")}
    for name, x in batches_of(folder).items():
        found[f"{name} is_drift"] = last_result(detector, x)["is_drift"]
    return found


def served(folder):
    """Return the detector that a format's server had, and its part-filled window."""
    cd = load_detector(folder / "built-in")
    return cd, windows.read(folder / windows.file_name(cd._core))


def watch(state, scratch, **frames):
    """Run `watch` once on more frames of each feed, and return what it printed."""
    scratch.mkdir(exist_ok=True)
    taken = feeds(state) if state.exists() else {}
    folders = []
    for name, x in frames.items():
        first = taken[name]["images"] if name in taken else 0
        folders.append(aged(write_days(scratch / name, x, first)))
    options = "--state", state, "--learn", "14d", "--backend", "pytorch", "--once"
    return invoke("watch", *folders, *options).stdout


def copy_of_state(folder, scratch):
    """Return a copy of a fixture's state folder, which `watch` may change."""
    return shutil.copytree(folder / "state", scratch / "state")
