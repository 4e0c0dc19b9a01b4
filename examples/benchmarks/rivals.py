"""alibi-detect's own detectors, set up as in its image examples, on the PyTorch backend.

Each takes the reference and the batch as uint8 images, and returns 1 for drift.
"""

from functools import partial

import numpy as np
import torch
from alibi_detect.cd import ClassifierDrift, ContextMMDDrift, KSDrift, MMDDrift, SpotTheDiffDrift
from alibi_detect.cd.pytorch import preprocess_drift
from baseline import softmax
from sklearn.decomposition import PCA
from torch import nn

KERNEL_ROWS = 400  # The kernel tests' cost grows with the square, or the cube, of the reference.


def unit(x):
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2), np.float32) / 255


def convolutions(shape, widths, outputs):
    """Three strided 4x4 convolutions and a linear layer."""
    torch.manual_seed(0)
    sizes = [shape[2], *widths]
    layers = [layer for a, b in zip(sizes, widths) for layer in (nn.Conv2d(a, b, 4, 2), nn.ReLU())]
    body = nn.Sequential(*layers, nn.Flatten())
    return body.append(nn.Linear(body(torch.zeros(1, shape[2], *shape[:2])).shape[1], outputs))


def build(shape, classifier):
    """By name, a function from a reference to a function from a batch to a decision."""
    encoder = convolutions(shape, (64, 128, 512), 32).eval()
    encode = partial(preprocess_drift, model=encoder, batch_size=512, device="cpu")
    on_torch = {"backend": "pytorch", "device": "cpu"}

    def learner(x):
        model = convolutions(shape, (8, 16, 32), 2)
        return ClassifierDrift(x, model, preds_type="logits", train_size=0.75, epochs=3, **on_torch)

    def rival(make, prepare=unit):
        def fit(reference):
            detector = make(prepare(reference))
            return lambda x: int(detector.predict(prepare(x))["data"]["is_drift"])

        return fit

    return {
        "KSDrift, softmax": rival(KSDrift, partial(softmax, classifier)),
        "KSDrift, untrained encoder": rival(partial(KSDrift, preprocess_fn=encode)),
        "KSDrift, raw pixels": rival(KSDrift),
        "MMDDrift, untrained encoder": rival(
            partial(MMDDrift, preprocess_fn=encode, n_permutations=100, **on_torch)
        ),
        "ClassifierDrift": rival(learner),
        "SpotTheDiffDrift": rival(
            partial(
                SpotTheDiffDrift,
                n_diffs=1,
                l1_reg=1e-4,
                epochs=5,
                learning_rate=1e-2,
                batch_size=64,
                **on_torch,
            )
        ),
    }


def for_feed(reference, hours):
    """A function from frames to 32 principal components; and by name, tests of those and their hours."""

    def thumbnails(x):
        step = max(x.shape[2] // 64, 1)
        return nn.functional.avg_pool2d(torch.tensor(unit(x)), step).flatten(1).numpy()

    def on_clock(hour):
        return np.column_stack([np.sin(hour * np.pi / 12), np.cos(hour * np.pi / 12)]).astype("f")

    pca = PCA(32, random_state=0).fit(thumbnails(reference))
    x = pca.transform(thumbnails(reference))
    some = np.sort(np.random.default_rng(0).permutation(len(x))[:KERNEL_ROWS])
    options = {"backend": "pytorch", "device": "cpu", "n_permutations": 100}
    ks, mmd = KSDrift(x), MMDDrift(x[some], **options)
    torch.manual_seed(0)
    np.random.seed(0)
    tests = {
        "KSDrift": lambda new, _: float(ks.predict(new)["data"]["p_val"].min() * x.shape[1]),
        "MMDDrift": lambda new, _: float(mmd.predict(new)["data"]["p_val"]),
    }
    if hours is not None:
        # It needs scikit-learn 1.7 or earlier.
        aware = ContextMMDDrift(x[some], on_clock(hours[some]), **options)
        tests["ContextMMDDrift"] = lambda new, hour: float(
            aware.predict(new, on_clock(hour))["data"]["p_val"]
        )
    return lambda frames: pca.transform(thumbnails(frames)), tests
