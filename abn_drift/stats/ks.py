"""Two-sample Kolmogorov-Smirnov tests of many columns against a presorted reference."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numba import njit

from .paths import SMALLEST_P, leaving
from .sorting import sorted_rows


def presort(rows: np.ndarray) -> np.ndarray:
    """Rows of shape (n, d) as d sorted columns."""
    return sorted_rows(rows.T)


def distances(reference: np.ndarray, rows: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Each column's KS distance. Values within `tolerance` count as tied, which never adds to it."""
    return _gaps(reference, presort(rows), tolerance, False) / (len(rows) * reference.shape[1])


def largest_distance(reference: np.ndarray, rows: np.ndarray, tolerance: float = 0.0) -> float:
    """`distances(...).max()`, with far fewer searches."""
    return _gaps(reference, presort(rows), tolerance, True)[-1] / (len(rows) * reference.shape[1])


@lru_cache(maxsize=65536)
def p_value(distance: float, n: int, m: int) -> float:
    """The exact chance of such a distance without ties. With ties the true chance is smaller."""
    gap = round(distance * n * m)
    if gap == 0:
        return 1.0
    if 2 * distance**2 * n * m / (n + m) > -np.log(SMALLEST_P) + 1:
        return SMALLEST_P
    n, m = min(n, m), max(n, m)
    expected = np.arange(1, n + m + 1, dtype=np.int64) * n
    return leaving(n, m, (expected - gap) // (n + m) + 1, (expected + gap - 1) // (n + m))


def p_values(distance: np.ndarray, n: int, m: int) -> np.ndarray:
    return np.array([p_value(d, n, m) for d in distance.tolist()])


@njit(cache=True, nogil=True)
def _gaps(reference: np.ndarray, batch: np.ndarray, tolerance: float, running: bool) -> np.ndarray:
    """n * m times each column's distance, or the `running` maximum of those, as exact integers."""
    m, n = reference.shape[1], batch.shape[1]
    gaps = np.zeros(len(batch), np.int64)
    for c in range(len(batch)):
        column, values = reference[c], batch[c]
        gap = gaps[c - 1] if running and c else 0
        # A batch value beats the gap so far only if one known reference value lies on its far
        # side, so most values cost two comparisons and no search. A coarse pass raises the gap
        # early.
        for stride in (max(n // 16, 1), 1):
            reach = gap / n
            for i in range(0, n, stride):
                upper, lower = values[i] + tolerance, values[i] - tolerance
                needed = (i + 1) * (m / n) - reach + 1e-6
                if needed >= 0 and (needed >= m or column[int(needed)] > upper):
                    gap = max(gap, (i + 1) * m - np.searchsorted(column, upper, "right") * n)
                needed = i * (m / n) + reach - 1e-6
                if needed < m and (needed < 0 or column[int(needed)] < lower):
                    gap = max(gap, np.searchsorted(column, lower, "left") * n - i * m)
                reach = gap / n
        gaps[c] = gap
    return gaps
