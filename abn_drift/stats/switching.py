"""Which of a few groups each of a sequence of rows belongs to, where the group seldom changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

_SWITCH = 4.0  # The log odds against a change of group at any one row.
# A row's true group falls so far behind in log likelihood under once in 3,000, however far apart they are.
_RULED_OUT = 6.0
_DRAWS, _ALIKE = 8, 0.05  # Sets of shares that are drawn, and how close two may be to count as one.
_ANY_SHARE = 0.3  # The spread of a share of which nothing is known.


class Discriminant(NamedTuple):
    """Fisher's linear discriminant: each group's log likelihood is `rows @ weights + intercepts`.

    Line j of `confusion` and `variances` describes the chances that it gives each group, on the
    `sizes[j]` rows of group j.
    """

    weights: np.ndarray
    intercepts: np.ndarray
    confusion: np.ndarray
    variances: np.ndarray
    sizes: np.ndarray

    @classmethod
    def fit(cls, groups: Sequence[np.ndarray]) -> Discriminant:
        means = np.array([rows.mean(0) for rows in groups], float)
        scatter = sum(
            (rows - mean).T @ (rows - mean) / len(rows) for rows, mean in zip(groups, means)
        )
        weights = np.linalg.pinv(scatter / len(groups), hermitian=True) @ means.T
        intercepts = -0.5 * np.einsum("ij,ji->i", means, weights)
        chances = [softmax(rows @ weights + intercepts, 1) for rows in groups]
        about = ([each.mean(0), each.var(0), len(each)] for each in chances)
        return cls(weights, intercepts, *map(np.array, zip(*about)))

    def follow(self, rows: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """Each row's likeliest group, given those before it (Viterbi). `odds` carries over, in place."""
        found = np.empty(len(rows), np.int64)
        for i, likelihoods in enumerate(self._likelihoods(rows)):
            odds[:] = np.maximum(odds - odds.max(), -_SWITCH) + likelihoods
            found[i] = odds.argmax()
        return found

    def possible(self, rows: np.ndarray) -> np.ndarray:
        """For each row and group, whether the row could be from it."""
        likelihoods = self._likelihoods(rows)
        return likelihoods > likelihoods.max(1, keepdims=True) - _RULED_OUT

    def shares(self, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The groups' shares of the rows: an estimate, and then others that lie within its error.

        The mean chances are corrected for the confusion (Lipton et al. 2018).
        """
        from scipy.optimize import nnls

        seen, count = softmax(self._likelihoods(rows), 1).mean(0), len(self.sizes)
        error = np.sqrt((seen / len(rows) + seen**2 / self.sizes) @ self.variances) + 1e-4
        lines = np.vstack([self.confusion.T / error[:, None], np.eye(count) / _ANY_SHARE])
        found: list[np.ndarray] = []
        for draw in range(_DRAWS):
            guess = rng.dirichlet(np.ones(count)) if draw else seen
            noise = rng.normal(size=count) * bool(draw)
            each = nnls(lines, np.append(seen / error + noise, guess / _ANY_SHARE))[0]
            each /= each.sum()
            if all(np.abs(each - other).max() > _ALIKE for other in found):
                found.append(each)
        return found

    def _likelihoods(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights + self.intercepts
