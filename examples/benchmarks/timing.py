"""Races between the product and its yardsticks."""

import time
from itertools import cycle

import numpy as np
import torch

from abn_drift.stats import ks


def race(*functions, rounds=5):
    """Each function's median seconds, after one call to warm it, and with no p-value remembered.

    They take turns, so that a slow spell hits all alike.
    """
    times = []
    for _ in range(rounds + 1):
        times.append([])
        for function in functions:
            ks.p_value.cache_clear()
            times[-1].append(seconds(function))
    return np.median(times[1:], axis=0)


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def on_fresh(function, batches):
    """Each call takes the next batch."""
    batches = cycle(batches)
    return lambda: function(next(batches))


def forward(model, x):
    """The bare eager forward pass, in batches of 128, on input that is already in its form."""
    if isinstance(model, torch.nn.Module):
        x = torch.tensor(x).float().permute(0, 3, 1, 2).contiguous()
    else:
        import tensorflow as tf

        x = tf.constant(x.astype("f"))

    def run():
        with torch.no_grad():
            for i in range(0, len(x), 128):
                model(x[i : i + 128])

    return run
