"""The exact null distribution of the rank tests, by counting lattice paths.

Sort a batch of n together with a reference of m, and walk through them, counting the members of the
batch. With no drift every order is equally likely. A rank test rejects when the count leaves a band,
so its p-value is the share of orders in which the count does.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from .significance import SMALLEST_P

# Smaller probabilities count as having left the band, which keeps slow denormals out of the loop.
_NEGLIGIBLE = 1e-295


@njit(cache=True, nogil=True, fastmath=True)
def exit_probability(n: int, m: int, low: np.ndarray, high: np.ndarray) -> float:
    """Return the probability that the count of batch members leaves a band at some step.

    Parameters
    ----------
    n, m : int
        The sizes of the batch and of the reference.
    low, high : integer ndarray of shape (n_steps,)
        The least and the greatest count that are inside the band after 1, 2, ... steps.
    """
    # `mass[i + 1]` is the probability of a count of i with no exit so far, for i in `first..last`.
    mass = np.zeros(n + 3)
    next_mass = np.zeros(n + 3)
    all_counts = np.arange(n + 2.0)
    mass[1] = 1.0
    first = last = 0
    exited = 0.0
    for step in range(len(low)):
        mass[first] = mass[last + 2] = 0.0
        last = min(last + 1, n)

        # A count is reached from the same count by a reference member, or from one less by a batch
        # member. Each is as likely as its share of the members that remain.
        one_less = mass[first : last + 1]
        same = mass[first + 1 : last + 2]
        reached = next_mass[first + 1 : last + 2]
        counts = all_counts[first : last + 1]
        per_member = 1.0 / (n + m - step)
        for i in range(len(reached)):
            by_reference = same[i] * (m - step + counts[i])
            by_batch = one_less[i] * (n + 1 - counts[i])
            reached[i] = (by_reference + by_batch) * per_member
        mass, next_mass = next_mass, mass

        while first <= last and (last > high[step] or mass[last + 1] < _NEGLIGIBLE):
            exited += mass[last + 1]
            last -= 1
        while first <= last and (first < low[step] or mass[first + 1] < _NEGLIGIBLE):
            exited += mass[first + 1]
            first += 1
        if first > last:
            break
    return min(max(exited, SMALLEST_P), 1.0)
