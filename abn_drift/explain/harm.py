"""The watched model's accuracy on a batch, without the batch's labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..signals.families import PERCEPTION
from ..table import Table

_NEIGHBOURS, _ANCHORS, _FAR = 5, 1500, 0.99


class Harm(NamedTuple):
    accuracy: float
    interval: tuple[float, float]
    reference: float


def estimate(batch: Table, faulty: np.ndarray, labelled: Table) -> Harm | None:
    """Average thresholded confidence (Garg et al. 2022) with two checks. None without labels.

    An image counts as right if its confidence passes the threshold that gives the reference its true
    accuracy, and its class scores lie near some in the reference. A fault can also drive many images,
    confidently, into one class; so among the `faulty` images, no class is credited with much more
    than its share of the reference.
    """
    if len(labelled) < 2 * _NEIGHBOURS:
        return None
    accuracy = float((labelled["predicted"] == labelled["label"]).mean())
    threshold = np.quantile(labelled["confidence"], 1 - accuracy)
    anchors = PERCEPTION.of(labelled)[:: -(-len(labelled) // _ANCHORS)]
    far = np.quantile(_remoteness(anchors, anchors, _NEIGHBOURS), _FAR)
    right = batch["confidence"] >= threshold - 1e-3
    right &= _remoteness(PERCEPTION.of(batch), anchors, _NEIGHBOURS - 1) <= far + 1e-3

    size = max(labelled["label"].max(), batch["predicted"].max()) + 1
    shares = np.bincount(labelled["label"], minlength=size) / len(labelled)
    expected = shares * faulty.sum()
    claimed = np.bincount(batch["predicted"][right & faulty], minlength=size)
    implausible = claimed > expected + 2 * np.sqrt(expected) + 2
    credited = right.sum() - (claimed - accuracy * expected)[implausible].sum()
    # The reference passes at the rate of its accuracy, unless its confidences are tied.
    credited *= accuracy / (labelled["confidence"] >= threshold - 1e-3).mean()
    chance = np.square(shares).sum()
    value = float(np.clip(credited / len(batch) / _FAR, min(chance, accuracy), 1))

    # Sampling error, and an allowance that grows with the loss: estimates err on the hopeful side.
    error = 2 * np.sqrt(
        (value * (1 - value) + 1 / len(batch)) * (2 / len(batch) + 2 / len(labelled))
    )
    loss = max(accuracy - value, 0)
    low, high = value - error - 0.6 * loss - 0.02 * faulty.mean(), value + error + 0.2 * loss
    return Harm(value, (float(max(low, 0)), float(min(high, 1))), accuracy)


def _remoteness(rows: np.ndarray, anchors: np.ndarray, rank: int) -> np.ndarray:
    """Each row's distance to its nearest anchor but `rank`."""
    blocks = (cdist(rows[i : i + 1000], anchors) for i in range(0, len(rows), 1000))
    return np.concatenate([np.partition(block, rank)[:, rank] for block in blocks])
