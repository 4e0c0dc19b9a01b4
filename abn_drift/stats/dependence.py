"""Whether rows depend on their neighbours in order, and over what span."""

from __future__ import annotations

import numpy as np
from scipy import fft
from scipy.special import chdtrc, ndtri

# For all of a reference's tests together. A wrong "dependent" costs power, so it is kept rare.
LEVEL = 1e-3
_FEW_ROWS, _PERMUTATIONS = 200, 10_000
_FADED = 0.1  # The share of the likeness between neighbours that counts as none.


def normal_scores(rows: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Each column's ranks within each stratum, as normal quantiles. Ties are broken at random."""
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    scores = np.empty(rows.shape, np.float32)
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        quantiles = ndtri((np.arange(len(members)) + 0.5) / len(members))
        quantiles /= quantiles.std() or 1
        for c in range(rows.shape[1]):
            scores[members[np.argsort(rows[members, c], kind="stable")], c] = quantiles
    return scores


def dependent_columns(scores: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Which columns' means differ between blocks of rows more than chance allows. Often none.

    It is an analysis of variance for blocks of 2, 4, 8, ... rows, of each column and of all at once.
    """
    n, d = scores.shape
    order = np.lexsort((np.random.default_rng(seed + 1).random(n), strata))
    # The columns are worth this many independent ones, by how alike random pairs of rows are.
    products = np.concatenate(
        [np.einsum("ij,ij->i", scores[order[lag:]], scores[order[:-lag]]) for lag in (1, 2, 3)]
    )
    sizes = 2 ** np.arange(1, max(n // 4, 1).bit_length())
    if not len(sizes):
        return np.zeros(d, bool)
    worth = np.clip(d**2 / max(np.mean(np.square(products)), 1e-9), 1, d)
    each, together = np.ones(d), 1.0
    for size in sizes:
        count = n // size
        squares = np.square(scores[: count * size].reshape(count, size, d).sum(1)).sum(0) / size
        each = np.minimum(each, chdtrc(count, squares))
        together = min(together, chdtrc(count * worth, squares.mean() * worth))
    level = LEVEL / 2 / len(sizes)
    if n < _FEW_ROWS and _neighbours_p_value(scores, seed) < LEVEL / 2:
        together = 0.0
    if each.min() * d >= level and together >= level:
        return np.zeros(d, bool)
    return each <= max(level / d, np.quantile(each, 0.25) if together < level else 0)


def _neighbours_p_value(scores: np.ndarray, seed: int) -> float:
    """A permutation test of how alike neighbours are, for rows too few to fill many blocks."""
    likeness, rows = scores @ scores.T, np.arange(len(scores))
    orders = np.random.default_rng(seed).permuted(np.tile(rows, (_PERMUTATIONS, 1)), axis=1)
    orders[0] = rows
    totals = likeness[orders[:, 1:], orders[:, :-1]].sum(1)
    return float(np.mean(totals >= totals[0] - 1e-3))


def span(scores: np.ndarray) -> int:
    """The lag at which rows stop being alike; or the length of a cycle, if they grow alike again."""
    n = len(scores)
    power = sum(np.abs(fft.rfft(column, 2 * n)) ** 2 for column in scores.T)
    covariance = fft.irfft(power)
    lags = np.arange(1, n // 2 + 1)
    # Each lag stands for those within a quarter of it, which steadies a faint likeness.
    totals, reach = np.cumsum(covariance / covariance[0]), (lags // 4).clip(1)
    likeness = (totals[lags + reach] - totals[lags - reach]) / (2 * reach)
    faint = _FADED * likeness[:8].max()
    faded = np.flatnonzero(likeness < faint)
    fades = int(faded[0]) + 1 if len(faded) else n // 2
    rebound = (likeness - np.minimum.accumulate(likeness))[: 4 * fades]
    risen = np.flatnonzero(rebound > max(faint, 1 / np.sqrt(n)))
    if not len(risen):
        return max(fades, 2)
    return int(risen[0] + rebound[risen[0] : 2 * risen[0]].argmax()) + 1


def boundaries(scores: np.ndarray, length: int) -> np.ndarray:
    """Numbers for stretches of about `length` rows, each cut where neighbours differ most."""
    steps = np.square(np.diff(scores, axis=0)).sum(1)
    starts, start = np.zeros(len(scores), int), 0
    while start + 3 * length // 2 < len(scores):
        earliest = start + max(2 * length // 3, 1)
        start = earliest + int(steps[earliest - 1 : start + 4 * length // 3].argmax())
        starts[start] = 1
    return np.cumsum(starts)


def sorted_kinds(kinds: np.ndarray) -> np.ndarray | None:
    """Each row's stretch, if the rows are sorted by a kind that `kinds` guesses well; else None."""
    n, names = len(kinds), np.unique(kinds, return_inverse=True)[1]
    # Viterbi's path, on which a change of kind must be worth five right guesses.
    best, leader, switched = np.zeros(names.max() + 1), np.zeros(n, int), []
    for k, name in enumerate(names):
        leader[k] = best.argmax()
        floor = best[leader[k]] - 5
        switched.append(np.packbits(best < floor))
        np.maximum(best, floor, out=best)
        best[name] += 1
    path, kind = np.empty(n, int), int(best.argmax())
    for k in range(n - 1, -1, -1):
        path[k] = kind
        kind = leader[k] if switched[k][kind // 8] >> (7 - kind % 8) & 1 else kind
    stretches = np.count_nonzero(np.diff(path)) + 1
    return path if 1 < stretches <= 1.5 * len(np.unique(path)) else None
