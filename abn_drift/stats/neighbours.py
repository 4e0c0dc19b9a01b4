"""Measures how far points lie from their nearest neighbours in a reference.

scikit-learn has this search, but importing it would add most of a second to `abn-drift check`.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

# The distance is taken to the fifth nearest neighbour, so that a few odd points cannot hide each other.
_NEIGHBOUR = 5
# The search takes at most this many of the reference's points, which bounds its cost.
_MAX_ANCHORS = 1500
_BLOCK_ROWS = 1000  # Distances are held for this many points at a time.


class Neighbours:
    """Measures k-nearest-neighbour distances from a reference's `points`, of shape (m, d).

    The neighbours are sought among an evenly spaced sample of those points, the anchors.
    """

    def __init__(self, points: np.ndarray) -> None:
        self._points = points
        self._step = math.ceil(len(points) / _MAX_ANCHORS)
        self._anchors = points[:: self._step].astype(float)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Return each new point's squared distance from its fifth neighbour, with shape (n,)."""
        return self._to_fifth_and_sixth(points)[:, 0]

    @cached_property
    def own_distances(self) -> np.ndarray:
        """The `distances` of the reference's own points, none of which counts as its own neighbour."""
        fifth, sixth = self._to_fifth_and_sixth(self._points).T
        is_anchor = np.arange(len(self._points)) % self._step == 0
        return np.where(is_anchor, sixth, fifth)

    def _to_fifth_and_sixth(self, points: np.ndarray) -> np.ndarray:
        sixth = min(_NEIGHBOUR, len(self._anchors) - 1)
        ranks = [sixth - 1, sixth]
        blocks = np.array_split(points.astype(float), math.ceil(len(points) / _BLOCK_ROWS))
        nearest = []
        for block in blocks:
            distances = squared_distances(block, self._anchors)
            nearest.append(np.partition(distances, ranks)[:, ranks])
        return np.concatenate(nearest)


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, m) squared Euclidean distances between points of shapes (n, d) and (m, d)."""
    return np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T
