"""An exact interval for a population's count, from random samples of its two strata.

It is Buehler's (1957) bound: outcomes are ranked by an approximate limit, and the exact limit is the
largest count under which an outcome that ranks as low has more than the level's chance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri

_GRID = 500  # The most counts that are tried for a stratum. A coarser step is added to the limit.


class Sample(NamedTuple):
    """Of a stratum's `size` members, `drawn` were drawn without replacement, and `hits` of those count."""

    size: int
    drawn: int
    hits: int


def estimate(samples: tuple[Sample, Sample]) -> float:
    """The population's share of hits, without bias if each stratum with members was drawn from."""
    drawn = [sample for sample in samples if sample.drawn]
    return sum(s.size * s.hits / s.drawn for s in drawn) / sum(s.size for s in drawn)


def interval(samples: tuple[Sample, Sample], level: float = 0.95) -> tuple[float, float]:
    """It holds the population's share with at least the chance `level`, wherever the hits lie."""
    first, second = (sample._replace(hits=sample.drawn - sample.hits) for sample in samples)
    total, tail = samples[0].size + samples[1].size, (1 - level) / 2
    return 1 - _most(first, second, tail) / total, _most(*samples, tail) / total


def _most(first: Sample, second: Sample, tail: float) -> int:
    (centre_1, reach_1), (centre_2, reach_2) = (_wilson(s, -ndtri(tail)) for s in (first, second))
    rank = np.add.outer(centre_1, centre_2) + np.hypot.outer(reach_1, reach_2)
    # More hits must never rank lower, so that the chance below falls as either count rises.
    rank = np.maximum.accumulate(np.maximum.accumulate(rank, 0), 1)
    as_low = rank <= rank[first.hits, second.hits] + 1e-9
    (ends_1, chances_1), (ends_2, chances_2) = map(_chances, (first, second))
    plausible = chances_1 @ as_low @ chances_2.T > tail
    unseen = first.size - first.drawn + second.size - second.drawn
    found = first.hits + second.hits
    return int(np.clip(np.add.outer(ends_1, ends_2)[plausible].max(), found, found + unseen))


def _wilson(sample: Sample, z: float) -> tuple[np.ndarray, np.ndarray]:
    """For each outcome, the stratum's estimated count, and how far above that Wilson's limit lies."""
    size, drawn, _ = sample
    if not drawn:
        return np.zeros(1), np.full(1, float(size))
    share = np.arange(drawn + 1) / drawn
    spread = z**2 / drawn * (size - drawn) / max(size - 1, 1)
    upper = share + spread / 2 + np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return size * share, size * (upper / (1 + spread) - share)


def _chances(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """For steps of the stratum's count: where each ends, and each outcome's chance where it begins."""
    size, drawn, _ = sample
    step = -(-(size + 1) // _GRID)
    counts, hits = np.arange(0, size + 1, step)[:, None], np.arange(drawn + 1)

    def log_ways(n: np.ndarray, k: np.ndarray) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(np.maximum(n - k + 1, 0))

    log = log_ways(counts, hits) + log_ways(size - counts, drawn - hits)
    chances = np.exp(log - log.max(1, keepdims=True))
    return np.minimum(counts[:, 0] + step - 1, size), chances / chances.sum(1, keepdims=True)
