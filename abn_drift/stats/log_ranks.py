"""An exact rank test that finds a minority of slightly raised scores in a batch.

The batch and the reference are pooled and ranked from the top. The statistic is the sum, over the batch,
of the squared logarithm of each rank's share of the pool. So it adds up evidence from the whole upper
tail, where `tails.p_value` takes the best of a few cut-offs. It assumes that, without drift, the new scores
are exchangeable with the reference's.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numba import njit

from .significance import SMALLEST_P

# Only the top of the pool counts, down to where this many of the batch's scores are expected. That bounds
# the time, and other tests find a change that affects most of a large batch.
_MOST_EXPECTED = 64
# A larger statistic counts as this one, which bounds the time too. Its p-value is far under any level.
_LARGEST_STATISTIC = 300
# A less likely state counts as having reached the statistic, which can only raise the p-value.
_NEGLIGIBLE = 1e-40


def p_value(above: np.ndarray, m: int) -> float:
    """Test whether the batch has more than its share of the highest scores.

    Parameters
    ----------
    above : ndarray of shape (n,)
        `tails.at_least` for each of the batch's scores.
    m : int
        The size of the reference.
    """
    n = len(above)
    places_in_pool = np.sort(above) + np.arange(n)
    statistic = min(int(rank_weights(n, m)[places_in_pool].sum()), _LARGEST_STATISTIC)
    return _upper_tail(n, m, statistic)


@lru_cache(maxsize=32)
def rank_weights(n: int, m: int) -> np.ndarray:
    """Return what each place in the pool, from the top down, adds to the statistic.

    They are whole numbers, so that the statistic's distribution can be counted.
    """
    depth = (n + m) * min(_MOST_EXPECTED / n, 1)
    log_ranks = np.log((depth + 1) / np.arange(1, n + m + 1)).clip(0)
    return np.rint(log_ranks**2 / 2).astype(np.int64)


@lru_cache(maxsize=4096)
def _upper_tail(n: int, m: int, statistic: int) -> float:
    if statistic == 0:
        return 1.0
    n_places = np.bincount(rank_weights(n, m))
    return max(_probability_of_reaching(statistic, n, m, n_places), SMALLEST_P)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _probability_of_reaching(statistic: int, n: int, m: int, n_places: np.ndarray) -> float:
    """Return the probability that n random places in the pool weigh at least `statistic` together.

    `n_places[w]` is the number of places that weigh w. They are dealt out from the heaviest down.
    """
    # `mass[count, total]` is the probability that `count` of the batch have a place so far, and that their
    # weights add up to `total`. Each weighs at least 1, so `count` stays under `statistic`.
    mass = np.zeros((min(n + 1, statistic), statistic))
    mass[0, 0] = 1.0
    reached = 0.0
    n_left = n + m
    for weight in range(len(n_places) - 1, 0, -1):
        size = n_places[weight]
        if size == 0:
            continue
        next_mass = np.zeros_like(mass)
        for count in range(len(mass)):
            # The probability of each total or a larger one. The final 0 is for a total out of reach.
            at_least = np.append(np.cumsum(mass[count][::-1])[::-1], 0.0)
            if at_least[0] < _NEGLIGIBLE:
                reached += at_least[0]
                continue
            n_unplaced = n - count
            for hits in range(max(n_unplaced + size - n_left, 0), min(n_unplaced, size) + 1):
                probability = math.exp(
                    _log_choose(size, hits)
                    + _log_choose(n_left - size, n_unplaced - hits)
                    - _log_choose(n_left, n_unplaced)
                )
                gain = hits * weight
                shortfall = max(statistic - gain, 0)
                reached += probability * at_least[shortfall]
                for total in range(count, shortfall):
                    next_mass[count + hits, total + gain] += probability * mass[count, total]
        mass = next_mass
        n_left -= size
    return min(reached, 1.0)


@njit(cache=True, nogil=True)
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
