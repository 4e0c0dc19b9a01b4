"""Lots of solar cells, against a reference of ten lots and a small model that sorts good from defective."""

import io
from collections import defaultdict
from functools import cache

import numpy as np
import parts
import torch
from PIL import Image
from torch import nn

from abn_drift import ABNDrift

CLASSES = ["good", "defect"]
N_LOTS, LOT_SIZE = 10, 60
# The poly modules before it train the model, and those after it are lots.
SHATTERED_MODULE = "module27"


class Cells:
    """The cells as an array, their labels, and the indices of those of each kind."""

    def __init__(self, data):
        images, index = parts.load("solar", data)
        self.x = np.stack(images)[..., None]
        self.y = (index["class"] == "defect").to_numpy().astype(int)
        modules = {name: rows.to_numpy() for name, rows in index.groupby("lot").groups.items()}
        is_poly = {name: index["domain"][rows[0]] == "poly" for name, rows in modules.items()}
        poly = [name for name in modules if is_poly[name]]
        self.training = np.concatenate([modules[name] for name in poly if name < SHATTERED_MODULE])
        self.later = [modules[name] for name in poly if name > SHATTERED_MODULE]
        self.mono = [modules[name] for name in modules if not is_poly[name]]
        self.ruined = modules[SHATTERED_MODULE]  # Three quarters of its cells are defective.
        self.shattered = self.ruined[np.argsort(self.x[self.ruined].mean((1, 2, 3)))[:15]]


class Sorter(nn.Module):
    def __init__(self):
        super().__init__()
        layers = []
        for inputs, outputs in (1, 16), (16, 32), (32, 32), (32, 64):
            layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.body = nn.Sequential(*layers)
        self.head = nn.Linear(64, len(CLASSES))

    def forward(self, x):
        return self.head(self.body(x / 64 - 2).amax((2, 3)))


def train_sorter(x, y, epochs):
    torch.manual_seed(0)
    model = Sorter()
    x, y = torch.tensor(x).permute(0, 3, 1, 2).float(), torch.tensor(y)
    optimizer = torch.optim.AdamW(model.parameters())
    n_steps = epochs * len(x) // 32
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=n_steps)
    for step in range(n_steps):
        some = torch.randint(len(x), (32,))
        flipped = x[some].flip([[], [2], [3], [2, 3]][step % 4])
        lit = flipped * torch.empty(32, 1, 1, 1).uniform_(0.9, 1.3)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(lit), y[some]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


@cache
def cells_and_sorter(lab):
    cells = Cells(lab.args.data)
    path = lab.out / "sorter.pt"
    if not path.exists():
        model = train_sorter(cells.x[cells.training], cells.y[cells.training], lab.trials(30, 1))
        torch.save(model.state_dict(), path)
    model = Sorter().eval()
    model.load_state_dict(torch.load(path))
    return cells, model


def dimmed(x, gain):
    """Return the cells under a weaker lamp, saved as JPEG again."""
    saved = []
    for image in x:
        buffer = io.BytesIO()
        picture = Image.fromarray(np.rint(gain * image[..., 0]).astype(np.uint8))
        picture.save(buffer, "JPEG", quality=85)
        saved.append(np.asarray(Image.open(buffer)))
    return np.stack(saved)[..., None]


def fit(lab, lots, seed):
    cells, model = cells_and_sorter(lab)
    rows = np.concatenate(lots)
    groups = np.repeat(np.arange(len(lots)), [len(lot) for lot in lots])
    options = {"model": model, "classes": CLASSES, "seed": seed, "verbose": 0}
    return ABNDrift(cells.x[rows], y_ref=cells.y[rows], groups=groups, **options)


def mistakes(explanation, predicted, y):
    """Return the share of defects that are missed, and of the flagged cells that are good.

    Each comes as the reference's, the estimate and the truth. It needs five such cells in the lot.
    """
    found = {}
    for name, is_counted in ("missed", y == 1), ("wrongly_flagged", predicted == 1):
        shares = getattr(explanation, name).get("defect")
        if shares and is_counted.sum() >= 5:
            found[name] = [*shares, np.mean((predicted != y)[is_counted])]
    return found


