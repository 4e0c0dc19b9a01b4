"""Statistics of runs of consecutive rows, and their null distribution from the reference's own runs.

Neighbouring frames of a feed depend on each other, so the exact tests do not hold for them. Instead,
a new run is compared with all the reference's runs of the same length (subsampling, or overlapping
batch means). That assumes only that the feed is stationary. The reference holds few independent
runs, so the tail is modelled, by Student's t, and the p-values are approximate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import stdtr, stdtrit

from .significance import SMALLEST_P

# Added to a column's variance within a run, so that a constant column does not seem infinitely steady.
# The variance over the whole reference is 1.
_VARIANCE_FLOOR = 0.1
# Added to a squared size before its logarithm is taken.
_LOG_FLOOR = 1e-4
# Runs that overlap almost wholly add little, so only this many start within the length of one.
_STARTS_PER_RUN = 8
# Overlapping runs have this many times the effective sample size of separate ones (Meketon and
# Schmeiser 1984).
_OVERLAP_GAIN = 1.5
# The null is made wide enough that a reference holds a run as extreme as its own worst with at least
# this probability.
_WORST_RUN_PROBABILITY = 0.2
# Added to each scale, so that a statistic that is constant in the reference has one.
_SCALE_FLOOR = 0.01


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def statistics(
    rows: np.ndarray, starts: np.ndarray, length: int, stops: np.ndarray, stretch: float
) -> np.ndarray:
    """Summarise runs of rows. In each statistic, only a high value is a sign of drift.

    Parameters
    ----------
    rows : ndarray of shape (n, d)
        Centred and scaled columns: first the scores, and then each family of other columns.
    starts : ndarray of shape (n_runs,)
        The first row of each run.
    length : int
        The number of rows in each run.
    stops : ndarray of shape (1 + n_families,)
        The column at which the scores end, and those at which the families end.
    stretch : float
        A factor on the families' means.

    Returns
    -------
    ndarray of shape (n_runs, n_scores + 2 * n_families)
        The mean of each score, and then two logarithms for each family. The first is that of the root
        mean square of its columns' means. The second is that of the largest ratio of a column's mean
        to its standard deviation within the run, which finds a small but steady shift.
    """
    n_scores = stops[0]
    n_families = len(stops) - 1
    out = np.empty((len(starts), n_scores + 2 * n_families))
    sums = np.empty(rows.shape[1])
    sums_of_squares = np.empty(rows.shape[1])
    for run, start in enumerate(starts):
        sums[:] = 0
        sums_of_squares[:] = 0
        for i in range(start, start + length):
            for c in range(len(sums)):
                sums[c] += rows[i, c]
                sums_of_squares[c] += rows[i, c] ** 2
        out[run, :n_scores] = sums[:n_scores] / length
        for family in range(n_families):
            size = 0.0
            steadiest = 0.0
            for c in range(stops[family], stops[family + 1]):
                squared_mean = (sums[c] / length) ** 2
                variance = sums_of_squares[c] / length - squared_mean
                size += squared_mean
                steadiest = max(steadiest, squared_mean / (variance + _VARIANCE_FLOOR))
            size /= stops[family + 1] - stops[family]
            out[run, n_scores + 2 * family] = 0.5 * np.log(size * stretch**2 + _LOG_FLOOR)
            out[run, n_scores + 2 * family + 1] = 0.5 * np.log(steadiest * stretch**2 + _LOG_FLOOR)
    return out


class Null(NamedTuple):
    """The null distribution of each of the `statistics` of a new run, as a Student's t.

    Attributes
    ----------
    centre, scale, degrees : ndarray of shape (n_statistics,)
        Its location, its scale and its degrees of freedom.
    """

    centre: np.ndarray
    scale: np.ndarray
    degrees: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        stops: np.ndarray,
        length: int,
        span: float,
        tails: np.ndarray,
        floors: np.ndarray,
    ) -> Null:
        """Fit to the reference's own runs.

        Parameters
        ----------
        rows, stops : ndarray
            The reference's rows in order, and the ends of their parts, as `statistics` takes them.
        length : int
            The number of rows in a run. No more than half of the reference is used as one.
        span : float
            The number of rows over which they depend on each other: the length of a period.
        tails : ndarray of shape (n_statistics,)
            The degrees of freedom that each statistic would have with an endless reference.
        floors : ndarray of shape (n_statistics,)
            The least scale of each.
        """
        n = len(rows)
        length = max(min(length, n // 2), 1)
        values = _reference_statistics(rows, stops, length, span)
        effective_size = max(min(n / span, _OVERLAP_GAIN * n / length), 2)
        degrees = 1 / (1 / (effective_size - 1) + 1 / tails)
        centre = np.median(values, 0)

        # The values may be skewed, and it is their upper side that decides an alarm.
        upper_spread = np.sqrt(2 * np.square(np.maximum(values - centre, 0)).mean(0))
        spread = np.maximum(upper_spread, values.std(0))
        # A new run misses the centre by that centre's error too, which the reference's runs share.
        inflation = np.sqrt((effective_size + 1) / (effective_size - 1))
        t_of_worst_run = -stdtrit(degrees, _WORST_RUN_PROBABILITY * length / n)
        scale_for_worst_run = (values.max(0) - centre) / t_of_worst_run
        scale = np.maximum(spread * inflation, scale_for_worst_run) + _SCALE_FLOOR
        return cls(centre, np.maximum(scale, floors), degrees)

    def studentised(self, values: np.ndarray) -> np.ndarray:
        """Turn statistics of shape (n_runs, n_statistics) into t-values."""
        return (values - self.centre) / self.scale


def _reference_statistics(
    rows: np.ndarray, stops: np.ndarray, length: int, span: float
) -> np.ndarray:
    """Return the `statistics` of the reference's overlapping runs, made comparable with a new run's."""
    n = len(rows)
    stride = max(length // _STARTS_PER_RUN, 1)
    starts = np.arange(0, n - length + 1, stride)
    # Each run is part of the mean that the rows were centred on. This gives its distance from the
    # mean of the other rows.
    stretch = n / (n - length)
    values = statistics(rows, starts, length, stops, stretch)
    # A run that straddles two periods averages them, and a new run may not. So each counts as the
    # worst of those that start near it.
    n_near = int(np.clip(min(length, span) / 2 / stride, 1, max(len(values) // 2, 1)))
    whole = len(values) // n_near * n_near
    return values[:whole].reshape(-1, n_near, values.shape[1]).max(1)


def upper_tail(t: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return the one-sided p-values of t-values with these degrees of freedom."""
    return np.maximum(stdtr(degrees, -t), SMALLEST_P)
