"""A permutation test of mean shifts that pools evidence over columns, and over families of columns.

It finds many columns that each move a little, which tests of single columns miss. It assumes only
that, without drift, the rows of the batch and of the reference are exchangeable.

Rows are dealt at random into equal blocks, and whole blocks are permuted. That is still an exact
permutation test, and it costs the same for every size of batch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

# Callers clip whitened values to this many standard deviations, so that no single value outweighs the rest.
CLIP = 8.0
# With the observed arrangement these make 2,000, so the smallest p-value is 0.0005.
PERMUTATIONS = 1999
# Most batches have no drift. The test stops after this many permutations if every p-value is over the
# limit. Stopping early on a large p-value, and only then, leaves every level valid.
_EARLY_PERMUTATIONS = 199
_EARLY_STOP_P = 0.15
# Blocks are as large as they can be while each side keeps this many to permute.
_BATCH_BLOCKS = 10
_REFERENCE_BLOCKS = 50
# Added to each row's variance, so that a nearly constant column cannot give the peak.
_VARIANCE_FLOOR = 0.05
# A permuted statistic that reaches this share of another ties with it: they differ by rounding.
_TIE = 1 - 1e-6
# `smallest_p` counts the ways to pick at most this many rows. More rows can always be picked in
# more ways than there are permutations.
_MOST_PICKED = 8


class Statistic(NamedTuple):
    """One test statistic, made of the squared shifts of the means of the columns `start:stop`.

    Attributes
    ----------
    peak : bool
        If True, it is the largest of the squared shifts, each over its variance. If False, their sum.
    tolerance : float
        A shift of a mean counts only by as much as it exceeds this.
    """

    start: int
    stop: int
    peak: bool
    tolerance: float


class _ReferenceBlocks(NamedTuple):
    """The sums of the reference's blocks and their `_moments`, as dealt for one size of batch."""

    batch_size: int
    sums: np.ndarray
    moments: np.ndarray