def record(found, name, detector, x, y):
    """Explain one lot, and note its alarm, its status and cause, and whether the interval held."""
    signals = detector.signals(x) if isinstance(x, np.ndarray) else x
    explanation = detector.explain(signals, groups=np.zeros(len(y), int))
    accuracy = (signals["predicted"] == y).mean()
    low, high = explanation.accuracy_interval
    found[name].append(
        {
            "alarm": explanation.is_drift,
            "status": explanation.status,
            "cause": explanation.cause_kind,
            "harm": explanation.harm_level,
            "accuracy": accuracy,
            "estimate": explanation.estimated_accuracy,
            "holds": low <= accuracy <= high,
            "mistakes": mistakes(explanation, signals["predicted"], y),
        }
    )


def measure_alike(lab, seed):
    """Lots of shuffled cells. Return lists of outcomes, one for each lot, by its kind."""
    cells, _ = cells_and_sorter(lab)
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.concatenate(cells.later))
    reference, rest = np.split(shuffled, [N_LOTS * LOT_SIZE])
    detector = fit(lab, np.split(reference, N_LOTS), seed)

    pool = np.concatenate([rest, cells.shattered])
    signals = detector.signals(cells.x[pool])
    usual, shattered = np.split(np.arange(len(pool)), [len(rest)])
    flagged, passed = (usual[signals["predicted"][usual] == each] for each in (1, 0))
    kinds = {
        "healthy": [(usual, 1.0)],
        "45% predicted defective": [(flagged, 0.45), (passed, 0.55)],
        "10% shattered": [(shattered, 0.1), (usual, 0.9)],
    }
    found = defaultdict(list)
    for name, mix in kinds.items():
        for _ in range(lab.trials(60 if name == "healthy" else 20, 2)):
            drawn = [rng.permutation(rows)[: round(share * LOT_SIZE)] for rows, share in mix]
            lot = rng.permutation(np.concatenate(drawn))
            record(found, name, detector, signals.take(lot), cells.y[pool[lot]])
    return found


def _surge(detector, cells, rows, rng):
    """Return a lot of those cells that the model sorts rightly, in which three in four are defective."""
    right = rng.permutation(rows[detector.signals(cells.x[rows])["predicted"] == cells.y[rows]])
    defective, good = (right[cells.y[right] == label] for label in (1, 0))
    return rng.permutation([*defective, *good[: len(defective) // 3 + 1]])


def measure_real(lab, seed):
    """Each lot is a module. Return lists of outcomes, one for each lot, by its kind."""
    cells, _ = cells_and_sorter(lab)
    rng = np.random.default_rng(seed)
    modules = [cells.later[i] for i in rng.permutation(len(cells.later))]
    detector = fit(lab, modules[:N_LOTS], seed)

    found = defaultdict(list)
    for lot in modules[N_LOTS:]:
        x, y = cells.x[lot], cells.y[lot]
        record(found, "healthy", detector, x, y)
        record(found, "lamp at 0.4", detector, dimmed(x, 0.4), y)
        for gain in 0.9, 0.6:
            record(found, f"light at {gain}, not saved again", detector, gain * x, y)
        mixed = lot.copy()
        mixed[rng.permutation(len(lot))[:6]] = rng.permutation(cells.shattered)[:6]
        record(found, "10% shattered", detector, cells.x[mixed], cells.y[mixed])
    surge = _surge(detector, cells, np.concatenate(modules[N_LOTS:]), rng)
    for name, lot in {
        "a surge of defects that the model gets right": surge,
        "the module of the shattered cells": cells.ruined,
    }.items():
        record(found, name, detector, cells.x[lot], cells.y[lot])
    for lot in cells.mono[parts.HALVES[lab.args.half]]:
        record(found, "mono", detector, cells.x[lot], cells.y[lot])
    return found
