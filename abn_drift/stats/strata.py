"""An exact confidence interval for a population's share of hits, from a stratified random sample.

The population has two strata, and each is sampled without replacement. The interval is made of two
Buehler (1957) bounds. Outcomes are ranked by an approximate upper limit. The exact limit is then the
largest count of hits under which it is still plausible to see an outcome that ranks so low.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from . import hypergeometric

# The most counts of hits that are tried for one stratum. A larger stratum is tried in steps, and the
# step is added to the limit, so that the interval stays valid.
_MOST_COUNTS = 500


class Sample(NamedTuple):
    """A random sample from one stratum.

    Attributes
    ----------
    size : int
        The number of members in the stratum.
    drawn : int
        How many of them are in the sample.
    hits : int
        How many of those have the property that is counted.
    """

    size: int
    drawn: int
    hits: int


def estimate(samples: tuple[Sample, Sample]) -> float:
    """Estimate the population's share of hits. It is unbiased if no stratum went unsampled."""
    sampled = [sample for sample in samples if sample.drawn]
    hits = sum(sample.size * sample.hits / sample.drawn for sample in sampled)
    return hits / sum(sample.size for sample in sampled)


def interval(samples: tuple[Sample, Sample], level: float = 0.95) -> tuple[float, float]:
    """Return the lower and upper limit of the population's share of hits.

    They hold it with a probability of at least `level`, however the hits lie in the two strata.
    """
    first, second = samples
    population = first.size + second.size
    tail = (1 - level) / 2
    most_hits = _upper_limit(first, second, tail)
    most_misses = _upper_limit(_misses(first), _misses(second), tail)
    return 1 - most_misses / population, most_hits / population


def _misses(sample: Sample) -> Sample:
    return sample._replace(hits=sample.drawn - sample.hits)


def _upper_limit(first: Sample, second: Sample, tail: float) -> int:
    """Return a count that the population's hits exceed with a probability of at most `tail`."""
    ranking = _ranking(first, second, tail)
    ranks_as_low = ranking <= ranking[first.hits, second.hits] + 1e-9
    first_counts, first_probabilities = _outcome_probabilities(first)
    second_counts, second_probabilities = _outcome_probabilities(second)
    is_plausible = first_probabilities @ ranks_as_low @ second_probabilities.T > tail
    limit = np.add.outer(first_counts, second_counts)[is_plausible].max()

    seen_hits = first.hits + second.hits
    unseen = first.size - first.drawn + second.size - second.drawn
    return int(np.clip(limit, seen_hits, seen_hits + unseen))


def _ranking(first: Sample, second: Sample, tail: float) -> np.ndarray:
    """Return an approximate upper limit for each outcome, indexed by the hits in each sample."""
    z = -ndtri(tail)
    first_estimate, first_margin = _wilson(first, z)
    second_estimate, second_margin = _wilson(second, z)
    limits = np.add.outer(first_estimate, second_estimate)
    limits += np.hypot.outer(first_margin, second_margin)
    # More hits must never rank lower, so that a low rank gets rarer as either count rises.
    return np.maximum.accumulate(np.maximum.accumulate(limits, 0), 1)


def _wilson(sample: Sample, z: float) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each outcome, the stratum's estimated hits and the margin up to Wilson's limit."""
    size, drawn = sample.size, sample.drawn
    if not drawn:
        return np.zeros(1), np.full(1, float(size))
    share = np.arange(drawn + 1) / drawn
    # This is the z**2 / n of Wilson's formula, with the correction for a finite population.
    spread = z**2 / drawn * (size - drawn) / max(size - 1, 1)
    upper = share + spread / 2 + np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return size * share, size * (upper / (1 + spread) - share)


def _outcome_probabilities(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Divide the stratum's possible counts of hits into steps, and describe each step.

    Returns
    -------
    counts : ndarray of shape (n_steps,)
        The largest count in each step.
    probabilities : ndarray of shape (n_steps, drawn + 1)
        The distribution of the sample's hits under the smallest count in each step.
    """
    step = math.ceil((sample.size + 1) / _MOST_COUNTS)
    smallest = np.arange(0, sample.size + 1, step)
    largest = np.minimum(smallest + step - 1, sample.size)
    hits = smallest[:, None]
    return largest, hypergeometric.probabilities(hits, sample.size - hits, sample.drawn)
