"""False alarms on real cameras' days, with a model of each task."""

import argparse
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import cameras
import numpy as np
import pandas as pd
import timm
import transformers
from tables import table

from abn_drift import ABNDrift
from abn_drift.cautions import DriftWarning

sys.path.append(str(Path(__file__).parent.parent))
from any_model import DETR, RESNET, segmenter  # noqa: E402

DAYS = {"bay": (30, 120), "lake": (10, 27)}  # In the reference, and in all.
OWN_FAMILY = {
    "embedding": "embedding",
    "multilabel": "labels",
    "regression": "outputs",
    "segmentation": "masks",
    "detection": "boxes",
}
SPLITS = 5


def options_for(task, data, scratch):
    if task == "detection":  # At the frames' own size, which is ten times as fast.
        size = {"shortest_edge": 192, "longest_edge": 320}
        transformers.AutoModelForObjectDetection.from_pretrained(DETR).save_pretrained(scratch)
        transformers.AutoImageProcessor.from_pretrained(DETR, size=size).save_pretrained(scratch)
        return {"model": scratch}
    if task == "segmentation":
        with tarfile.open(data / "objects.tar.gz") as tar:
            tar.extractall(scratch, filter="data")
        paths = np.random.default_rng(0).permutation(sorted(scratch.rglob("*.jpg")))[:100]
        return segmenter(paths, pd.read_csv(next(scratch.rglob("*.csv"))), 400)
    if task == "regression":  # Four projections of real features.
        model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=4)
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return {"model": model, "task": task, "transform": transform}
    return {"model": RESNET, "task": task}  # It was trained on each label on its own.


def alarms(feed, reference_days, all_days, options):
    """Return the families that fire on each healthy day. Later references keep the first one's fit."""
    rng = np.random.default_rng(0)
    days = rng.permutation(np.unique(feed.period))[:all_days]
    feed = feed.take(np.isin(feed.period, days))
    first = np.isin(feed.period, days[:reference_days])
    cd = ABNDrift(feed.frames[first], groups=feed.period[first], verbose=0, **options)
    signals, period = cd.signals(feed.frames[~first]), feed.period[~first]
    reference, found = [], []
    for split in range(SPLITS if all_days > 3 * reference_days else 1):
        if split:
            reference = rng.permutation(days[reference_days:])[:reference_days]
            rows = np.isin(period, reference)
            cd.set_reference(signals.take(rows), groups=period[rows])
        for day in np.setdiff1d(period, reference):
            data = cd.predict(signals.take(period == day))["data"]
            found.append(set(data["families"][data["family_p_vals"] < 0.05]))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", choices=list(OWN_FAMILY), default=list(OWN_FAMILY))
    args = parser.parse_args()
    warnings.simplefilter("ignore", DriftWarning)
    feeds = {name: cameras.load(name, args.data) for name in DAYS}
    rows = {name: [name] for name in DAYS}
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            options = options_for(task, args.data, Path(scratch))
            for name, feed in feeds.items():
                found = alarms(feed, *DAYS[name], options)
                own = sum(OWN_FAMILY[task] in fired for fired in found)
                rows[name].append(f"{sum(map(bool, found))} of {len(found)} ({own})")
    table("Healthy days that alarm, by the model's task", ["camera", *args.tasks], rows.values())
