"""A permutation test that pools evidence over the columns of each family, and over families.

Images are dealt at random into equal blocks, and whole blocks are permuted. That is still an exact
permutation test, and it costs the same for every batch size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

CLIP = 8.0
PERMUTATIONS = 1999
_FIRST_LOOK, _CLEARLY_NOTHING = 199, 0.15


class Statistic(NamedTuple):
    """The squared shift of the means of some columns: their sum, or else their standardised peak."""

    start: int
    stop: int
    peak: bool
    tolerance: float


class Pool:
    """A reference's rows, in random order, ready for batches to be tested against."""

    def __init__(self, rows: np.ndarray, statistics: Sequence[Statistic]) -> None:
        self.rows = rows
        self._statistics = [np.array(field) for field in zip(*statistics)]
        self._dealt: tuple[int, np.ndarray, np.ndarray] | None = None

    def p_values(self, batch: np.ndarray, seed: int) -> np.ndarray:
        """One p-value for each statistic, adjusted for all of them (Westfall and Young's min-p)."""
        n, m = len(batch), len(self.rows)
        size = max(1, min(n // 10, m // 50))
        # Reference rows fill up the batch's last block.
        padding = -n % size
        dealt = self._dealt
        if dealt is None or dealt[0] != n:
            rest = _block_sums(self.rows[padding:], size)
            self._dealt = dealt = n, rest, _moments(rest)
        own = _block_sums(np.concatenate([batch, self.rows[:padding]]), size)
        count = len(own) + len(dealt[1])
        mean, square = (dealt[2] + _moments(own)) / count
        scale = 1 / (np.maximum(square - mean**2, 0) + 0.05 * size)
        # The statistics do not tell the two sides apart, so the smaller is the one to draw.
        first, second = sorted((own, dealt[1]), key=len)

        def adjusted(draws: int) -> np.ndarray:
            values = _drawn(
                first,
                second,
                mean.astype("f"),
                scale.astype("f"),
                size,
                draws,
                seed,
                *self._statistics,
            )
            # Each draw's rank from the top in each statistic; ties count against an alarm.
            ranks = np.array(
                [draws + 1 - np.searchsorted(np.sort(v), v * (1 - 1e-6)) for v in values.T]
            )
            return (ranks.min(0) <= ranks[:, :1]).mean(1)

        # Stopping early on a large p-value, and only then, leaves every level valid.
        early = adjusted(_FIRST_LOOK)
        if early.min() > _CLEARLY_NOTHING:
            return early
        return adjusted(PERMUTATIONS)


def smallest_p(n: int, m: int) -> float:
    """A floor under the p-value: one in the number of draws, or of ways to pick the smaller side."""
    return max(1 / (PERMUTATIONS + 1), 1 / math.comb(min(n + m, PERMUTATIONS + 1), min(n, m, 8)))


def _block_sums(rows: np.ndarray, size: int) -> np.ndarray:
    return (
        rows
        if size == 1
        else rows[: len(rows) // size * size].reshape(-1, size, rows.shape[1]).sum(1)
    )


def _moments(blocks: np.ndarray) -> np.ndarray:
    return np.array(
        [blocks.sum(0, np.float64), np.einsum("ij,ij->j", blocks, blocks, dtype=np.float64)]
    )


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nnan"})
def _drawn(
    first: np.ndarray,
    second: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    size: int,
    draws: int,
    seed: int,
    start: np.ndarray,
    stop: np.ndarray,
    peak: np.ndarray,
    tolerance: np.ndarray,
) -> np.ndarray:
    """The statistics of the blocks in `first`, then of random sets of as many blocks."""
    np.random.seed(seed)
    k, order = len(first), np.arange(len(first) + len(second))
    values, shift = np.empty((draws + 1, len(start))), np.empty(len(mean), np.float32)
    for draw in range(draws + 1):
        shift[:] = 0
        for i in range(k):
            j = np.random.randint(i, len(order)) if draw else i
            order[i], order[j] = order[j], order[i]
            block = first[order[i]] if order[i] < k else second[order[i] - k]
            for c in range(len(shift)):
                shift[c] += block[c] - mean[c]
        for s in range(len(start)):
            part, weight = shift[start[s] : stop[s]], scale[start[s] : stop[s]]
            slack, value, zero = np.float32(tolerance[s] * k * size), np.float32(0), np.float32(0)
            if peak[s]:
                for c in range(len(part)):
                    value = max(value, max(abs(part[c]) - slack, zero) ** 2 * weight[c])
            else:
                for c in range(len(part)):
                    value += max(abs(part[c]) - slack, zero) ** 2
            values[draw, s] = value
    return values
