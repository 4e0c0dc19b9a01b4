"""The distribution of each signal in a reference, column by column."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..signals.families import answer_of
from ..signals.family import Family
from ..stats import ks, tails
from ..table import Table


class Marginals:
    """Compares images with a reference's rows, one column at a time. Columns are sorted when needed.

    Its p-values take the images to be independent. With periods, only its distances are meaningful.

    Attributes
    ----------
    rows : Table
        Scaled signals of images that the network never trained on.
    tolerances : mapping of str to float
        For each family, how close two values must be to count as tied.
    """

    def __init__(self, rows: Table, tolerances: Mapping[str, float]) -> None:
        self.rows = rows
        self.tolerances = tolerances
        self._sorted: dict[Family, np.ndarray] = {}

    def sorted(self, family: Family) -> np.ndarray:
        """Return a family's columns, each in ascending order, with shape (n_columns, n_rows)."""
        if family not in self._sorted:
            self._sorted[family] = ks.presort(family.tested(self.rows))
        return self._sorted[family]

    def largest_distance(self, family: Family, batch: Table) -> float:
        """Return the largest Kolmogorov-Smirnov distance among a family's columns."""
        tolerance = self.tolerances[family.name]
        return float(ks.largest_distance(self.sorted(family), family.tested(batch), tolerance))

    def distances(self, family: Family, batch: Table) -> np.ndarray:
        """Return each column's Kolmogorov-Smirnov distance, in the shape of one image's signals."""
        flat = ks.distances(self.sorted(family), family.tested(batch), self.tolerances[family.name])
        return flat.reshape(family.of(batch).shape[1:])

    def score_p_values(self, family: Family, batch: Table) -> np.ndarray:
        """Return each image's p-value on a family of scores, adjusted for their number.

        Beyond the reference's range a rank says no more, so there the tail is extrapolated.
        """
        tolerance = self.tolerances[family.name]
        columns = zip(self.sorted(family), family.tested(batch).T)
        by_score = [tails.extrapolated(old, new, tolerance) for old, new in columns]
        return np.min(by_score, axis=0) * len(by_score)

    def class_counts(self, signals: Table) -> np.ndarray:
        """Count the images in each tested class. The last count is that of all other classes."""
        n_classes = answer_of(self.rows).of(self.rows).shape[1]
        return np.bincount(signals["class"], minlength=n_classes + 1)
