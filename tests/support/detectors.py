"""Cheap detectors, and ways to run one over many batches."""

import numpy as np

from abn_drift import ABNDrift
from abn_drift.networks import build_abn


def untrained(x, **options):
    """Fit a detector around a network with random weights, which spares the training."""
    model = build_abn(x.shape[1:], 3, backend="pytorch")
    return ABNDrift(x, model=model, verbose=0, **options)


def copy_of(cd, **changes):
    """Return a detector of its own with the same fit, and these arguments changed."""
    return ABNDrift.from_config({**cd.get_config(), **changes})


def batches(signals, length):
    """Cut signals into whole batches of consecutive images."""
    starts = range(0, len(signals) - length + 1, length)
    return [signals.take(slice(start, start + length)) for start in starts]


def alarms(cd, x, length):
    """Return whether each batch of `length` consecutive images is drift."""
    return [cd.predict(batch)["data"]["is_drift"] for batch in batches(cd.signals(x), length)]


def statuses(cd, x, length):
    """Return the status of each batch of `length` consecutive images."""
    results = map(cd.predict, batches(cd.signals(x), length))
    return np.array([result["data"]["status"] for result in results])
