"""The limits of p-values' precision, and corrections for multiple testing."""

from __future__ import annotations

import numpy as np

# No p-value is reported as less than this, so that each has a logarithm and a reciprocal.
SMALLEST_P = 1e-300
# A p-value that exceeds another by less than this factor differs from it only by rounding.
SAME_P = 1 + 1e-9


def simes(p_values: np.ndarray) -> np.ndarray:
    """Combine p-values along the first axis into one for "none is a true effect" (Simes 1986).

    It is valid for tests that are independent or positively dependent, as neighbouring frames are.
    """
    # This is the least of `scipy.stats.false_discovery_control`. That function refuses values over
    # 1, which p-values are once they have been multiplied by a Bonferroni factor.
    n_tests = len(p_values)
    ordered = np.sort(p_values, axis=0)
    return np.min(ordered.T * n_tests / np.arange(1, n_tests + 1), axis=-1)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values so that the chance of any false finding is within the level (Holm 1979).

    It is valid however the tests depend on each other.
    """
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]
