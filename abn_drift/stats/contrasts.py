"""Differences of means within classes, which a change in the mix of classes leaves at zero."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class ByClass(NamedTuple):
    """Each class's means and variances over so many `rows`. The last row is for a class never seen."""

    means: np.ndarray
    variances: np.ndarray
    rows: int

    @classmethod
    def fit(cls, values: np.ndarray, classes: np.ndarray) -> ByClass:
        number = np.bincount(classes, minlength=classes.max() + 2)[:, None] + 1

        def averaged(x: np.ndarray) -> np.ndarray:
            sums = np.tile(
                x.mean(0), (len(number), 1)
            )  # One average row steadies the rare classes.
            np.add.at(sums, classes, x)
            return sums / number

        means = averaged(values)
        return cls(means, averaged(np.square(values - means[classes])), len(values))

    def of(self, classes: np.ndarray) -> np.ndarray:
        """The means for each of these."""
        return self.means[np.minimum(classes, len(self.means) - 1)]

    def excess(self, values: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean above that of the same classes, and that in standard errors."""
        classes = np.minimum(classes, len(self.means) - 1)
        gain, variance = (values - self.means[classes]).mean(0), self.variances[classes].mean(0)
        return gain, gain / np.sqrt((variance + 1e-3) * (1 / len(values) + 1 / self.rows))
