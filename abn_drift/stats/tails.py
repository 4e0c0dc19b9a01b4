"""Tests of whether a batch holds too many high scores."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from .paths import SMALLEST_P, leaving


def at_least(reference: np.ndarray, scores: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """How many of the sorted reference's values reach each score. Ties go to the reference."""
    return len(reference) - np.searchsorted(reference, scores - np.float32(tolerance))


def conformal(reference: np.ndarray, scores: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Each score's p-value: valid for every image drawn like the reference."""
    return (at_least(reference, scores, tolerance) + 1) / (len(reference) + 1)


def extrapolated(reference: np.ndarray, scores: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """As `conformal`, but it goes on falling beyond the reference's largest value.

    There it takes the tail to be exponential, with the scale of the reference's top 2% (10 values
    at least) and that scale's sampling error, which gives a Lomax distribution.
    """
    m = len(reference)
    count = min(max(m // 50, 10), m - 1)
    top = reference[-count - 1 :].astype(float)
    scale = max(np.mean(top[1:] - top[0]), tolerance, 1e-12)
    beyond = np.maximum(scores.astype(float) - tolerance - top[0], 0)
    falling = np.minimum((count + 1) * (1 + beyond / (count * scale)) ** -count, 1)
    return np.maximum((at_least(reference, scores, tolerance) + falling) / (m + 1), SMALLEST_P)


def simes(p_values: np.ndarray) -> np.ndarray:
    """The p-value that any of the tests on the first axis is a true one (Simes 1986).

    It holds for tests that are independent or tend to agree, as those of neighbouring frames do.
    """
    ordered, count = np.sort(p_values, axis=0), len(p_values)
    return np.min(ordered.T * count / np.arange(1, count + 1), axis=-1)


def hypergeometric(n: int, m: int, drawn: int) -> np.ndarray:
    """The chances that 0, 1, ... of `drawn` pooled images are from the batch."""
    i = np.arange(min(n, drawn) + 1)
    log = -(gammaln(i + 1) + gammaln(n - i + 1) + gammaln(drawn - i + 1))
    log -= gammaln(np.maximum(m - drawn + i + 1, 0))
    chance = np.exp(log - log.max())
    return chance / chance.sum()


@lru_cache(maxsize=32)
def _cut_offs(n: int, m: int) -> list[tuple[int, np.ndarray]]:
    """Sizes of the pooled top, doubling up to half, each with the chances of a count or more."""
    tops = [max((n + m) >> halvings, 1) for halvings in range(1, (n + m).bit_length())]
    return [(top, np.cumsum(hypergeometric(n, m, top)[::-1])[::-1]) for top in tops]


def p_value(above: np.ndarray, m: int) -> float:
    """Test at every cut-off, and give the exact chance that the best of them is as good.

    `above` is `at_least` for each of the batch's scores. If it has a row for each of several kinds of
    score, Bonferroni's correction covers those.
    """
    above = np.atleast_2d(above)
    kinds, n = above.shape
    places = np.sort(above) + np.arange(1, n + 1)
    cut_offs = _cut_offs(n, m)
    best = min(tail[(places <= top).sum(1).max()] for top, tail in cut_offs)
    if best < 1e-30:  # Bonferroni's factor is immaterial here, and it saves the longest walks.
        return max(kinds * best * len(cut_offs), SMALLEST_P)
    high = np.full(cut_offs[0][0], n)
    for top, tail in cut_offs:
        high[top - 1] = np.count_nonzero(tail > best * (1 + 1e-9)) - 1
    return min(kinds * leaving(n, m, np.zeros_like(high), high), 1.0)


def affected_share(new: np.ndarray, old: np.ndarray) -> float:
    """The share of images too strange for the reference. Faint faults make it an underestimate.

    Below any cut-off, a batch holds at least its clean share of what the reference does. The cut-off
    used is the one that proves the most.
    """
    below = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 0.995])
    share = 1 - (new[:, None] <= np.quantile(old, below)).mean(0) / below
    clean = (1 - share).clip(1 / len(new))
    error = np.sqrt((1 - below) / below * (clean / len(new) + clean**2 / len(old)))
    best = np.argmax(share - 3.5 * error)
    return float(share[best]) if share[best] > 2 * error[best] else 0.0
