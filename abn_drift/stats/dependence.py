"""Tests whether rows depend on their group or their neighbours in order, and over what span they do.

Most functions take the `scores` of `normal_scores`, so they assume nothing of the columns'
distributions.
"""

from __future__ import annotations

import numpy as np
from scipy import fft
from scipy.special import chdtrc, fdtrc, ndtri

from . import viterbi

# The significance level of all of a reference's tests together. To call independent rows dependent
# costs power, so it is kept rare.
LEVEL = 1e-3
# Fewer rows than this fill too few blocks, so they get a permutation test too. Its permutations are
# enough to reach half of `LEVEL`.
_FEW_ROWS = 200
_PERMUTATIONS = 10_000
# Totals of float32 products that are this close are tied.
_TIED_TOTALS = 1e-3
# The largest blocks are small enough for the rows to fill this many.
_FEWEST_BLOCKS = 4
# If the columns are significant together, this share of them is taken to show the dependence.
_JOINT_SHARE = 0.25

# The autocorrelation has faded when it is under this share of its peak over the first few lags.
_FADED = 0.1
_FIRST_LAGS = 8
# A cycle is sought up to this many times the lag at which the autocorrelation fades.
_CYCLE_REACH = 4

# A change of kind must gain this many right guesses, so that stray wrong guesses make none.
_CHANGE_PENALTY = 5
# Rows are sorted by kind if their kinds come in at most this many stretches each, on average.
_STRETCHES_PER_KIND = 1.5


