"""Statistics of runs of consecutive rows, and their null distribution from a reference's own runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import stdtr, stdtrit

from .paths import SMALLEST_P

_WORST_RUN = 0.2  # The reference's own worst run is given at least this chance of being in it.
_LEAST_VARIANCE = 0.1  # Of a column within a run, where it is 1 over the reference.


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def statistics(
    rows: np.ndarray, starts: np.ndarray, length: int, stops: np.ndarray, stretch: float
) -> np.ndarray:
    """For each run: the mean of each score, then two statistics for each family of other columns.

    The scores end at column `stops[0]` and each family at the next stop. A family's statistics are
    the logs of the size of its mean, and of its steadiest column's mean over its spread. Its means
    are multiplied by `stretch`.
    """
    out = np.empty((len(starts), stops[0] + 2 * (len(stops) - 1)))
    total, square = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    for k, start in enumerate(starts):
        total[:] = square[:] = 0
        for i in range(start, start + length):
            for c in range(len(total)):
                total[c] += rows[i, c]
                square[c] += rows[i, c] ** 2
        out[k, : stops[0]] = total[: stops[0]] / length
        for f in range(len(stops) - 1):
            size = steady = 0.0
            for c in range(stops[f], stops[f + 1]):
                shift = (total[c] / length) ** 2
                size += shift
                steady = max(steady, shift / (square[c] / length - shift + _LEAST_VARIANCE))
            size /= stops[f + 1] - stops[f]
            out[k, stops[0] + 2 * f] = 0.5 * np.log(size * stretch**2 + 1e-4)
            out[k, stops[0] + 2 * f + 1] = 0.5 * np.log(steady * stretch**2 + 1e-4)
    return out


class Null(NamedTuple):
    """Student's t for each statistic of a new run."""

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
        """From every run of `length` in rows that depend on each other over `span`.

        `tails` holds the degrees of freedom that each statistic would have with endless rows, and
        `floors` its least scale.
        """
        n = len(rows)
        length = max(min(length, n // 2), 1)
        stride = max(length // 8, 1)
        # The stretch gives each run's distance from the mean of the other rows.
        values = statistics(
            rows, np.arange(0, n - length + 1, stride), length, stops, n / (n - length)
        )
        # A run that straddles two periods averages them, and a batch may not. So each run counts as
        # the worst of those that start near it.
        near = int(np.clip(min(length, span) / 2 / stride, 1, max(len(values) // 2, 1)))
        values = values[: len(values) // near * near].reshape(-1, near, values.shape[1]).max(1)
        centre = np.median(values, 0)
        upper = np.sqrt(2 * np.square(np.maximum(values - centre, 0)).mean(0))
        # Overlapping runs are worth half as many again as separate ones (Meketon and Schmeiser 1984).
        count = max(min(n / span, 1.5 * n / length), 2)
        degrees = 1 / (1 / (count - 1) + 1 / tails)
        # A new run misses the centre by that centre's error too, which the reference's own runs share.
        unseen = np.sqrt((count + 1) / (count - 1))
        worst = (values.max(0) - centre) / -stdtrit(degrees, _WORST_RUN * length / n)
        scale = np.maximum(np.maximum(upper, values.std(0)) * unseen, worst) + 0.01
        return cls(centre, np.maximum(scale, floors), degrees)

    def studentised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.scale


def upper_tail(t: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    return np.maximum(stdtr(degrees, -t), SMALLEST_P)
