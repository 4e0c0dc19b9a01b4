"""The exact null distribution behind the rank tests.

Sort a batch of n together with a reference of m and walk through them, counting batch members. With
no drift every order is equally likely. A rank test rejects when the count leaves a band, so its
p-value is the share of orders whose count does.
"""

from __future__ import annotations

import numpy as np
from numba import njit

SMALLEST_P = 1e-300
_NEGLIGIBLE = 1e-295  # Dropping less than this keeps slow denormal numbers out of the loop.


@njit(cache=True, nogil=True, fastmath=True)
def leaving(n: int, m: int, low: np.ndarray, high: np.ndarray) -> float:
    """The chance that, for some k, the count after k + 1 steps is outside `low[k]..high[k]`."""
    # `mass[i + 1]` is the chance of a count of i with no exit so far, for i in `first..last`.
    mass, spare = np.zeros(n + 3), np.zeros(n + 3)
    counts = np.arange(n + 2.0)
    mass[1] = 1.0
    first = last = 0
    left = 0.0
    for k in range(len(low)):
        mass[first] = mass[last + 2] = 0.0
        last = min(last + 1, n)
        rose, stayed = mass[first : last + 1], mass[first + 1 : last + 2]
        new, count = spare[first + 1 : last + 2], counts[first : last + 1]
        share = 1.0 / (n + m - k)
        for i in range(len(new)):
            new[i] = (stayed[i] * (m - k + count[i]) + rose[i] * (n + 1 - count[i])) * share
        mass, spare = spare, mass
        while first <= last and (last > high[k] or mass[last + 1] < _NEGLIGIBLE):
            left += mass[last + 1]
            last -= 1
        while first <= last and (first < low[k] or mass[first + 1] < _NEGLIGIBLE):
            left += mass[first + 1]
            first += 1
        if first > last:
            break
    return min(max(left, SMALLEST_P), 1.0)
