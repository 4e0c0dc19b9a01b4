"""Watch a detector, a backbone, a timm classifier, an ONNX file and a segmenter on real photos.

DIR is the unpacked `objects.tar.gz` of docs/figures/README.md: photos from COCO and PASCAL VOC, with
`objects.csv`. On one core each model takes a minute or two, except the object detector, which takes
up to an hour and runs only with `--models detr`.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from benchmarks.tables import table
from PIL import Image, ImageFilter
from scipy.stats import binomtest
from torch import nn
from torchvision import transforms

from abn_drift import ABNDrift, load_detector, save_detector
from abn_drift.cautions import DriftWarning
from abn_drift.networks import OnnxModel

DETR, RESNET = "facebook/detr-resnet-50", "timm/resnet18.a1_in1k"
BATCH, SIDE = 20, 96
# The families of signals that come from the model itself.
MODEL_FAMILIES = {
    "attention",
    "perception",
    "attention_map",
    "classes",
    "boxes",
    "masks",
    "embedding",
    "layers",
}


class UNet(nn.Module):
    names = ["background", "person", "other object"]

    def __init__(self, widths=(3, 16, 32, 64)):
        super().__init__()

        def block(inputs, outputs):
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
            )

        self.down = nn.ModuleList(map(block, widths, widths[1:]))
        self.middle = block(64, 128)
        self.up = nn.ModuleList([block(128 + 64, 64), block(64 + 32, 32), block(32 + 16, 16)])
        self.head = nn.Conv2d(16, len(self.names), 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.middle(x)
        for block in self.up:
            x = block(torch.cat([nn.functional.interpolate(x, scale_factor=2), skips.pop()], 1))
        return self.head(x)


def segmenter(paths, boxes, steps):
    """Train a U-Net on the filled boxes, and return the arguments with which to watch it."""
    transform = transforms.Compose([transforms.Resize((SIDE, SIDE)), transforms.ToTensor()])
    x = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    y = torch.zeros(len(paths), SIDE, SIDE, dtype=torch.long)
    for mask, path in zip(y, paths):
        own_boxes = boxes[boxes.file == path.name].itertuples()
        for box in sorted(own_boxes, key=lambda box: box.label == "person"):  # People lie on top.
            left, top, right, bottom = (round(SIDE * v) for v in (box.x0, box.y0, box.x1, box.y1))
            mask[top:bottom, left:right] = 1 if box.label == "person" else 2
    torch.manual_seed(0)
    model = UNet()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for step, some in enumerate(torch.randint(len(x), (steps, 8))):
        images, masks = x[some], y[some]
        if step % 2:
            images, masks = images.flip(-1), masks.flip(-1)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), masks).backward()
        optimizer.step()
    return {"model": model, "task": "segmentation", "transform": transform}


def exported(path):
    model = timm.create_model(RESNET.removeprefix("timm/"), pretrained=True).eval()
    torch.onnx.export(model, torch.zeros(1, 3, 224, 224), path, dynamo=False)
    described = OnnxModel(path, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    return {"model": described, "task": "classification"}


def blurred(paths, sigma, folder):
    """Write blurred copies, compressed as the photos were, so that only the blur differs."""
    folder.mkdir(exist_ok=True)
    for path in paths:
        with Image.open(path) as photo:
            soft = photo.convert("RGB").filter(ImageFilter.GaussianBlur(sigma))
            soft.save(folder / path.name, qtables=photo.quantization)
    return [folder / path.name for path in paths]


def rate(hits):
    low, high = binomtest(int(sum(hits)), len(hits)).proportion_ci()
    return f"{100 * np.mean(hits):.1f} ({100 * low:.1f}-{100 * high:.1f})"


def resplit(cd, clean, soft, trials):
    """Return the rates of false alarms, of blur found, and of blur that the model's own signals found.

    The false-alarm rate holds on average over references, so each trial draws a fresh one.
    """
    rng = np.random.default_rng(0)
    alarms, caught, by_network = [], [], []
    for _ in range(trials):
        batch, reference = np.split(rng.permutation(len(clean)), [BATCH])
        cd.set_reference(clean.take(reference))
        alarms.append(cd.predict(clean.take(batch))["data"]["is_drift"])
        data = cd.predict(soft.take(batch))["data"]
        caught.append(data["is_drift"])
        fired = data["families"][data["family_p_vals"] < 0.05]
        by_network.append(any(family in MODEL_FAMILIES for family in fired))
    return [rate(hits) for hits in (alarms, caught, by_network)]


def main(args, scratch):
    boxes = pd.read_csv(next(args.photos.rglob("objects.csv")))
    paths = np.random.default_rng(0).permutation(sorted(args.photos.rglob("*.jpg")))
    training, reference, new = (list(part) for part in np.split(paths, [100, 208]))
    models = {
        "detr": lambda: {"model": DETR},
        "dinov2": lambda: {"model": "facebook/dinov2-small"},
        "timm": lambda: {"model": RESNET},
        "onnx": lambda: exported(scratch / "resnet.onnx"),
        "unet": lambda: segmenter(training, boxes, args.steps),
    }
    blurred_files = blurred(new, 1, scratch / "blurred")
    rows = []
    for name in args.models:
        folder = args.out / name
        save_detector(ABNDrift(reference, verbose=0, **models[name]()), folder)
        cd = load_detector(folder, allow_pickle=name == "unet")
        print(f"{name}: task={cd.task!r}", flush=True)
        explanation = cd.explain(blurred_files[:BATCH])
        explanation.to_html(args.out / f"{name}.html")
        print("  " + str(explanation).replace("\n", "\n  "))
        clean, soft = cd.signals(new), cd.signals(blurred_files)
        rows.append([name, cd.task, *resplit(cd, clean, soft, args.trials)])
    header = ["model", "task", "false alarms", "blur found", "by the model's own signals"]
    table("Any model: % of batches", header, rows)


if __name__ == "__main__":
    kinds = ["dinov2", "timm", "onnx", "unet"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, metavar="DIR")
    parser.add_argument(
        "--out", type=Path, required=True, help="for the detectors and their reports"
    )
    parser.add_argument("--models", nargs="+", choices=[*kinds, "detr"], default=kinds)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=400, help="of the U-Net's training")
    warnings.simplefilter("ignore", DriftWarning)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
