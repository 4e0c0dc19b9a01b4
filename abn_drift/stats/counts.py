"""Exact tests of how often each class is predicted."""

from __future__ import annotations

import numpy as np

from .paths import SMALLEST_P
from .tails import hypergeometric


def of(reference: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each class comes among these two sets of class numbers."""
    size = max(reference.max(initial=0), batch.max(initial=0)) + 1
    return np.bincount(reference, minlength=size), np.bincount(batch, minlength=size)


def p_values(reference: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, float]:
    """Fisher's one-sided p-value for each class's counts, in its direction, and the best adjusted.

    The adjustment is Bonferroni's for discrete tests: each class and direction adds its true chance
    of a p-value as small, so classes too rare to reach it cost nothing.
    """
    n, m = int(batch.sum()), int(reference.sum())
    each, attainable = np.ones(len(batch)), []
    for c in np.flatnonzero(reference + batch):
        chance = hypergeometric(n, m, int(reference[c] + batch[c]))
        fewer, more = np.cumsum(chance), np.cumsum(chance[::-1])[::-1]
        each[c] = min(fewer[batch[c]], more[batch[c]], 1.0)
        attainable += [fewer, more]
    bound = each.min() * (1 + 1e-9)
    total = sum(tail[tail <= bound].max(initial=0.0) for tail in attainable)
    return np.maximum(each, SMALLEST_P), float(np.clip(total, SMALLEST_P, 1.0))


def distance(reference: np.ndarray, batch: np.ndarray) -> float:
    """The share of a batch that must change class to have the reference's mix (total variation)."""
    return float(np.abs(batch / batch.sum() - reference / reference.sum()).sum() / 2)
