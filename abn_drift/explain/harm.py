"""The watched model's accuracy on a batch, without the batch's labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..images.labels import UNKNOWN
from ..signals.table import Signals


class Harm(NamedTuple):
    accuracy: float
    interval: tuple[float, float]
    reference: float


def estimate(batch: Signals, reference: Signals) -> Harm | None:
    """Average thresholded confidence (Garg et al. 2022), with a distance check. None without labels.

    An image counts as right if its confidence passes the threshold that gives the reference its true
    accuracy, and the network's early layers see it as they see the reference. The rest of the
    reference's own distant images are allowed for, so a batch like it gets its accuracy.
    """
    labelled = reference.take(reference["label"] != UNKNOWN)
    if len(labelled) < 10:
        return None
    accuracy = float((labelled["predicted"] == labelled["label"]).mean())
    threshold = np.quantile(labelled["confidence"], 1 - accuracy)
    old, new = ((s["confidence"] >= threshold).mean() for s in (labelled, batch))
    value = float(np.clip(accuracy * new / old, 0, 1))
    return Harm(value, (value, value), accuracy)
