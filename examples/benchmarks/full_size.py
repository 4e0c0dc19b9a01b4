"""The races of `speed.py` on a camera's own frames."""

import shutil
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import av
import cameras
import cv2
import footage
import numpy as np
from PIL import Image
from timing import forward, on_fresh, race

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector
from abn_drift.networks import backends

BATCH = 64
FILES = "a 1080p JPEG in a folder / Pillow's decoding, the resize and the pass"


def frames(lab, first, step, codec="H.264"):
    with av.open(footage.clip(lab, codec)) as container:
        for frame in islice(container.decode(video=0), first, None, step):
            yield frame.to_ndarray(format="rgb24")


def saved(lab, name, backend, reference):
    """Return the folder of a default detector, whose one fit serves both backends."""
    fitted, path = (lab.out / "1080p" / f"{name}-{each}" for each in ("pytorch", backend))
    if not fitted.exists():
        save_detector(ABNDrift(reference(), "pytorch", epochs=1, verbose=0), fitted)
    if not path.exists():
        config = load_detector(fitted).get_config()
        save_detector(ABNDrift.from_config({**config, "framework": backend}), path)
    return path


def races(lab, backend):
    """Return our seconds and the baseline's, by row of the table."""
    path = saved(lab, "camera", backend, lambda: frames(lab, 1, 5))
    cd = load_detector(path)
    x = np.stack(list(islice(frames(lab, 3, 5), BATCH)))
    found = {}
    size = cd._core.encoder.spec.size[::-1]

    def shrunk():
        return [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in x]

    bare = forward(cd.model, np.stack(shrunk()))
    online = ABNDriftOnline.from_detector(cd, 1e6)
    with tempfile.TemporaryDirectory() as scratch:
        folder, few = Path(scratch, "all"), Path(scratch, "few")
        folder.mkdir()
        paths = [folder / f"{i:03}.jpg" for i in range(len(x))]
        for each, frame in zip(paths, x):
            Image.fromarray(frame).save(each, quality=90)
        batch, resizing, passing, step, files, decoding = race(
            lambda: cd.predict(x),
            shrunk,
            bare,
            lambda: [online.predict(frame) for frame in x],
            lambda: cd.predict(folder),
            lambda: [np.asarray(Image.open(each)).size for each in paths],
        ) / len(x)
        found["a 1080p frame in a batch / OpenCV's resize and the forward pass"] = (
            batch,
            resizing + passing,
        )
        found["the same frame online / in a batch"] = step, batch
        found[FILES] = files, decoding + resizing + passing
        shutil.copytree(folder, few, ignore=lambda _, names: sorted(names)[3:])
        found["`check` on three files / importing the framework"] = checking(path, few, backend)
    found["a verdict on a year of days / the forward pass of its 100 images"] = judging(
        lab, backend
    )
    return found


def checking(detector, images, backend):
    def run(*command):
        def call():
            done = subprocess.run(command, capture_output=True)
            assert done.returncode in (0, 1) and b"Traceback" not in done.stderr, done.stderr

        return call

    return race(
        run(Path(sys.executable).with_name("abn-drift"), "check", detector, images),
        run(sys.executable, "-c", f"import {backends.FRAMEWORKS[backend]}"),
    )


def year(lab, backend):
    """Return a detector of `bay`'s year less a few runs of 100 frames, and those runs."""
    pictures = list(cameras.archive(lab.args.data / "bay.tar.gz").values())
    x = np.stack(pictures[: lab.trials(None, 600)])
    is_new = np.arange(len(x)) // 100 % 20 == 2
    cd = load_detector(saved(lab, "year", backend, lambda: x[~is_new]))
    return cd, np.split(x[is_new], is_new.sum() // 100)


def judging(lab, backend):
    cd, batches = year(lab, backend)
    small = np.stack([cv2.resize(x, cd._core.encoder.spec.size[::-1]) for x in batches[0]])
    ours = on_fresh(cd.predict, list(map(cd.signals, batches)))
    return race(ours, forward(cd.model, small), rounds=9)
