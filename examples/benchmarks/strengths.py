"""Whether a larger change ever gives a weaker verdict, on a camera, on lots and on shuffled images."""

import argparse
import csv
import io
import tarfile
import warnings
from pathlib import Path

import cameras
import corpora
import numpy as np
from PIL import Image
from tables import table

from abn_drift import ABNDrift, shifts
from abn_drift.cautions import DriftWarning
from abn_drift.networks import build_abn

BATCHES = 12
# For each fault, the kind that `shifts` knows it by, and strengths from faint to absurd.
FAULTS = {
    "blur": ("blur", [0.5, 1, 2, 4, 8, 20]),
    "noise": ("noise", [3, 10, 30, 60, 120, 400]),
    "brighter": ("brightness", [8, 32, 80, 130, 200, 255]),
    "darker": ("brightness", [-8, -32, -80, -130, -200, -255]),
    "less contrast": ("contrast", [0.85, 0.6, 0.3, 0.15, 0.05, 0.01]),
    "more contrast": ("contrast", [1.2, 1.6, 2.5, 4, 10, 50]),
    "colour": ("colour", [0.04, 0.15, 0.4, 0.7, 1, 2]),
    "JPEG": ("jpeg", [60, 25, 12, 8, 4, 1]),
    "occlusion": ("occlusion", [0.1, 0.25, 0.5, 0.7, 0.9, 1]),
    "less light": ("gain", [0.9, 0.6, 0.4, 0.2, 0.1, 0.03]),
}


def in_periods(x, period):
    """Deal every third period out as a batch, and return the others, their periods and the batches."""
    is_new = period % 3 == 1
    batches = [x[period == each] for each in np.unique(period[is_new])[:BATCHES]]
    return x[~is_new], period[~is_new], batches


def camera(args):
    feed = cameras.load("bay", args.data)
    feed = feed.take(feed.period < 3 * BATCHES)
    return in_periods(feed.frames, feed.period)


def lots(args):
    with tarfile.open(args.data / "inspection.tar.gz") as tar:
        files = {
            member.name: tar.extractfile(member).read()
            for member in tar
            if "solar/" in member.name and member.isfile()
        }
    index = next(name for name in files if name.endswith("index.csv"))
    rows = list(csv.DictReader(files[index].decode().splitlines()))
    x = np.stack(
        [Image.open(io.BytesIO(files[str(Path(index).parent / row["file"])])) for row in rows]
    )
    return in_periods(x, np.unique([row["lot"] for row in rows], return_inverse=True)[1])


def shuffled(args):
    x = corpora.load("cifar10", args.data, args.out).test.x
    return x[:1000], None, np.split(x[1000 : 1000 + 20 * BATCHES], BATCHES)


def shifted(x, kind, strength):
    if kind == "gain":
        return np.rint(x * strength).astype(np.uint8)
    return shifts.apply(x, kind, strength)


def measure(source, args):
    reference, groups, batches = source(args)
    shape = np.atleast_3d(reference[0]).shape
    cd = ABNDrift(reference, groups=groups, model=build_abn(shape, 4, backend="pytorch"), verbose=0)
    healthy = sum(cd.predict(x)["data"]["is_drift"] for x in batches)
    yield [source.__name__, "none", f"{healthy} of {len(batches)}", ""]
    for title, (kind, strengths) in FAULTS.items():
        if kind == "colour" and shape[2] == 1:
            continue
        statuses = np.array(
            [
                [cd.predict(shifted(x, kind, strength))["data"]["status"] for x in batches]
                for strength in strengths
            ]
        )
        counts = np.isin(statuses, ["changed", "fault"]).sum(1), (statuses == "fault").sum(1)
        yield [source.__name__, title, *(" ".join(map(str, each)) for each in counts)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the unpacked images")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", DriftWarning)
    rows = [row for source in (camera, lots, shuffled) for row in measure(source, args)]
    table(
        "Six rising strengths",
        ["images", "fault", "batches that alarm", "with the status fault"],
        rows,
    )
