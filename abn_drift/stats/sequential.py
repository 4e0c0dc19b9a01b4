"""A sequential alarm: a weighted sum of CUSUMs that bet on each value's rank in the reference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

# A bet b pays in proportion to u ** (b - 1) on an upper-tail rank u: small ones wait for extremes.
FEATURE_BETS = (0.65,)
SCORE_BETS = (0.15, 0.4, 0.75)
MAX_SIMULATED_ERT = 3000
_SIMULATED_ROWS = 10_000
_BINS = 14
HEADROOM = 1e6  # Statistics stop this far above the threshold, so they fall back once drift ends.


@dataclass(frozen=True)
class Alarm:
    """Each channel watches one side of one column with one bet.

    A channel's value, `sign * row[column]`, falls in a bin between its `edges`, and `payoffs` gives
    the factor for that bin.
    """

    column: np.ndarray
    sign: np.ndarray
    weight: np.ndarray
    edges: np.ndarray
    payoffs: np.ndarray
    threshold: float

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        is_score: np.ndarray,
        weights: np.ndarray,
        tolerances: np.ndarray,
        ert: float,
        seed: int,
    ) -> Alarm:
        """Set the alarm so that the mean run length, over references like `rows`, is `ert` or more."""
        m = len(rows)
        plans = [
            (column, sign, bet, weights[column] / len(signs) / len(bets))
            for column, score in enumerate(is_score)
            for signs, bets in [((1,), SCORE_BETS) if score else ((1, -1), FEATURE_BETS)]
            for sign in signs
            for bet in bets
        ]
        column, sign, bet, weight = map(np.array, zip(*plans))
        ranks = np.unique(np.maximum((m + 1) >> np.arange(1, _BINS), 1))[::-1]
        tables = {b: _payoffs(b, ranks, m, 0.5 / len(plans)) for b in set(bet)}
        payoffs = np.array([tables[b] for b in bet], np.float32)
        ordered = np.sort(rows, axis=0)

        def edges(rank: np.ndarray) -> np.ndarray:
            from_top = np.where(
                sign > 0, ordered[m - rank][:, column], -ordered[rank - 1][:, column]
            )
            return np.ascontiguousarray(from_top.T + tolerances[column, None], np.float32)

        # With chance 1/2 or more, no bet gains on average from this reference. The sum is then at
        # most t on average after t frames, so reaching 2 * ert takes 2 * ert frames on average.
        weight, threshold = weight / weight.sum(), 2.0 * ert
        # The reference can stand in for a stream only if it holds several run lengths' worth.
        if ert <= min(MAX_SIMULATED_ERT, m / 3):
            # A reference row cannot pass itself, so it is binned by the next value down.
            sample = rows[np.random.default_rng(seed).permutation(m)[:_SIMULATED_ROWS]]
            factors = _factors(sample, column, sign, edges(np.minimum(ranks + 1, m)), payoffs)
            threshold = min(threshold, _calibrate(factors, weight.astype(np.float32), m, ert, seed))
        return cls(column, sign, weight, edges(ranks), payoffs, threshold)

    def factors(self, row: np.ndarray) -> np.ndarray:
        """What each channel earns on one frame."""
        return _factors(row[None], self.column, self.sign, self.edges, self.payoffs)[0]

    def step(self, factors: np.ndarray, sums: np.ndarray, began: np.ndarray, time: int) -> None:
        """Update each channel's CUSUM, and the time at which it last started afresh, in place."""
        began[sums <= 1] = time
        np.minimum(np.maximum(sums, 1) * factors, HEADROOM * self.threshold / self.weight, out=sums)


def _payoffs(bet: float, ranks: np.ndarray, m: int, risk: float) -> np.ndarray:
    """A bet's payoff in each bin, scaled so that its true mean is over 1 with chance `risk` at most.

    The true masses of the bins are Dirichlet whatever the data, and Chernoff's bound does the rest.
    """
    from scipy.optimize import brentq, minimize_scalar

    bounds = np.concatenate([[m + 1], ranks, [0]])
    sizes = -np.diff(bounds)
    payoff = -np.diff((bounds / (m + 1)) ** bet) * (m + 1) / sizes

    def excess(mean: float) -> float:
        gain = (payoff - mean) / (payoff.max() - mean)
        bound = minimize_scalar(
            lambda t: -sizes @ np.log1p(-t * gain), bounds=(0, 1), method="bounded"
        )
        return float(bound.fun - np.log(risk))

    top = payoff.max() * (1 - 1e-3)
    return payoff / (brentq(excess, 1.0, top) if excess(top) < 0 else payoff.max())


def _calibrate(factors: np.ndarray, weight: np.ndarray, m: int, ert: float, seed: int) -> float:
    """The lowest threshold whose simulated mean run length clears `ert` by its sampling error."""
    runs = int(np.clip(1.5e6 / ert, 150, 2000))
    # New frames are more varied than the rows, the more so the longer a run is beside them. The
    # allowance for that is empirical.
    stretch = ert / len(factors)
    target = ert * (1.03 + 2.5 / np.sqrt(runs)) * (1 + 6.5 * stretch * max(stretch, 0.1))
    levels = np.geomspace(0.5, 2 * ert, 400)
    for count, margin in ((40, 1.6), (runs, 1.0)):  # A short pilot finds where runs may stop.
        lengths = _run_lengths(factors, weight, m, levels, count, int(10 * ert), seed)
        levels = levels[: np.searchsorted(lengths, target * margin) + 1]
    return float(levels[-1]) if lengths[len(levels) - 1] >= target else np.inf


@njit(cache=True, nogil=True)
def _factors(
    rows: np.ndarray, column: np.ndarray, sign: np.ndarray, edges: np.ndarray, payoffs: np.ndarray
) -> np.ndarray:
    out = np.empty((len(rows), len(column)), np.float32)
    for k in range(len(rows)):
        for c in range(len(column)):
            value, passed = sign[c] * rows[k, column[c]], 0
            for edge in edges[c]:
                passed += value > edge
            out[k, c] = payoffs[c, passed]
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _run_lengths(
    factors: np.ndarray,
    weight: np.ndarray,
    m: int,
    levels: np.ndarray,
    runs: int,
    horizon: int,
    seed: int,
) -> np.ndarray:
    """The mean time to reach each level, with every run cut off at `horizon`.

    Ranks against one reference of m depend on each other exactly as draws from a Polya urn do, so a
    run repeats one of its own earlier rows with chance t / (m + t).
    """
    np.random.seed(seed)
    total, drawn = np.zeros(len(levels)), np.empty(horizon, np.int64)
    for _ in range(runs):
        sums, reached = np.zeros(len(weight), np.float32), 0
        for t in range(horizon):
            pick = np.random.randint(m + t)
            drawn[t] = drawn[pick - m] if pick >= m else np.random.randint(len(factors))
            row, statistic = factors[drawn[t]], np.float32(0)
            for c in range(len(sums)):
                sums[c] = max(sums[c], np.float32(1)) * row[c]
                statistic += weight[c] * sums[c]
            while reached < len(levels) and statistic > levels[reached]:
                total[reached] += t + 1
                reached += 1
            if reached == len(levels):
                break
        total[reached:] += horizon
    return total / runs
