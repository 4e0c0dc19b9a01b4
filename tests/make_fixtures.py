"""Writes tests/fixtures/format-N: a tiny saved detector of each kind, with its results.

Run it once, when a new format is frozen. Fixtures of released formats never change.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from support import scenes
from test_own_models import keras_functional, small_resnet, torch_classifier
from test_released_formats import results

from abn_drift import ABNDrift, ABNDriftOnline, save_detector, shifts
from abn_drift.store.schema import FORMAT

folder = Path(__file__).parent / "fixtures" / f"format-{FORMAT}"
folder.mkdir(parents=True)
x, y = scenes(140, seed=0)
np.savez_compressed(folder / "batches.npz", clean=x[100:120], blurred=shifts.apply(x[120:], "blur"))
options = {"y_ref": y[:100], "epochs": 3, "verbose": 0}
with tempfile.TemporaryDirectory() as named:
    for part in small_resnet():
        part.save_pretrained(named)
    detectors = {
        "built-in": ABNDrift(
            x[:100], "pytorch", update_x_ref={"reservoir_sampling": 50}, **options
        ),
        "pytorch": ABNDrift(x[:100], model=torch_classifier(), signals="paper", **options),
        "keras": ABNDrift(x[:100], model=keras_functional(), **options),
        "named": ABNDrift(x[:100], model=named, **options),
        "online": ABNDriftOnline(x[:100], 100, 10, model=named, **options),
    }
detectors["online"].predict_many(scenes(5, seed=1)[0])
for name, detector in detectors.items():
    save_detector(detector, folder / name)
recorded = {name: results(detector, folder) for name, detector in detectors.items()}
for found in recorded.values():
    found |= {key: np.mean(value) for key, value in found.items() if isinstance(value, tuple)}
(folder / "results.json").write_text(json.dumps(recorded, indent=1) + "\n")
