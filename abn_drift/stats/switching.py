"""Which of a few groups each of a sequence of rows belongs to, where the group seldom changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_SWITCH = 4.0  # The log odds against a change of group at any one row.


class Discriminant(NamedTuple):
    """Fisher's linear discriminant: each group's log likelihood is `rows @ weights + intercepts`."""

    weights: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, groups: Sequence[np.ndarray]) -> Discriminant:
        means = np.array([rows.mean(0) for rows in groups], float)
        scatter = sum(
            (rows - mean).T @ (rows - mean) / len(rows) for rows, mean in zip(groups, means)
        )
        weights = np.linalg.pinv(scatter / len(groups), hermitian=True) @ means.T
        return cls(weights, -0.5 * np.einsum("ij,ji->i", means, weights))

    def follow(self, rows: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """Each row's likeliest group, given those before it (Viterbi). `odds` carries over, in place."""
        found = np.empty(len(rows), np.int64)
        for i, likelihoods in enumerate(rows @ self.weights + self.intercepts):
            odds[:] = np.maximum(odds - odds.max(), -_SWITCH) + likelihoods
            found[i] = odds.argmax()
        return found
