"""Differences of means within classes, which a change in the mix of classes leaves at zero."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# Added to each variance, so that a column that is constant in the reference has a finite z-score.
_VARIANCE_FLOOR = 1e-3


class ByClass(NamedTuple):
    """The reference's means and variances within each class, for a post-stratified z-test.

    The standard errors assume independent rows.

    Attributes
    ----------
    means, variances : ndarray of shape (n_classes + 1, d)
        The last row holds the average over all classes. It serves for any class never seen.
    n_rows : int
        The number of rows in the reference.
    """

    means: np.ndarray
    variances: np.ndarray
    n_rows: int

    @classmethod
    def fit(cls, values: np.ndarray, classes: np.ndarray) -> ByClass:
        """Fit to `values` of shape (m, d), whose `classes` of shape (m,) are numbered from 0."""
        means = _shrunk_class_means(values, classes)
        variances = _shrunk_class_means(np.square(values - means[classes]), classes)
        return cls(means, variances, len(values))

    def means_of(self, classes: np.ndarray) -> np.ndarray:
        """Return the reference's means for each of n `classes`, with shape (n, d)."""
        return self.means[self._row_of(classes)]

    def excess(self, values: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compare a batch's means with those that the reference has for the same classes.

        Parameters
        ----------
        values : ndarray of shape (n, d)
        classes : ndarray of shape (n,)

        Returns
        -------
        difference : ndarray of shape (d,)
            The batch's mean less the reference's, in the units of `values`.
        z_score : ndarray of shape (d,)
            The same in standard errors.
        """
        difference = (values - self.means_of(classes)).mean(0)
        variance = self.variances[self._row_of(classes)].mean(0) + _VARIANCE_FLOOR
        standard_error = np.sqrt(variance * (1 / len(values) + 1 / self.n_rows))
        return difference, difference / standard_error

    def _row_of(self, classes: np.ndarray) -> np.ndarray:
        return np.minimum(classes, len(self.means) - 1)


def _shrunk_class_means(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each class's mean, with one average row added to each to steady the rare classes."""
    counts = np.bincount(classes, minlength=classes.max() + 2) + 1
    sums = np.tile(values.mean(0), (len(counts), 1))
    np.add.at(sums, classes, values)
    return sums / counts[:, None]
