"""Watch a pretrained model on a folder of JPEGs, with no labels.

Without a folder, it makes one from random crops of the photographs that ship with scikit-learn and
scikit-image.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from skimage import data
from sklearn.datasets import load_sample_images

from abn_drift import ABNDrift, load_detector, save_detector

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path)
parser.add_argument("--model", default="microsoft/resnet-50")
parser.add_argument("--images", type=int, default=400, help="how many to make")
args = parser.parse_args()
rng = np.random.default_rng(0)


def write_crops(folder):
    photographs = [
        *load_sample_images().images,
        data.astronaut(),
        data.coffee(),
        data.chelsea(),
        data.rocket(),
    ]
    for i in range(args.images):
        photograph = photographs[rng.integers(len(photographs))]
        top, left = (rng.integers(side - 224) for side in photograph.shape[:2])
        crop = Image.fromarray(photograph[top : top + 224, left : left + 224])
        crop.save(folder / f"{i}.jpg", quality=92)
    return folder


def blurred(paths, folder):
    for i, path in enumerate(paths):
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        image.filter(ImageFilter.GaussianBlur(1)).save(folder / f"blurred-{i}.jpg", quality=92)
        yield folder / f"blurred-{i}.jpg"


with tempfile.TemporaryDirectory() as scratch:
    scratch = Path(scratch)
    folder = args.folder or write_crops(scratch)
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    reference, rest = np.split(rng.permutation(paths), 2)
    save_detector(ABNDrift(list(reference), model=args.model), scratch / "detector")
    cd = load_detector(scratch / "detector")

    clean, soft = cd.signals(list(rest)), cd.signals(blurred(rest[:50], scratch))
    caught = [
        cd.predict(soft.take(rng.permutation(len(soft))[:10]))["data"]["is_drift"]
        for _ in range(100)
    ]
    print(f"Blur caught in {np.mean(caught):.0%} of 100 batches of 10")
    print(cd.explain(soft))

    alarms = []
    # The false-alarm rate holds on average over references, so each trial draws a fresh one.
    for _ in range(500):
        order = rng.permutation(len(clean))
        cd.set_reference(clean.take(order[: len(clean) // 2]))
        alarms.append(cd.predict(clean.take(order[-10:]))["data"]["is_drift"])
    print(f"False alarms in {np.mean(alarms):.1%} of 500 batches of 10")
