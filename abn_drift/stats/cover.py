"""Picks a coreset: a few points that lie near all the others."""

from __future__ import annotations

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def farthest_points(points: np.ndarray, count: int, owners: np.ndarray, quota: int) -> np.ndarray:
    """Return the indices of up to `count` points that cover all the others, by greedy k-centre selection.

    It begins with the first point, and each next one is the farthest from all that were taken. A random
    sample would lack the rare kinds. No more than `quota` points are taken from any of the `owners`, and
    no point twice.

    Parameters
    ----------
    points : float32 ndarray of shape (n, d)
    count : int
    owners : integer ndarray of shape (n,)
        The source of each point, such as its image, numbered from 0.
    quota : int
    """
    distances = np.full(len(points), np.inf, np.float32)
    n_taken = np.zeros(owners.max() + 1, np.int64)
    picks: list[int] = []
    while len(picks) < count and distances.max() > 0:
        pick = int(distances.argmax())
        picks.append(pick)
        n_taken[owners[pick]] += 1
        for i in range(len(points)):
            squared = np.float32(0)
            if n_taken[owners[i]] < quota:
                for j in range(points.shape[1]):
                    squared += (points[i, j] - points[pick, j]) ** 2
            distances[i] = min(distances[i], squared)
    return np.array(picks)