class Pool:
    """A reference that batches can be tested against.

    Parameters
    ----------
    rows : float32 ndarray of shape (m, d)
        The reference's rows, in random order.
    statistics : sequence of Statistic
    """

    def __init__(self, rows: np.ndarray, statistics: Sequence[Statistic]) -> None:
        self.rows = rows
        # The kernel takes one array for each field.
        self._statistic_fields = [np.array(field) for field in zip(*statistics)]
        self._last_blocks: _ReferenceBlocks | None = None

    def p_values(self, batch: np.ndarray, seed: int) -> np.ndarray:
        """Test a batch of shape (n, d), whose rows are in random order.

        Returns
        -------
        ndarray of shape (n_statistics,)
            Each statistic's p-value, adjusted for all of them by Westfall and Young's min-p method.
        """
        n, m = len(batch), len(self.rows)
        block_size = max(1, min(n // _BATCH_BLOCKS, m // _REFERENCE_BLOCKS))
        # The reference's first rows fill up the batch's last block.
        padding = -n % block_size
        batch_sums = _block_sums(np.concatenate([batch, self.rows[:padding]]), block_size)
        reference = self._reference_blocks(n, padding, block_size)

        n_blocks = len(batch_sums) + len(reference.sums)
        mean, mean_square = (reference.moments + _moments(batch_sums)) / n_blocks
        precision = 1 / (np.maximum(mean_square - mean**2, 0) + _VARIANCE_FLOOR * block_size)
        # The statistics are the same for either side, so it is enough to add up the smaller.
        smaller, larger = sorted((batch_sums, reference.sums), key=len)

        def test(n_permutations: int) -> np.ndarray:
            values = _permuted_statistics(
                smaller,
                larger,
                mean.astype(np.float32),
                precision.astype(np.float32),
                block_size,
                n_permutations,
                seed,
                *self._statistic_fields,
            )
            return _min_p_adjusted(values)

        early = test(_EARLY_PERMUTATIONS)
        if early.min() > _EARLY_STOP_P:
            return early
        return test(PERMUTATIONS)

    def _reference_blocks(self, batch_size: int, padding: int, block_size: int) -> _ReferenceBlocks:
        blocks = self._last_blocks  # It is read once, since another thread may replace it.
        if blocks is None or blocks.batch_size != batch_size:
            sums = _block_sums(self.rows[padding:], block_size)
            blocks = _ReferenceBlocks(batch_size, sums, _moments(sums))
            self._last_blocks = blocks
        return blocks


def smallest_p(n: int, m: int) -> float:
    """Return a floor under the p-value of any batch of n against a reference of m.

    It is one over the number of permutations, or of ways to pick the smaller side if those are fewer.
    """
    arrangements = PERMUTATIONS + 1
    ways_to_pick = math.comb(min(n + m, arrangements), min(n, m, _MOST_PICKED))
    return 1 / min(arrangements, ways_to_pick)


def _block_sums(rows: np.ndarray, block_size: int) -> np.ndarray:
    """Add up each block of consecutive rows. Rows that do not fill a last block are left out."""
    if block_size == 1:
        return rows
    whole = len(rows) // block_size * block_size
    return rows[:whole].reshape(-1, block_size, rows.shape[1]).sum(1)


def _moments(blocks: np.ndarray) -> np.ndarray:
    """Return each column's sum and sum of squares, with shape (2, d)."""
    sums = blocks.sum(0, np.float64)
    sums_of_squares = np.einsum("ij,ij->j", blocks, blocks, dtype=np.float64)
    return np.array([sums, sums_of_squares])


def _min_p_adjusted(values: np.ndarray) -> np.ndarray:
    """Return adjusted p-values from the result of `_permuted_statistics`.

    Each is the share of arrangements whose best rank in any statistic is as good as the observed
    rank in this one. Ranks count from the top, and a tie counts against an alarm.
    """
    ranks = np.array(
        [len(column) - np.searchsorted(np.sort(column), column * _TIE) for column in values.T]
    )
    best_ranks = ranks.min(0)
    observed_ranks = ranks[:, :1]
    return (best_ranks <= observed_ranks).mean(1)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nnan"})
def _permuted_statistics(
    smaller: np.ndarray,
    larger: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    block_size: int,
    n_permutations: int,
    seed: int,
    start: np.ndarray,
    stop: np.ndarray,
    peak: np.ndarray,
    tolerance: np.ndarray,
) -> np.ndarray:
    """Compute the statistics of the blocks in `smaller`, then of random sets of as many blocks.

    `mean` and `precision` (one over the variance) describe each column over the blocks of both sides.
    The last four arguments hold the fields of each `Statistic`. The result has shape
    (1 + n_permutations, n_statistics).
    """
    np.random.seed(seed)
    n_picked = len(smaller)
    order = np.arange(len(smaller) + len(larger))
    values = np.empty((n_permutations + 1, len(start)))
    shift = np.empty(len(mean), np.float32)
    zero = np.float32(0)
    for arrangement in range(n_permutations + 1):
        shift[:] = 0
        for i in range(n_picked):
            if arrangement > 0:  # One step of the Fisher-Yates shuffle.
                j = np.random.randint(i, len(order))
                order[i], order[j] = order[j], order[i]
            block = smaller[order[i]] if order[i] < n_picked else larger[order[i] - n_picked]
            for c in range(len(shift)):
                shift[c] += block[c] - mean[c]
        for s in range(len(start)):
            shifts = shift[start[s] : stop[s]]
            weights = precision[start[s] : stop[s]]
            slack = np.float32(tolerance[s] * n_picked * block_size)
            value = zero
            if peak[s]:
                for c in range(len(shifts)):
                    value = max(value, max(abs(shifts[c]) - slack, zero) ** 2 * weights[c])
            else:
                for c in range(len(shifts)):
                    value += max(abs(shifts[c]) - slack, zero) ** 2
            values[arrangement, s] = value
    return values
