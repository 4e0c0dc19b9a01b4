"""The races of `speed.py` on a camera's own frames."""

import io
import shutil
import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path

import av
import cameras
import cv2
import numpy as np
from PIL import Image
from timing import forward, on_fresh, race

from abn_drift import ABNDrift, ABNDriftOnline, Video, load_detector, save_detector
from abn_drift.networks import backends
from abn_drift.watch.addresses import parse
from abn_drift.watch.options import Options, Plan
from abn_drift.watch.watcher import watch

SIZE, RATE = (1920, 1080), 25
BATCH = 64
FILES = "a 1080p JPEG in a folder / Pillow's decoding, the resize and the pass"
WATCH = "`watch` on a second of 1080p H.264 / PyAV's decoding"
CAMERAS = {"H.264, 25 frames a second": WATCH, "a JPEG a second, to `predict`": FILES}


def video(lab):
    """A fixed camera's clip, enlarged, with sensor noise, as H.264 at 4 Mbit/s."""
    path, rng = lab.out / "1080p" / "camera.mp4", np.random.default_rng(0)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        clip = Video(lab.args.data / "videos" / "one-by-one-person-detection.mp4")
        noise = rng.normal(0, 2, (SIZE[1] + 256, SIZE[0], 3)).round().astype(np.int16)
        with av.open(path.with_suffix(".partial"), "w", "mp4") as container:
            stream = container.add_stream("h264", RATE, options={"preset": "veryfast"})
            stream.width, stream.height, stream.bit_rate = *SIZE, 4_000_000
            for image in islice(clip, lab.trials(None, 320)):
                frame = cv2.resize(np.asarray(image), SIZE, interpolation=cv2.INTER_CUBIC)
                frame = cv2.add(frame, noise[rng.integers(256) :][: SIZE[1]], dtype=cv2.CV_8U)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())
        path.with_suffix(".partial").replace(path)
    return path


def frames(lab, first, step):
    with av.open(video(lab)) as container:
        for frame in islice(container.decode(video=0), first, None, step):
            yield frame.to_ndarray(format="rgb24")


def saved(lab, name, backend, reference):
    """The folder of a default detector, whose one fit serves both backends."""
    fitted, path = (lab.out / "1080p" / f"{name}-{each}" for each in ("pytorch", backend))
    if not fitted.exists():
        save_detector(ABNDrift(reference(), "pytorch", epochs=1, verbose=0), fitted)
    if not path.exists():
        config = load_detector(fitted).get_config()
        save_detector(ABNDrift.from_config({**config, "framework": backend}), path)
    return path


def races(lab, backend):
    """By row of the table, (our seconds, the yardstick's seconds)."""
    path, found = saved(lab, "camera", backend, lambda: frames(lab, 1, 5)), {}
    cd, x = load_detector(path), np.stack(list(islice(frames(lab, 3, 5), BATCH)))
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
        found[WATCH] = watching(video(lab), path, Path(scratch))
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


def watching(path, detector, scratch):
    """The whole command, from a new state folder, but for its imports."""
    states = (scratch / f"state-{i}" for i in count())

    def ours():
        options = Options(next(states), keep=1e9, fps=1, once=True, detector=detector)
        watch(Plan.of(parse([str(path)], options.state), options), io.StringIO())

    def theirs():
        with av.open(path) as container:
            container.streams.video[0].thread_type = "AUTO"
            return sum(1 for _ in container.decode(video=0))

    return race(ours, theirs, rounds=3) / (theirs() / RATE)


def year(lab, backend):
    """A detector of `bay`'s year, less a few runs of 100 frames; and those runs."""
    x = np.stack(
        list(cameras.archive(lab.args.data / "bay.tar.gz").values())[: lab.trials(None, 600)]
    )
    is_new = np.arange(len(x)) // 100 % 20 == 2
    cd = load_detector(saved(lab, "year", backend, lambda: x[~is_new]))
    return cd, np.split(x[is_new], is_new.sum() // 100)


def judging(lab, backend):
    cd, batches = year(lab, backend)
    small = np.stack([cv2.resize(x, cd._core.encoder.spec.size[::-1]) for x in batches[0]])
    ours = on_fresh(cd.predict, list(map(cd.signals, batches)))
    return race(ours, forward(cd.model, small), rounds=9)
