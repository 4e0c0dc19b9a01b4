"""Whether a mean has moved by more than the reference's own batches, or runs, vary by."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..calibration.base import Calibration
from ..reference.reference import Reference
from ..signals.family import Family
from ..table import Table

_LEVEL = 0.01  # For each kind of statement, since an explanation makes several.

Pair = tuple[np.ndarray, np.ndarray]  # Each image's values in the reference, and in the batch.


def usual_values(baseline: Reference, family: Family, reference: Table) -> np.ndarray:
    """A family's values in the reference, fit to have their whitening undone."""
    return baseline.calibration.typical(family.of(reference))


class Yardstick(NamedTuple):
    """Nothing is clear in a batch that `differs` in nothing. Runs `in_periods` vary more than draws do."""

    differs: bool
    calibration: Calibration

    def scores(self, values: Pair) -> np.ndarray:
        """The change of each column's mean, in standard errors."""
        old, new = values
        error = self.calibration.standard_error(old, new)
        return (new.mean(0) - old.mean(0)) / np.maximum(error, 1e-4 * np.abs(old).mean(0) + 1e-30)

    def is_clear(self, score: np.ndarray, tests: int = 1) -> bool:
        return self.differs and bool(2 * ndtr(-abs(score)) * tests < _LEVEL)
