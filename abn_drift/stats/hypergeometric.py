"""The hypergeometric distribution: how many marked items a sample without replacement holds.

`scipy.stats.hypergeom` gives the same values. It is not used because these are computed for every
class of every batch, where its `logpmf` takes about 4 times as long and its `pmf` at least 12 times.
"""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln


def probabilities(marked: int | np.ndarray, unmarked: int | np.ndarray, size: int) -> np.ndarray:
    """Return the probabilities that a random sample holds 0, 1, 2, ... marked items.

    Parameters
    ----------
    marked, unmarked : int, or ndarray of shape (n_populations, 1)
        The numbers of items of each sort in the population.
    size : int
        The number of items in the sample.

    Returns
    -------
    ndarray of shape (most + 1,) or (n_populations, most + 1)
        `most` is `size`. For a single population it is `marked`, if that is less.
    """
    most = size if isinstance(marked, np.ndarray) else min(marked, size)
    hits = np.arange(most + 1)
    # These are the factorials in the two binomial coefficients that depend on `hits`. An impossible
    # outcome meets gammaln(0), which is infinite, and so gets a probability of 0.
    marked_left = np.maximum(marked - hits + 1, 0)
    unmarked_left = np.maximum(unmarked - size + hits + 1, 0)
    log_weights = -(gammaln(hits + 1) + gammaln(marked_left) + gammaln(size - hits + 1))
    log_weights -= gammaln(unmarked_left)
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def upper_tails(distribution: np.ndarray) -> np.ndarray:
    """Turn the probabilities of 0, 1, 2, ... into those of at least 0, 1, 2, ..."""
    return np.cumsum(distribution[::-1])[::-1]