def normal_scores(rows: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Replace each value by the normal quantile of its rank (a rank-based inverse normal transform).

    Parameters
    ----------
    rows : ndarray of shape (n, d)
    strata : ndarray of shape (n,)
        Ranks are taken within each stratum, which removes the differences between strata.
    seed : int
        Ties are broken at random.

    Returns
    -------
    scores : float32 ndarray of shape (n, d)
        Each column has mean 0 and variance 1 within each stratum of two rows or more.
    """
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    scores = np.empty(rows.shape, np.float32)
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        quantiles = ndtri((np.arange(len(members)) + 0.5) / len(members))
        if len(members) > 1:
            quantiles /= quantiles.std()
        # `scipy.stats.rankdata` would take twice as long, and six times the memory of the rows.
        for column in range(rows.shape[1]):
            ascending = members[np.argsort(rows[members, column], kind="stable")]
            scores[ascending, column] = quantiles
    return scores


def dependent_columns(scores: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Test whether the order of the rows matters, and find the columns in which it does.

    This is an analysis of variance between blocks of 2, 4, 8, ... consecutive rows. It is made for
    each column and for all together, each with half of `LEVEL`, under Bonferroni's correction. The
    null hypothesis is that the rows are independent within their strata.

    Parameters
    ----------
    scores : ndarray of shape (n, d)
    strata : ndarray of shape (n,)
        Those that `normal_scores` was given.

    Returns
    -------
    bool ndarray of shape (d,)
        All False, unless the dependence is significant.
    """
    n, d = scores.shape
    block_sizes = 2 ** np.arange(1, (n // _FEWEST_BLOCKS).bit_length())
    if not len(block_sizes):
        return np.zeros(d, bool)

    effective_columns = _effective_columns(scores, strata, seed + 1)
    column_p, joint_p = _block_p_values(scores, block_sizes, effective_columns)
    level = LEVEL / 2 / len(block_sizes)
    is_jointly_significant = joint_p < level
    if n < _FEW_ROWS and _neighbours_p_value(scores, seed) < LEVEL / 2:
        is_jointly_significant = True

    if is_jointly_significant:
        return column_p <= max(level / d, np.quantile(column_p, _JOINT_SHARE))
    return column_p < level / d


def _effective_columns(scores: np.ndarray, strata: np.ndarray, seed: int) -> float:
    """Estimate how many independent columns would vary as much as these correlated ones.

    The inner product of two independent rows has a mean square of d**2 over that number. The pairs
    are neighbours in a random order within each stratum.
    """
    n, d = scores.shape
    order = np.lexsort((np.random.default_rng(seed).random(n), strata))
    products = np.concatenate(
        [np.einsum("ij,ij->i", scores[order[lag:]], scores[order[:-lag]]) for lag in (1, 2, 3)]
    )
    return np.clip(d**2 / max(np.mean(np.square(products)), 1e-9), 1, d)


def _block_p_values(
    scores: np.ndarray, block_sizes: np.ndarray, effective_columns: float
) -> tuple[np.ndarray, float]:
    """Return the smallest chi-squared p-value over the block sizes, for each column and for all."""
    n, d = scores.shape
    column_p = np.ones(d)
    joint_p = 1.0
    for size in block_sizes:
        n_blocks = n // size
        block_sums = scores[: n_blocks * size].reshape(n_blocks, size, d).sum(1)
        chi_squared = np.square(block_sums).sum(0) / size
        column_p = np.minimum(column_p, chdtrc(n_blocks, chi_squared))
        joint = chdtrc(n_blocks * effective_columns, chi_squared.mean() * effective_columns)
        joint_p = min(joint_p, joint)
    return column_p, joint_p


def _neighbours_p_value(scores: np.ndarray, seed: int) -> float:
    """Test the autocorrelation at lag 1, summed over the columns, by permuting the rows."""
    products = scores @ scores.T
    given_order = np.arange(len(scores))
    orders = np.random.default_rng(seed).permuted(np.tile(given_order, (_PERMUTATIONS, 1)), axis=1)
    orders[0] = given_order
    totals = products[orders[:, 1:], orders[:, :-1]].sum(1)
    return float(np.mean(totals >= totals[0] - _TIED_TOTALS))


def groups_p_value(scores: np.ndarray, group: np.ndarray, seed: int) -> float:
    """Test whether the rows of one group are more alike than others, by an analysis of variance.

    It is made for each column and for all together, under Bonferroni's correction.

    Parameters
    ----------
    scores : ndarray of shape (n, d)
        Each column has a mean of 0 and a variance of 1.
    group : ndarray of shape (n,)
        Numbered from 0, with none missing. There must be two or more.
    seed : int
    """
    sizes = np.bincount(group)
    sums = np.add.reduceat(scores[np.argsort(group)], np.cumsum(sizes) - sizes)
    between = (np.square(sums) / sizes[:, None]).sum(0)
    within = np.maximum(len(scores) - between, 1e-6)
    degrees = np.array([len(sizes) - 1, len(scores) - len(sizes)])
    ratio = degrees[1] / degrees[0]
    column_p = fdtrc(*degrees, ratio * between / within).min() * len(between)
    effective_columns = _effective_columns(scores, np.zeros(len(scores), int), seed)
    joint_p = fdtrc(*(degrees * effective_columns), ratio * between.sum() / within.sum())
    return min(2 * float(min(column_p, joint_p)), 1.0)


def span(scores: np.ndarray) -> int:
    """Estimate over how many rows the centred `scores`, of shape (n, d), depend on each other.

    It is the lag at which their autocorrelation fades. If that rises again soon after, as it does
    from one day to the next, it is the length of the cycle.
    """
    n = len(scores)
    autocorrelation = _smoothed_autocorrelation(scores)
    faint = _FADED * autocorrelation[:_FIRST_LAGS].max()
    faded = np.flatnonzero(autocorrelation < faint)
    fading_lag = int(faded[0]) + 1 if len(faded) else n // 2

    rebound = autocorrelation - np.minimum.accumulate(autocorrelation)
    rebound = rebound[: _CYCLE_REACH * fading_lag]
    sampling_error = 1 / np.sqrt(n)
    risen = np.flatnonzero(rebound > max(faint, sampling_error))
    if not len(risen):
        return max(fading_lag, 2)
    # A cycle peaks before twice the lag at which it begins to rise.
    rise = risen[0]
    return int(rise + rebound[rise : 2 * rise].argmax()) + 1


def _smoothed_autocorrelation(scores: np.ndarray) -> np.ndarray:
    """Return the autocorrelation of all columns together, at the lags from 1 to n // 2.

    Each is the mean over the lags within a quarter of it, which steadies a faint correlation.
    """
    n = len(scores)
    power = sum(np.abs(fft.rfft(column, 2 * n)) ** 2 for column in scores.T)
    autocovariance = fft.irfft(power)
    totals = np.cumsum(autocovariance / autocovariance[0])
    lags = np.arange(1, n // 2 + 1)
    reach = (lags // 4).clip(1)
    return (totals[lags + reach] - totals[lags - reach]) / (2 * reach)


def boundaries(scores: np.ndarray, length: int) -> np.ndarray:
    """Cut the rows into stretches of about `length`, and return each row's stretch, numbered from 0.

    Each cut falls where two neighbours differ most, from 2/3 to 4/3 of `length` after the last.
    """
    n = len(scores)
    jumps = np.square(np.diff(scores, axis=0)).sum(1)  # Entry i is from row i to row i + 1.
    is_start = np.zeros(n, bool)
    start = 0
    while start + 3 * length // 2 < n:
        earliest = start + max(2 * length // 3, 1)
        latest = start + 4 * length // 3
        start = earliest + int(jumps[earliest - 1 : latest].argmax())
        is_start[start] = True
    return np.cumsum(is_start)


def sorted_kinds(kinds: np.ndarray) -> np.ndarray | None:
    """Find out whether rows are sorted by kind, from a guess at each row's kind that may be wrong.

    Parameters
    ----------
    kinds : ndarray of shape (n,)
        The guesses, such as a classifier's predictions.

    Returns
    -------
    ndarray of shape (n,), or None
        Each row's kind with the stray guesses smoothed away, as an index into `np.unique(kinds)`.
        It is None if the rows are not sorted, or are all of one kind.
    """
    distinct, guesses = np.unique(kinds, return_inverse=True)
    states = np.arange(len(distinct))
    right_guesses = (np.where(states == guess, 1.0, 0.0) for guess in guesses)
    path = viterbi.best_path(right_guesses, len(states), _CHANGE_PENALTY)
    n_stretches = np.count_nonzero(np.diff(path)) + 1
    if 1 < n_stretches <= _STRETCHES_PER_KIND * len(np.unique(path)):
        return path
    return None
