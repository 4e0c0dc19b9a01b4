"""MNIST and CIFAR-10, split as in the paper: training, validation (the reference) and test."""

import io
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

NAMES = ("cifar10", "mnist")


class Part(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Data(NamedTuple):
    train: Part
    validation: Part
    test: Part


def _read_cifar10(archive):
    found = {"train": [], "test": []}
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name.endswith(".jpg"):
                _, part, label, name = member.name.split("/")
                image = Image.open(io.BytesIO(tar.extractfile(member).read())).convert("RGB")
                found[part].append((label, name, np.asarray(image)))
    arrays = {}
    for part, rows in found.items():
        labels, _, images = zip(*sorted(rows, key=lambda row: row[:2]))
        arrays[f"x_{part}"] = np.stack(images)
        arrays[f"y_{part}"] = np.unique(labels, return_inverse=True)[1]
    return arrays


def load(name, data, out, size=None):
    """Return the three parts, each shuffled, and cut to `size` images if that is given."""
    path = Path(data) / "mnist.npz"
    if name == "cifar10":
        path = Path(out) / "cifar10.npz"
        if not path.exists():
            partial = path.with_name("cifar10.partial.npz")
            np.savez(partial, **_read_cifar10(Path(data) / "cifar10-jpeg.tar.xz"))
            partial.replace(path)
    rng = np.random.default_rng(0)
    parts = []
    with np.load(path) as arrays:
        for part in ("train", "test"):
            x, y = arrays[f"x_{part}"], arrays[f"y_{part}"].astype(int)
            order = rng.permutation(len(x))
            parts.append((x.reshape(*x.shape[:3], -1)[order], y[order]))
    (x, y), test = parts
    cut = len(x) - len(test[0])
    splits = (x[:cut], y[:cut]), (x[cut:], y[cut:]), test
    return Data(*(Part(x[:size], y[:size]) for x, y in splits))
