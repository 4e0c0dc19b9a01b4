"""alibi-detect's own detectors, set up as in its image examples, on the PyTorch backend."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import timm
import torch
from alibi_detect.cd import ClassifierDrift, ContextMMDDrift, KSDrift, MMDDrift, SpotTheDiffDrift
from alibi_detect.cd.pytorch import preprocess_drift
from scipy.stats import kstwo
from sklearn.decomposition import PCA
from torch import nn

from abn_drift.stats import ks

ON_TORCH = {"backend": "pytorch", "device": "cpu"}
CONTEXT_ROWS = 400  # The cost of `ContextMMDDrift` grows with the cube of the reference.


def unit(x):
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2), np.float32) / 255


def convolutions(shape, widths, outputs):
    """Three strided 4x4 convolutions and a linear layer."""
    torch.manual_seed(0)
    sizes = [shape[2], *widths]
    layers = [layer for a, b in zip(sizes, widths) for layer in (nn.Conv2d(a, b, 4, 2), nn.ReLU())]
    body = nn.Sequential(*layers, nn.Flatten())
    return body.append(nn.Linear(body(torch.zeros(1, shape[2], *shape[:2])).shape[1], outputs))


def encoded(x):
    """Return the images' codes from an untrained encoder."""
    encoder = convolutions(x.shape[1:], (64, 128, 512), 32).eval()
    parts = np.array_split(x, math.ceil(len(x) / 512))
    return np.vstack([preprocess_drift(unit(part), encoder, device="cpu") for part in parts])


def ks_on_pixels(reference, batch):
    """`KSDrift`'s rule (Bonferroni, asymptotic p) by our faster kernel, against presorted columns."""
    n = len(batch)
    columns, m = reference.shape
    distance = ks.largest_distance(reference, batch.reshape(n, -1).astype("f"))
    return kstwo.sf(distance, round(n * m / (n + m))) * columns


def _on_pixels(old, new):
    return ks_on_pixels(ks.presort(old.reshape(len(old), -1).astype("f")), new) < 0.05


def _decision(make, old, new):
    torch.manual_seed(0)
    np.random.seed(0)
    old, new = (unit(x) if x.ndim == 4 else x for x in (old, new))
    return make(old).predict(new)["data"]["is_drift"]


def _classifier(x):
    model = convolutions((*x.shape[2:], x.shape[1]), (8, 16, 32), 2)
    return ClassifierDrift(x, model, preds_type="logits", train_size=0.75, epochs=3, **ON_TORCH)


class Rival(NamedTuple):
    """A detector that decides on one `view` of the images. From the size `slow_from`, it has fewer trials."""

    view: str
    decide: Callable
    slow_from: float = np.inf


_mmd = partial(MMDDrift, n_permutations=100, **ON_TORCH)
_spot = partial(
    SpotTheDiffDrift,
    n_diffs=1,
    l1_reg=1e-4,
    epochs=5,
    learning_rate=1e-2,
    batch_size=64,
    **ON_TORCH,
)
FIELD = {
    "KSDrift, softmax": Rival("softmax", partial(_decision, KSDrift)),
    "KSDrift, untrained encoder": Rival("encoding", partial(_decision, KSDrift), 100),
    "KSDrift, raw pixels": Rival("images", _on_pixels, 1000),
    "MMDDrift, untrained encoder": Rival("encoding", partial(_decision, _mmd), 100),
    "ClassifierDrift": Rival("images", partial(_decision, _classifier), 100),
    "SpotTheDiffDrift": Rival("images", partial(_decision, _spot), 100),
}


def for_camera(reference, hours):
    """Return by name a test of a day's frames and their hours, against a camera's reference."""

    def thumbnails(x):
        step = max(x.shape[2] // 64, 1)
        return nn.functional.avg_pool2d(torch.tensor(unit(x)), step).flatten(1).numpy()

    def components(x):
        return pca.transform(thumbnails(x))

    def embeddings(x):
        mean, std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
        standardised = (unit(x) - np.float32(mean)[:, None, None]) / np.float32(std)[:, None, None]
        return preprocess_drift(standardised, resnet, device="cpu", batch_size=16)

    def on_clock(hour):
        return np.column_stack([np.sin(hour * np.pi / 12), np.cos(hour * np.pi / 12)]).astype("f")

    def judged(result):
        """Return the p-value after Bonferroni's correction, and a statistic that does not saturate."""
        p, distance = (np.atleast_1d(result["data"][key]) for key in ("p_val", "distance"))
        return float(p.min() * len(p)), float(distance.max())

    pca = PCA(32, random_state=0).fit(thumbnails(reference))
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    torch.manual_seed(0)
    np.random.seed(0)
    columns = KSDrift(components(reference))
    of_components, of_embeddings = _mmd(components(reference)), _mmd(embeddings(reference))
    some = np.sort(np.random.default_rng(0).permutation(len(reference))[:CONTEXT_ROWS])
    # It needs scikit-learn 1.7 or earlier.
    aware = ContextMMDDrift(
        components(reference[some]), on_clock(hours[some]), n_permutations=100, **ON_TORCH
    )
    return {
        "KSDrift, on 32 components": lambda x, _: judged(columns.predict(components(x))),
        "MMDDrift, on 32 components": lambda x, _: judged(of_components.predict(components(x))),
        "MMDDrift, on a ResNet-18": lambda x, _: judged(of_embeddings.predict(embeddings(x))),
        "ContextMMDDrift, given the hour": lambda x, hour: judged(
            aware.predict(components(x), on_clock(hour))
        ),
    }
