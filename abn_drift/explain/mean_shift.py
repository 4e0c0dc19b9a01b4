"""The test of whether a mean has moved by enough for an explanation to say so."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ..calibration.base import Calibration

# The level of each kind of statement. It is strict, since an explanation makes several.
_LEVEL = 0.01
# No standard error is under this share of the values' size, so that rounding is never significant.
_MIN_RELATIVE_ERROR = 1e-4
_TINY = 1e-30  # It keeps a column of zeros from dividing by zero.

# Values in the reference, and then in the batch. Each array has a row for each image.
Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class MeanShiftTest:
    """A two-sample z-test of column means. It words an explanation, and never raises an alarm.

    Attributes
    ----------
    calibration : Calibration
        It gives the standard errors, which are larger for images that come in periods.
    drift_detected : bool
        If False, no shift is significant.
    """

    calibration: Calibration
    drift_detected: bool = True

    def z_scores(self, values: Pair) -> np.ndarray:
        """Return the change of each column's mean in standard errors, with the shape of one row."""
        old, new = values
        error = self.calibration.standard_error(old, new)
        least_error = _MIN_RELATIVE_ERROR * np.abs(old).mean(0) + _TINY
        return (new.mean(0) - old.mean(0)) / np.maximum(error, least_error)

    def is_significant(self, z_score: float | np.ndarray, n_tests: int = 1) -> bool:
        """Return whether one z-score is significant, two-sided, after Bonferroni's correction."""
        if not self.drift_detected:
            return False
        p_value = 2 * ndtr(-np.abs(z_score))
        return bool(p_value * n_tests < _LEVEL)

    def has_moved(self, values: Pair) -> bool:
        """Return whether the mean of a single value for each image has moved significantly."""
        return self.is_significant(self.z_scores(values))
