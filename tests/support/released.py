"""What the fixtures of released formats were made from, and what they record."""

import shutil
import tarfile
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from abn_drift import ABNDriftOnline, load_detector
from abn_drift.store import windows
from support import FIXTURES, scenes
from support.commands import aged, feeds, invoke
from support.feeds import days, to_bytes
from support.filming import write_days
from support.models import blobs

camera_days = partial(days, size=16)


@cache
def _unpacked():
    """Return a temporary folder with the content of each release's archive. It lasts until the exit."""
    scratch = tempfile.TemporaryDirectory()
    for path in FIXTURES.glob("release-*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(scratch.name, filter="data")
    return scratch


def released(pattern):
    """Return the fixtures' paths that match a pattern, whether they lie in a folder or in an archive."""
    return [
        path for root in (FIXTURES, Path(_unpacked().name)) for path in sorted(root.glob(pattern))
    ]


def darker_days(count, seed):
    """Return frames of the condition that the camera's detectors have accepted."""
    return to_bytes(0.5 * camera_days(count, seed))


def grey_days(count, seed):
    """Return frames of the camera of format 3 and history 2, which are large enough to have a fixed view."""
    return days(count, seed, size=24)[..., 1:2]


def turned_days(count, seed):
    """Return frames of the second view, which that camera's state folder has accepted."""
    return np.roll(grey_days(count, seed), 10, 1)


def reference_images(name):
    """Return the images that the detector of this name was fitted on."""
    if name.endswith("periods"):
        return camera_days(10, 0)
    if name.endswith("camera"):
        return grey_days(8, 0)
    if name.startswith("onnx"):
        return blobs(60, 0)
    return scenes(140, 0)[0][:100]


def clean_batch(name, seed):
    """Return new images that are drawn like `reference_images`: a camera's day, or else 20."""
    if name.endswith("periods"):
        return camera_days(1, seed)
    if name.endswith("camera"):
        return grey_days(1, seed)
    if name.startswith("onnx"):
        return blobs(20, seed)
    return scenes(20, seed)[0]


def accepted_batch(name, seed):
    """Return a batch like `clean_batch`, in the condition that the detector of this name has accepted."""
    return to_bytes(0.5 * clean_batch(name, seed))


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


def watch(state, scratch, *options, status=0, **frames):
    """Run `watch` once on more frames of each feed, and return what it printed."""
    scratch.mkdir(exist_ok=True)
    taken = feeds(state) if state.exists() else {}
    folders = []
    for name, x in frames.items():
        first = taken[name]["images"] if name in taken else 0
        images = x[..., 0] if x.shape[3] == 1 else x
        folders.append(aged(write_days(scratch / name, images, first)))
    defaults = "--state", state, "--learn", "14d", "--backend", "pytorch", "--once"
    return invoke("watch", *folders, *defaults, *options, status=status).stdout


def copy_of_state(folder, scratch):
    """Return a copy of a fixture's state folder, which `watch` may change."""
    return shutil.copytree(folder / "state", scratch / "state")
