"""Synthetic periods for a newly accepted condition, which has too few of its own to show how they differ."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..signals.families import FAMILIES
from ..table import Table

_MAX_ROWS = 4000  # At most this many original rows are used, which bounds the memory and the time.
_MAX_SCORE_INFLATION = 3  # Fault scores that were widened more would let gross faults pass.
_MIN_VARIANCE = 1e-3  # It keeps the inflation of a constant column finite.


def synthesize_rows(
    original: Table, new: Table, add_scores: Callable[[Table], Table], rng: np.random.Generator
) -> Table:
    """Simulate the variation between periods for a new condition.

    The original rows are cut into stretches as long as `new`. Each is centred on another stretch, as
    later images will be centred on `new`, and moved to the mean of `new`. Where `new` varies more than
    a stretch does about its own mean, the residuals are inflated to match.

    Parameters
    ----------
    original : Table
        The first condition's rows, in order.
    new : Table
        The new condition's rows, on its own scale.
    add_scores : callable
        Computes the scores of whitened rows.

    Returns
    -------
    Table
        As many rows as were used of `original`. They serve only to estimate the null distribution.
    """
    original = original.take(slice(-_MAX_ROWS, None))
    stretches = _Stretches(len(original), len(new), rng)
    present = [family for family in FAMILIES.values() if family.column in original]
    derived_scores = [family for family in present if family.is_score and family.source == "scaler"]
    measured = [f.name for f in present if f not in derived_scores and f.name in original]

    def recentred(centres: np.ndarray) -> Table:
        """Centre each row on the stretch that `centres` names for it."""
        columns = {}
        for name in measured:
            by_column, overall = stretches.inflation(original[name], new[name])
            # A few frames may understate one column, so a family is inflated as a whole too.
            inflation = np.sqrt(np.maximum(by_column, max(overall, 1)))
            residuals = original[name] - stretches.means(original[name])[centres]
            columns[name] = new[name].mean(0) + inflation * residuals
        return add_scores(original.with_columns(columns))

    as_fitted = add_scores(original)
    like_new = recentred(stretches.own)
    like_later = recentred(stretches.other)
    columns = {name: like_later[name] for name in measured}
    for name in (family.column for family in derived_scores):
        # The original scores are cross-fitted, so they take only the change that the centring makes.
        scores = original[name] + like_later[name] - as_fitted[name]
        offset = new[name].mean(0) - like_new[name].mean(0)
        by_column, _ = stretches.inflation(like_new[name], new[name])
        inflation = np.sqrt(by_column.clip(1, _MAX_SCORE_INFLATION**2))
        columns[name] = scores.mean(0) + offset + inflation * (scores - scores.mean(0))

    # The other columns, such as digests and classes, repeat those of the new rows.
    filler = new.take(np.arange(len(original)) % len(new))
    return filler.with_columns({**columns, "held_out": original["held_out"]})


class _Stretches:
    """A division of consecutive rows into stretches of about equal length: two or more, if possible.

    `own` holds the stretch of each row, and `other` a random other stretch, which is the same for all
    the rows of one.
    """

    def __init__(self, n_rows: int, wanted_length: int, rng: np.random.Generator) -> None:
        length = min(wanted_length, max(n_rows // 2, 1))
        count = n_rows // length
        self._starts = np.arange(count) * length
        self.own = np.minimum(np.arange(n_rows) // length, count - 1)
        partners = (np.arange(count) + rng.integers(1, max(count, 2), count)) % count
        self.other = partners[self.own]

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of each stretch, with a row for each."""
        sizes = np.bincount(self.own).astype(np.float32)
        return (np.add.reduceat(values, self._starts).T / sizes).T

    def inflation(self, values: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the variance of `new` over that of `values` within stretches: by column, and overall."""
        within = np.square(values - self.means(values)[self.own]).mean(0) + _MIN_VARIANCE
        return new.var(0) / within, new.var(0).mean() / within.mean()
