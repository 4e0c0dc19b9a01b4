"""Assigns each of a sequence of rows to one of a few groups, where the group seldom changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from . import viterbi

# The log odds against a change of group at any one row.
_SWITCH_PENALTY = 4.0
# A row's true group falls this far behind in log likelihood less than once in 3,000, however far
# apart the groups are.
_RULED_OUT = 6.0
# How many sets of shares `shares` tries, and how close two may be before they count as one.
_SHARE_TRIALS = 8
_SAME_SHARE = 0.05
# The standard deviation of a share of which nothing is known: about that of a uniform distribution.
_PRIOR_SPREAD = 0.3
# Added to each standard error, which is 0 where the groups lie far apart.
_ERROR_FLOOR = 1e-4


class Discriminant(NamedTuple):
    """Linear discriminant analysis, with a record of how often it confuses the groups.

    It assumes that the groups are equally likely, and normal with a common covariance.

    Attributes
    ----------
    weights : ndarray of shape (d, n_groups)
    intercepts : ndarray of shape (n_groups,)
        Each group's log likelihood is `rows @ weights + intercepts`, up to a constant for each row.
    confusion, variances : ndarray of shape (n_groups, n_groups)
        Entry (j, k) is the mean, or the variance, of the probability of group k on group j's rows.
    sizes : ndarray of shape (n_groups,)
        The number of rows in each group.
    """

    weights: np.ndarray
    intercepts: np.ndarray
    confusion: np.ndarray
    variances: np.ndarray
    sizes: np.ndarray

    @classmethod
    def fit(cls, groups: Sequence[np.ndarray]) -> Discriminant:
        """Fit to two or more groups, each an array of shape (n_rows, d)."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        n_groups = len(groups)
        sizes = np.array([len(rows) for rows in groups])
        model = LinearDiscriminantAnalysis(solver="lsqr", priors=np.full(n_groups, 1 / n_groups))
        model.fit(np.vstack(groups, dtype=float), np.repeat(np.arange(n_groups), sizes))
        weights, intercepts = model.coef_.T, model.intercept_
        if n_groups == 2:  # Then scikit-learn gives only the second's log odds against the first.
            weights = np.insert(weights, 0, 0, axis=1)
            intercepts = np.insert(intercepts, 0, 0)

        probabilities = [softmax(rows @ weights + intercepts, 1) for rows in groups]
        confusion = np.array([each.mean(0) for each in probabilities])
        variances = np.array([each.var(0) for each in probabilities])
        return cls(weights, intercepts, confusion, variances, sizes)

    def follow(self, rows: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """Return each row's likeliest group, given that row and those before it.

        Parameters
        ----------
        rows : ndarray of shape (n, d)
        log_odds : ndarray of shape (n_groups,)
            The groups' log odds after the earlier rows, or zeros. It is updated in place.

        Returns
        -------
        ndarray of shape (n,)
        """
        groups, _ = viterbi.forward(self._log_likelihoods(rows), log_odds, _SWITCH_PENALTY)
        return groups

    def possible(self, rows: np.ndarray) -> np.ndarray:
        """Return whether each row could be from each group, with shape (n, n_groups)."""
        log_likelihoods = self._log_likelihoods(rows)
        return log_likelihoods > log_likelihoods.max(1, keepdims=True) - _RULED_OUT

    def shares(self, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Estimate the share of the rows that each group has.

        The mean probabilities are corrected for the confusion between the groups, as in black box
        shift estimation (Lipton et al. 2018). A weak prior settles what the rows leave open.

        Returns
        -------
        list of ndarrays of shape (n_groups,)
            The estimate, and then random alternatives that lie within its error.
        """
        from scipy.optimize import nnls

        n_groups = len(self.sizes)
        observed = softmax(self._log_likelihoods(rows), 1).mean(0)
        variance = (observed / len(rows) + observed**2 / self.sizes) @ self.variances
        error = np.sqrt(variance) + _ERROR_FLOOR
        # Weighted least squares: one equation for each mean probability, and one for each prior.
        design = np.vstack([self.confusion.T / error[:, None], np.eye(n_groups) / _PRIOR_SPREAD])

        found: list[np.ndarray] = []
        for trial in range(_SHARE_TRIALS):
            if trial == 0:  # The estimate itself.
                prior, noise_scale = observed, 0
            else:
                prior, noise_scale = rng.dirichlet(np.ones(n_groups)), 1
            noise = rng.normal(scale=noise_scale, size=n_groups)
            shares, _ = nnls(design, np.append(observed / error + noise, prior / _PRIOR_SPREAD))
            shares /= shares.sum()
            if all(np.abs(shares - other).max() > _SAME_SHARE for other in found):
                found.append(shares)
        return found

    def _log_likelihoods(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights + self.intercepts
