"""Tests of whether a batch holds too many high scores, and p-values for single scores.

They assume that, without drift, the new scores are exchangeable with the reference's. Wherever a
function takes a `reference`, that is the reference's scores in ascending order, with shape (m,).
Scores within `tolerance` of each other count as tied, and a tie counts against an alarm.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from . import hypergeometric
from .paths import exit_probability
from .significance import SAME_P, SMALLEST_P

# The exponential tail is fitted to the top 2% of the reference's scores, and to at least ten of them.
_TAIL_ONE_IN = 50
_FEWEST_IN_TAIL = 10
# Below this p-value Bonferroni's factor is immaterial, and using it saves the longest walks.
_OVERWHELMING_P = 1e-30

# The reference's quantiles at which `affected_share` tries a cut-off.
_SHARE_QUANTILES = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 0.995])
# The cut-off is chosen by a lower confidence limit this many standard errors down, so that a noisy
# estimate does not win by luck.
_CHOICE_ERRORS = 3.5
# A share within this many standard errors of zero is reported as zero.
_SIGNIFICANT_ERRORS = 2


def at_least(reference: np.ndarray, scores: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Count the reference's scores that are at least as high as each of `scores`."""
    return len(reference) - np.searchsorted(reference, scores - np.float32(tolerance))


def conformal(reference: np.ndarray, scores: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Return each score's conformal p-value: its rank from the top, over m + 1."""
    return (at_least(reference, scores, tolerance) + 1) / (len(reference) + 1)


def extrapolated(reference: np.ndarray, scores: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Return p-values like `conformal`'s, which go on falling beyond the reference's largest score.

    This is the peaks-over-threshold method with an exponential tail, whose scale is fitted to the
    reference's top 2%. Allowing for the sampling error of that scale gives a Lomax distribution.
    Unlike the other p-values here, these are only as good as that model.
    """
    m = len(reference)
    n_top = min(max(m // _TAIL_ONE_IN, _FEWEST_IN_TAIL), m - 1)
    top = reference[-n_top - 1 :].astype(float)
    threshold = top[0]
    scale = max(np.mean(top[1:] - threshold), tolerance, 1e-12)
    excess = np.maximum(scores.astype(float) - tolerance - threshold, 0)
    # This takes the place of the 1 that `conformal` adds for the new score itself.
    own_rank = np.minimum((n_top + 1) * (1 + excess / (n_top * scale)) ** -n_top, 1)
    return np.maximum((at_least(reference, scores, tolerance) + own_rank) / (m + 1), SMALLEST_P)


def p_value(above: np.ndarray, m: int) -> float:
    """Test whether the batch has more than its share of the highest scores.

    The batch and the reference are pooled. Fisher's exact test is made on the top half, the top
    quarter and so on, and the result is the exact probability that the smallest of those p-values is
    as small as it is. So the test finds a minority of strange images, whatever its size.

    Parameters
    ----------
    above : ndarray of shape (n,) or (n_kinds, n)
        `at_least` for each of the batch's scores. Bonferroni's correction covers several kinds of
        score.
    m : int
        The size of the reference.
    """
    above = np.atleast_2d(above)
    n_kinds, n = above.shape
    pooled_ranks = np.sort(above) + np.arange(1, n + 1)
    cut_offs = _cut_offs(n, m)
    smallest = min(tail[(pooled_ranks <= top).sum(1).max()] for top, tail in cut_offs)
    if smallest < _OVERWHELMING_P:
        return max(n_kinds * smallest * len(cut_offs), SMALLEST_P)

    # Walk down from the highest score. At each cut-off, the band holds the counts of batch members
    # whose p-value would be larger. Between cut-offs it holds every count.
    longest_walk = cut_offs[0][0]
    high = np.full(longest_walk, n)
    for top, tail in cut_offs:
        high[top - 1] = np.count_nonzero(tail > smallest * SAME_P) - 1
    return min(n_kinds * exit_probability(n, m, np.zeros_like(high), high), 1.0)


@lru_cache(maxsize=32)
def _cut_offs(n: int, m: int) -> list[tuple[int, np.ndarray]]:
    """List the sizes of the pooled top half, quarter and so on, each with its null distribution.

    That gives the probabilities that the top holds at least 0, 1, 2, ... members of the batch.
    """
    cut_offs = []
    for halvings in range(1, (n + m).bit_length()):
        top = (n + m) >> halvings
        cut_offs.append((top, hypergeometric.upper_tails(hypergeometric.probabilities(n, m, top))))
    return cut_offs


def affected_share(new: np.ndarray, old: np.ndarray) -> float:
    """Estimate the share of a batch's scores, `new`, that are not drawn like the reference's, `old`.

    The batch is taken to be a mixture of clean and affected images. If a share q of the reference
    lies below a cut-off, the clean images alone put q times their own share of the batch there. So
    each cut-off gives a lower bound on the affected share, and the surest is used. Faint faults make
    it an underestimate.
    """
    q = _SHARE_QUANTILES
    below_cut_off = (new[:, None] <= np.quantile(old, q)).mean(0)
    affected = 1 - below_cut_off / q
    clean = (1 - affected).clip(1 / len(new))
    standard_error = np.sqrt((1 - q) / q * (clean / len(new) + clean**2 / len(old)))
    best = np.argmax(affected - _CHOICE_ERRORS * standard_error)
    if affected[best] > _SIGNIFICANT_ERRORS * standard_error[best]:
        return float(affected[best])
    return 0.0
