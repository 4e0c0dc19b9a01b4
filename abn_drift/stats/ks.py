"""Exact two-sample Kolmogorov-Smirnov (KS) tests of many columns against a presorted reference.

The test asks whether a column has the same distribution in the batch as in the reference. It assumes
independent rows, and nothing about that distribution. Its statistic, the distance, is the largest gap
between the two empirical distribution functions, from 0 to 1.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numba import njit

from .paths import exit_probability
from .significance import SMALLEST_P
from .sorting import sorted_rows

# A first pass over about this many of a batch's values finds a large gap early, so that the full
# pass can skip most searches. It does not change the result.
_COARSE_VALUES = 16
# In ranks. It makes rounding err on the side of a search.
_RANK_MARGIN = 1e-6


def presort(rows: np.ndarray) -> np.ndarray:
    """Turn rows of shape (m, d) into sorted columns of shape (d, m)."""
    return sorted_rows(rows.T)


def distances(reference: np.ndarray, rows: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Return each column's KS distance between the reference and a batch.

    Parameters
    ----------
    reference : ndarray of shape (d, m)
        The result of `presort`.
    rows : ndarray of shape (n, d)
        The batch.
    tolerance : float
        Values this close count as tied, which can only lower a distance.

    Returns
    -------
    ndarray of shape (d,)
    """
    gaps = _scaled_gaps(reference, presort(rows), tolerance, False)
    return gaps / (len(rows) * reference.shape[1])


def largest_distance(reference: np.ndarray, rows: np.ndarray, tolerance: float = 0.0) -> float:
    """Return `distances(...).max()`, with far fewer searches."""
    running_maximum = _scaled_gaps(reference, presort(rows), tolerance, True)
    return running_maximum[-1] / (len(rows) * reference.shape[1])


@lru_cache(maxsize=65536)
def p_value(distance: float, n: int, m: int) -> float:
    """Return the two-sided p-value of a distance between samples of n and m.

    It is exact without ties, and conservative with them.
    """
    gap = round(distance * n * m)
    if gap == 0:
        return 1.0
    # The asymptotic p-value is 2 * exp(-exponent). There is no need to count paths if it underflows.
    exponent = 2 * distance**2 * n * m / (n + m)
    if exponent > -np.log(SMALLEST_P) + 1:
        return SMALLEST_P
    n, m = min(n, m), max(n, m)
    # After k steps with a count of i, the scaled gap is abs(i * (n + m) - k * n).
    centre = np.arange(1, n + m + 1, dtype=np.int64) * n
    low = (centre - gap) // (n + m) + 1
    high = (centre + gap - 1) // (n + m)
    return exit_probability(n, m, low, high)


def p_values(distance: np.ndarray, n: int, m: int) -> np.ndarray:
    """Return `p_value` for each of a one-dimensional array of distances."""
    return np.array([p_value(each, n, m) for each in distance.tolist()])


@njit(cache=True, nogil=True)
def _scaled_gaps(
    reference: np.ndarray, batch: np.ndarray, tolerance: float, running_maximum: bool
) -> np.ndarray:
    """Return n * m times each column's distance, which is an exact integer.

    Both samples come as sorted columns. With `running_maximum`, each entry is the largest so far.
    """
    m, n = reference.shape[1], batch.shape[1]
    gaps = np.zeros(len(batch), np.int64)
    gap = 0
    for c in range(len(batch)):
        column, values = reference[c], batch[c]
        if not running_maximum:
            gap = 0
        # A batch value widens the gap only if the reference value of one known rank lies on its far
        # side. So most values cost two comparisons, and no search.
        for stride in (max(n // _COARSE_VALUES, 1), 1):
            gap_in_ranks = gap / n
            for i in range(0, n, stride):
                # Is the batch's distribution function further above the reference's than before?
                upper = values[i] + tolerance
                rank = (i + 1) * (m / n) - gap_in_ranks + _RANK_MARGIN
                if rank >= 0 and (rank >= m or column[int(rank)] > upper):
                    gap = max(gap, (i + 1) * m - np.searchsorted(column, upper, "right") * n)
                # Or further below it?
                lower = values[i] - tolerance
                rank = i * (m / n) + gap_in_ranks - _RANK_MARGIN
                if rank < m and (rank < 0 or column[int(rank)] < lower):
                    gap = max(gap, np.searchsorted(column, lower, "left") * n - i * m)
                gap_in_ranks = gap / n
        gaps[c] = gap
    return gaps
