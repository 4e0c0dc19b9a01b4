"""Classifiers whose true accuracy is known on shifted images: the ground truth for `harm.py`."""

import io
import tarfile
import zlib
from functools import cached_property, partial

import numpy as np
import torch
from PIL import Image, ImageDraw
from sklearn.linear_model import LogisticRegression

from abn_drift import ABNDrift, load_detector, save_detector, shifts
from abn_drift.networks import load_abn, save_abn, train_abn
from abn_drift.signals.table import Signals

SOURCES = ("amazon", "caltech", "dslr", "webcam")
BACKBONE, SIDE = "microsoft/resnet-18", 128
DEFECT_SHARES = (0.01, 0.1)


def faults_for(channels):
    """Return the faults by name, each as a function of a batch."""
    found = {
        f"{strength} {kind}": partial(shifts.apply, kind=kind, strength=strength, seed=seed)
        for seed, kind in enumerate(shifts.kinds_for(channels))
        for strength in shifts.STRENGTHS
    }
    found |= {
        "mirrored": partial(np.flip, axis=2),
        "upside down": partial(np.flip, axis=1),
        "quarter turn": partial(np.rot90, axes=(1, 2)),
        "half turn": partial(np.rot90, k=2, axes=(1, 2)),
        "dark": lambda x: x // 8,
    }
    if channels == 3:
        found["gains"] = partial(shifts.apply, kind="colour", strength=np.array([-0.6, -0.2, 1]))
    return found


def cached(lab, key, fit):
    path = lab.out / f"{key}-detector"
    if not (path / "config.toml").exists():
        save_detector(fit(), path)
    return load_detector(path, allow_pickle=True)


def labelled(lab, key, cd, images, y):
    """The signals of `images()`, with their true labels."""

    def compute():
        return {**cd.signals(images()).columns, "label": y, "name": np.arange(len(y))}

    return Signals(lab.arrays(f"harm-{key}", compute))


class Simulated:
    """A detector, and its signals of the same images before and after each fault."""

    def __init__(self, lab, key, cd, x, y):
        self.cd = cd
        self.clean = labelled(lab, f"{key}-clean", cd, lambda: x, y)
        self.shifted = {
            name: labelled(lab, f"{key}-{name}", cd, partial(fault, x), y)
            for name, fault in faults_for(x.shape[3]).items()
        }


def ten_classes(lab, name, count):
    x, y = lab.data(name).test
    return Simulated(lab, name, lab.detector(name), x[:count], y[:count])


def scratched(x, y, seed):
    """Draw a short light or dark line on the images whose label is 1."""
    rng, x = np.random.default_rng(seed), x.copy()
    for i in np.flatnonzero(y):
        mask = Image.new("L", x.shape[1:3])
        start, angle = rng.uniform(0.25, 0.75, 2) * x.shape[1], rng.uniform(0, 2 * np.pi)
        end = start + rng.uniform(8, 16) * np.array([np.cos(angle), np.sin(angle)])
        ImageDraw.Draw(mask).line([*start, *end], 1)
        line = np.asarray(mask, bool)
        depth = rng.uniform(50, 110) * (1 if x[i][line].mean() < 128 else -1)
        x[i][line] = (x[i][line] + depth).clip(0, 255)
    return x


def defects(lab, name, count):
    """For each share of defects, a good/defect task on one network. One test image in ten has one."""
    data, path = lab.data(name), lab.out / f"{name}-defects-abn.safetensors"
    if not path.exists():
        x = data.train.x[:6000]
        y = (np.arange(len(x)) % 3 == 0).astype(int)
        epochs = 1 if lab.quick else 4
        model = train_abn(scratched(x, y, 0), y, backend="pytorch", epochs=epochs, verbose=0)
        save_abn(model, path)

    def fit(share):
        x = data.validation.x[:3000]
        y = (np.arange(len(x)) % round(1 / share) == 0).astype(int)
        names = np.array(["0 good", "1 defect"])[y]
        return ABNDrift(scratched(x, y, 1), y_ref=names, model=load_abn(path, "pytorch"), verbose=0)

    x = data.test.x[:count]
    y = (np.arange(len(x)) % 10 == 0).astype(int)
    for share in DEFECT_SHARES:
        cd = cached(lab, f"{name}-defects-{share}", partial(fit, share))
        yield share, Simulated(lab, f"{name}-defects", cd, scratched(x, y, 2), y)


class Classifier(torch.nn.Module):
    """A pretrained network under a linear head, for pixels in 0-255."""

    def __init__(self, backbone, head):
        super().__init__()
        self.backbone, self.head = backbone, head

    def features(self, x):
        mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return self.backbone((x / 255 - mean) / spread).pooler_output.flatten(1)

    def forward(self, x):
        return self.head(self.features(x))


class Office:
    """Half of a source trains the head, and the other half is the reference."""

    def __init__(self, lab):
        self.lab = lab

    @cached_property
    def sources(self):
        found = {source: [] for source in SOURCES}
        with tarfile.open(self.lab.args.data / "office.tar.gz") as tar:
            for member in tar:
                if member.name.endswith(".jpg"):
                    *_, source, label, name = member.name.split("/")
                    image = Image.open(io.BytesIO(tar.extractfile(member).read())).convert("RGB")
                    found[source].append((name, label, np.asarray(image.resize((SIDE, SIDE)))))
        sources = {}
        for source, rows in found.items():
            _, labels, images = zip(*sorted(rows, key=lambda row: row[:2]))
            _, classes = np.unique(labels, return_inverse=True)
            order = np.random.default_rng(zlib.crc32(source.encode())).permutation(len(rows))
            order = order[: self.lab.size]
            sources[source] = np.stack(images)[order], classes[order]
        return sources

    def fit(self, source):
        from transformers import AutoModel

        x, y = self.sources[source]
        half = len(x) // 2
        model = Classifier(AutoModel.from_pretrained(BACKBONE), torch.nn.Linear(512, 10)).eval()
        with torch.no_grad():
            parts = torch.tensor(x[:half]).permute(0, 3, 1, 2).float().split(64)
            features = torch.cat([model.features(part) for part in parts])
            head = LogisticRegression(max_iter=500).fit(features, y[:half])
            model.head.weight[:], model.head.bias[:] = 0, -100
            model.head.weight[head.classes_] = torch.tensor(head.coef_).float()
            model.head.bias[head.classes_] = torch.tensor(head.intercept_).float()
        return ABNDrift(x[half:], y_ref=y[half:], model=model, epochs=3, verbose=0)

    def pairs(self):
        """Yield two sources' names, the first's detector, and its signals of the second."""
        for source in SOURCES:
            cd = cached(self.lab, f"office-{source}", partial(self.fit, source))
            for other in (name for name in SOURCES if name != source):
                x, y = (part[:400] for part in self.sources[other])
                yield source, other, cd, labelled(self.lab, f"{source}-{other}", cd, x.copy, y)
