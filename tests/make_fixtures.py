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
from support.feeds import blurred, days, to_bytes
from support.models import Ending, Segmenter, as_queries, blobs
from support.released import results, resumed, served, watch

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector
from abn_drift.networks import OnnxModel
from abn_drift.store import history, windows
from abn_drift.store.schema import FORMAT


def named(scratch):
    for part in small_resnet():
        part.save_pretrained(scratch)
    return str(scratch)


def classifiers(scratch):
    x, y = scenes(140, seed=0)
    old, options = x[:100], {"y_ref": y[:100], "epochs": 3, "verbose": 0}
    online = ABNDriftOnline(old, 100, 10, model=named(scratch), **options)
    online.predict_many(scenes(5, seed=1)[0])
    return {"clean": x[100:120], "blurred": blurred(x[120:])}, {
        "built-in": ABNDrift(old, "pytorch", update_x_ref={"reservoir_sampling": 50}, **options),
        "pytorch": ABNDrift(old, model=torch_classifier(), signals="paper", **options),
        "keras": ABNDrift(old, model=keras_functional(), **options),
        "online": online,
    }


def other_tasks(scratch):
    def fit(model, task, *names):
        example = (torch.zeros(1, 3, 24, 24),)
        path = to_onnx(model, scratch / f"{task}.onnx", example, output_names=names)
        return ABNDrift(blobs(60, 0), model=OnnxModel(path, size=24), task=task, verbose=0)

    return {"clean": blobs(20, 3), "fewer": blobs(20, 2, 0.1, 0.1)}, {
        "onnx-segmenter": fit(Segmenter(), "segmentation", "logits"),
        "onnx-detector": fit(Ending(as_queries), "detection", "logits", "pred_boxes"),
    }


def fixed_camera(scratch):
    cd = ABNDrift(days(10, 0, 16), model=named(scratch), epochs=1, verbose=0)
    cd.accept(to_bytes(0.5 * days(3, 1, 16)))
    online = ABNDriftOnline.from_detector(cd, 100, 10)
    online.predict_many(days(1, 2, 16)[:5])
    batches = {"clean": days(1, 3, 16), "accepted": to_bytes(0.5 * days(1, 4, 16))}
    batches["moved"] = np.roll(days(1, 5, 16), 2, 2)
    return batches, {"periods": cd, "online-periods": online}


def detectors(folder, scratch):
    recorded = {}
    for make in classifiers, other_tasks, fixed_camera:
        batches, made = make(scratch)
        for name, detector in made.items():
            save_detector(detector, folder / name)
            np.savez_compressed(folder / name / "batches.npz", **batches)
            found = results(detector, folder / name)
            recorded[name] = {k: np.mean(v) if type(v) is tuple else v for k, v in found.items()}
    cd = load_detector(folder / "built-in")
    waiting, path = [cd.signals(blurred(scenes(8, 2)[0]))], folder / windows.file_name(cd._core)
    windows.write(windows.Window(seen=28, pending=waiting, quiet_until=20), path)
    return {**recorded, "window": served(folder)}


def state_folder(folder, scratch):
    """`gate` has had one fault and has another, and `dock` is being learnt."""
    x = days(27, 0, 16)
    gate = [x[:192], blurred(x[192:228]), x[228:264], np.roll(x[264:288], 2, 2)]
    watch(folder / "state", scratch / "first", gate=(0, np.vstack(gate)), dock=(0, x[:3]))
    np.savez_compressed(folder / "later.npz", gate=x[288:], dock=x[3:6])
    (folder / "state" / "watch.lock").unlink()
    with closing(sqlite3.connect(folder / "state" / history.FILE)) as database:
        database.execute("VACUUM")
    return {"before": incidents(folder / "state"), "after": resumed(folder, scratch)}


for name, make in (f"format-{FORMAT}", detectors), (f"history-{history.VERSION}", state_folder):
    if not (folder := FIXTURES / name).exists():
        folder.mkdir()
        with tempfile.TemporaryDirectory() as scratch:
            recorded = make(folder, Path(scratch))
        (folder / "results.json").write_text(json.dumps(recorded, indent=1) + "\n")
