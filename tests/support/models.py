"""Small models of every task, which really do their job on the images of `blobs`."""

import numpy as np
import torch
from scipy import ndimage
from torch import nn

NAMES = ["ground", "red", "blue"]


def blobs(n, seed, red=0.8, left=0.8, size=4):
    """Return 24x24 textures with a blue square at the bottom and up to three red ones at the top.

    Each third of the width may hold a red square of side `size`. `left` is the probability of that
    for the left third, and `red` for each of the others.
    """
    rng = np.random.default_rng(seed)
    x = 100 + 60 * ndimage.gaussian_filter(rng.normal(size=(n, 24, 24, 3)), (0, 1, 1, 1))
    for image in x:
        for column, probability in enumerate((left, red, red)):
            if rng.random() < probability:
                top = rng.integers(9 - size)
                start = 8 * column + rng.integers(9 - size)
                image[top : top + size, start : start + size] = 230, 60, 60
        start = rng.integers(20)
        image[18:22, start : start + 4] = 60, 60, 230
    return np.rint(x + rng.normal(0, 2, x.shape)).clip(0, 255).astype(np.uint8)


class Segmenter(nn.Module):
    """Gives logits for `NAMES` at each pixel of images in 0-1."""

    names = NAMES

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1)
        )

    def forward(self, x):
        redness = 20 * (x[:, :1] - x[:, 2:])
        return torch.cat([6 + 0 * redness, redness, -redness], 1) + 0.1 * self.features(x)[:, :3]


class Ending(nn.Module):
    """A model whose output is the function `end` of the segmenter's logits."""

    def __init__(self, end, names=None):
        super().__init__()
        self.segmenter = Segmenter()
        self.end = end
        self.names = names

    def forward(self, x):
        return self.end(self.segmenter(x if torch.is_tensor(x) else torch.stack(x)))


def as_queries(logits):
    """Return a query for each ninth of the frame, as in transformers, with "no object" last."""
    cover = nn.functional.avg_pool2d(logits.softmax(1), 8).flatten(2).transpose(1, 2)
    scores = torch.cat([0 * cover[..., :1], 60 * cover[..., 1:], 5 + 0 * cover[..., :1]], 2)
    thirds = (torch.arange(3) + 0.5) / 3
    centres = torch.cartesian_prod(thirds, thirds).flip(1).expand(len(logits), 9, 2)
    sides = (cover[..., 1:].sum(2, keepdim=True).sqrt() / 3).expand(-1, -1, 2)
    return {"logits": scores, "pred_boxes": torch.cat([centres, sides], 2)}


def as_boxes(logits):
    """Return the same boxes as in torchvision: each image has its own number, in pixels."""
    queries = as_queries(logits)
    found = []
    for probabilities, boxes in zip(
        queries["logits"].softmax(2)[..., :-1], 24 * queries["pred_boxes"]
    ):
        scores, labels = probabilities.max(1)
        corners = torch.cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
        keep = scores > 0.05
        found.append({"boxes": corners[keep], "scores": scores[keep], "labels": labels[keep]})
    return found


class Yolo(Segmenter):
    """Returns (n, 4 + classes, anchors) in pixels, and features, as Ultralytics' models do.

    Each box comes twice, so that a wrapper has something to suppress.
    """

    def forward(self, x):
        logits = super().forward(nn.functional.adaptive_avg_pool2d(x, 24))
        queries = as_queries(logits)
        sides = torch.tensor([x.shape[3], x.shape[2]] * 2)
        rows = torch.cat([queries["pred_boxes"] * sides, queries["logits"].softmax(2)[..., :-1]], 2)
        return rows.repeat(1, 2, 1).transpose(1, 2), [logits]


def areas(logits):
    """Return the red and the blue area, in very different units."""
    return logits.softmax(1)[:, 1:].mean((2, 3)) * torch.tensor([1e8, 1e-3])


def thirds(logits):
    """Return the logits of a red square in the left, the middle and the right third."""
    return nn.functional.max_pool2d(logits[:, 1, :8], 8)[:, 0] - 6
