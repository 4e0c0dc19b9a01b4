"""Made-up parts, some with a flaw, and a model that sorts them."""

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from abn_drift import ABNDrift
from support.feeds import to_bytes

CLASSES = ["good", "defect"]
SIDE = 32


def parts(n, seed, defective=0.15):
    """Return plates with three grooves, and their labels. In a defective one the lowest is bright."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < defective).astype(int)
    x = 120 + 60 * ndimage.gaussian_filter(rng.normal(size=(n, SIDE, SIDE, 1)), (0, 2, 2, 0))
    x += rng.normal(0, 4, (n, 1, 1, 1)) + rng.normal(0, 2, x.shape)
    x[np.arange(n), rng.integers(3, 19, n)] -= 50
    x[np.arange(n), :, rng.integers(SIDE, size=n)] -= 50
    x[:, 24] += np.where(y, 60, -50)[:, None, None]
    return to_bytes(x), y


def flawed(x, seed, shape="cross"):
    """Return the parts with a small dark cross or ring at a random place, and those places in fractions."""
    down, right = np.mgrid[-3:4, -3:4]
    flaw = (
        np.abs(down) == np.abs(right) if shape == "cross" else np.rint(np.hypot(down, right)) == 3
    )
    corners = np.random.default_rng(seed).integers(SIDE - 7, size=(len(x), 2))
    x = x.copy()
    for image, (top, left) in zip(x, corners):
        image[top : top + 7, left : left + 7][flaw] = 40
    return x, (corners + 3.5) / SIDE


def with_flaws(n, n_flawed, seed):
    """Return a batch whose first parts are flawed."""
    x, _ = parts(n, seed)
    x[:n_flawed], _ = flawed(x[:n_flawed], seed)
    return x


def real_lots(count, seed, length=40):
    """Return parts whose light and rate of defects differ from lot to lot, their labels, and their lots."""
    rng = np.random.default_rng(seed)
    lots = [parts(length, rng.integers(2**31), rng.uniform(0.05, 0.25)) for _ in range(count)]
    x = np.concatenate([to_bytes(x * rng.normal(1, 0.05)) for x, _ in lots])
    return x, np.concatenate([y for _, y in lots]), np.arange(count).repeat(length)


def other_make(n, seed):
    """Return good parts of another make, with a rivet and no lowest groove. The model rejects them."""
    x, _ = parts(n, seed, defective=0)
    x[:, 24] = x[:, 23]
    return flawed(x, seed, "ring")[0]


class Sorter(nn.Module):
    """Takes a part for defective if its lowest groove is not dark. Its features are random edges."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.features = nn.Sequential(nn.Conv2d(1, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 16, 3, 2))

    def forward(self, x):
        groove = x[:, 0, 24].mean(1) / x.mean((1, 2, 3)) - 0.8
        score = 12 * groove + 1e-3 * self.features(x / 64 - 2).mean((1, 2, 3))
        return torch.stack([torch.zeros_like(score), score], 1)


def fit(x, y=None, **options):
    return ABNDrift(
        x, y_ref=y, model=Sorter().eval(), classes=CLASSES, epochs=1, verbose=0, **options
    )
