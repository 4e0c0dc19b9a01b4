"""Writes a tiny saved detector of each kind, and a state folder of `watch`, with their results.

Run it once, when a new format or history is frozen. A folder that exists is left alone, since
fixtures of released formats never change.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from support import FIXTURES, scenes
from support.classifiers import keras_functional, small_resnet, to_onnx, torch_classifier
from support.commands import incidents
from support.feeds import blurred
from support.models import Ending, Segmenter, as_queries, blobs
from support.released import camera_days, darker_days, reference_images, results, watch

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector
from abn_drift.networks import OnnxModel
from abn_drift.store import history, windows
from abn_drift.store.schema import FORMAT


def named(scratch):
    """Save a tiny model of `transformers`, and return the name that loads it."""
    for part in small_resnet():
        part.save_pretrained(scratch)
    return str(scratch)


def classifiers(scratch):
    """Return batches by name, and detectors by name, as the next two functions do."""
    x, y = scenes(140, seed=0)
    x_ref = reference_images("built-in")
    options = {"y_ref": y[:100], "epochs": 3, "verbose": 0}
    online = ABNDriftOnline(x_ref, 100, 10, model=named(scratch), **options)
    online.predict_many(scenes(5, seed=1)[0])
    return {"clean": x[100:120], "blurred": blurred(x[120:])}, {
        "built-in": ABNDrift(x_ref, "pytorch", update_x_ref={"reservoir_sampling": 50}, **options),
        "pytorch": ABNDrift(x_ref, model=torch_classifier(), signals="paper", **options),
        "keras": ABNDrift(x_ref, model=keras_functional(), **options),
        "online": online,
    }


def other_tasks(scratch):
    def fit(model, task, *names):
        example = (torch.zeros(1, 3, 24, 24),)
        path = to_onnx(model, scratch / f"{task}.onnx", example, output_names=names)
        x_ref = reference_images("onnx")
        return ABNDrift(x_ref, model=OnnxModel(path, size=24), task=task, verbose=0)

    return {"clean": blobs(20, 3), "fewer": blobs(20, 2, 0.1, 0.1)}, {
        "onnx-segmenter": fit(Segmenter(), "segmentation", "logits"),
        "onnx-detector": fit(Ending(as_queries), "detection", "logits", "pred_boxes"),
    }


def fixed_camera(scratch):
    cd = ABNDrift(reference_images("periods"), model=named(scratch), epochs=1, verbose=0)
    cd.accept(darker_days(3, 1))
    online = ABNDriftOnline.from_detector(cd, 100, 10)
    online.predict_many(camera_days(1, 2)[:5])
    batches = {
        "clean": camera_days(1, 3),
        "accepted": darker_days(1, 4),
        "moved": np.roll(camera_days(1, 5), 2, 2),
    }
    return batches, {"periods": cd, "online-periods": online}


def write_detectors(folder, scratch):
    """Write a detector of each kind and a server's window, and return what is to be recorded."""
    recorded = {}
    for make in classifiers, other_tasks, fixed_camera:
        batches, detectors = make(scratch)
        for name, detector in detectors.items():
            save_detector(detector, folder / name)
            np.savez_compressed(folder / name / "batches.npz", **batches)
            recorded[name] = results(detector, folder / name)
    cd = load_detector(folder / "built-in")
    counts = {"seen": 28, "quiet_until": 20}
    window = windows.Window(pending=[cd.signals(blurred(scenes(8, 2)[0]))], **counts)
    windows.write(window, folder / windows.file_name(cd._core))
    return {**recorded, "window": counts}


def write_state_folder(folder, scratch):
    """Write a state folder in which `gate` has had one fault and has another, and `dock` is being learnt."""
    x = camera_days(27, 0)
    gate = [x[:192], blurred(x[192:228]), x[228:264], np.roll(x[264:288], 2, 2)]
    watch(folder / "state", scratch, gate=np.vstack(gate), dock=x[:3])
    np.savez_compressed(folder / "later.npz", gate=x[288:], dock=x[3:6])
    (folder / "state" / "watch.lock").unlink()
    with closing(sqlite3.connect(folder / "state" / history.FILE)) as database:
        database.execute("VACUUM")
    return {"before": incidents(folder / "state")}


def write_if_absent(folder, write):
    if folder.exists():
        return
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        recorded = write(folder, Path(scratch))
    (folder / "results.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    write_if_absent(FIXTURES / f"format-{FORMAT}", write_detectors)
    write_if_absent(FIXTURES / f"history-{history.VERSION}", write_state_folder)
