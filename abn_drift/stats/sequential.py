"""A sequential test for a stream of independent rows: a weighted sum of rank-based CUSUMs.

Each new value is ranked in the reference. Without drift its rank is uniform, whatever the data. A
*bet* is a likelihood ratio on that rank: it has a mean of at most 1 without drift, and is large for
extreme ranks. A CUSUM, here in its multiplicative form, is the product of those ratios since it last
fell to 1. The alarm is raised when the weighted sum of all the CUSUMs passes a threshold, which is set
so that the expected run time without drift, `ert`, is at least as many rows as was asked for.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

# A bet b pays in proportion to u ** (b - 1), where u is the rank from the top as a share of the
# reference. A small b waits for extremes, and a large one finds a faint shift.
FEATURE_BETS = (0.65,)
SCORE_BETS = (0.15, 0.4, 0.75)
# The CUSUMs stop at this multiple of the threshold, so that they fall back once the drift ends.
HEADROOM = 1e6
# Ranks are put in at most this many bins: the lower half, the next quarter, and so on.
_BINS = 14
# The probability, over references, that some bet is unfair, which means that its mean is over 1. With fair
# bets the sum is at most t on average after t rows, so the mean run length is at least the threshold. If
# half of all references are fair, a threshold of 2 * ert is therefore safe.
_UNFAIR_RISK = 0.5

# Simulation lowers the threshold from that bound. Its cost limits the `ert` and the rows that it takes.
MAX_SIMULATED_ERT = 3000
_SIMULATED_ROWS = 10_000
# The reference can stand in for a stream only if it holds this many times `ert` rows.
_FEWEST_RUN_LENGTHS = 3
# About this many steps are simulated, within these numbers of runs.
_SIMULATED_STEPS = 1.5e6
_FEWEST_RUNS = 150
_MOST_RUNS = 2000
# A simulated run is cut off at this multiple of `ert`, which can only raise the threshold.
_HORIZON = 10
# This many thresholds are tried, evenly spaced on a log scale from the lowest to the bound.
_CANDIDATES = 400
_LOWEST_THRESHOLD = 0.5
# A pilot of this many runs rules out thresholds whose run length is over this multiple of the target,
# so that the other runs can stop sooner.
_PILOT_RUNS = 40
_PILOT_MARGIN = 1.6


@dataclass(frozen=True)
class Alarm:
    """The fitted parameters of the test. The caller keeps the running CUSUMs, and passes them to `step`.

    There is one CUSUM for each *channel*, which watches one side of one column with one bet.

    Attributes
    ----------
    column, sign : ndarray of shape (n_channels,)
        A channel's value is `sign * row[column]`.
    weight : ndarray of shape (n_channels,)
        The weight of its CUSUM in the sum. The weights add up to 1.
    edges : ndarray of shape (n_channels, n_bins - 1)
        The ascending values that divide its bins.
    payoffs : ndarray of shape (n_channels, n_bins)
        Its likelihood ratio for a value in each bin.
    threshold : float
        The weighted sum above which the alarm is raised.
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
        """Set the bins and the threshold from a reference.

        Parameters
        ----------
        rows : ndarray of shape (m, d)
            The reference.
        is_score : bool ndarray of shape (d,)
            Whether only a rise of the column is drift. The other columns are watched on both sides.
        weights : ndarray of shape (d,)
            The columns' relative weights.
        tolerances : ndarray of shape (d,)
            A value must pass an edge by this much.
        ert : float
            The least mean number of rows before a false alarm, on average over such references.
        seed : int
            For the simulation.
        """
        m = len(rows)
        column, sign, bet, weight = _channels(is_score, weights)
        # The ranks from the top that divide the bins, from the median's to the most extreme.
        ranks = np.unique(np.maximum((m + 1) >> np.arange(1, _BINS), 1))[::-1]
        risk = _UNFAIR_RISK / len(column)
        payoffs_of_bet = {each: _payoffs(each, ranks, m, risk) for each in set(bet)}
        payoffs = np.array([payoffs_of_bet[each] for each in bet], np.float32)
        ordered = np.sort(rows, axis=0)

        def edges_at(ranks: np.ndarray) -> np.ndarray:
            from_top = ordered[m - ranks][:, column]
            from_bottom = ordered[ranks - 1][:, column]
            edges = np.where(sign > 0, from_top, -from_bottom).T + tolerances[column, None]
            return np.ascontiguousarray(edges, np.float32)

        threshold = ert / (1 - _UNFAIR_RISK)
        if ert <= min(MAX_SIMULATED_ERT, m / _FEWEST_RUN_LENGTHS):
            sample = rows[np.random.default_rng(seed).permutation(m)[:_SIMULATED_ROWS]]
            # A reference row cannot pass itself, so it is binned by the next value down.
            factors = _factors(sample, column, sign, edges_at(np.minimum(ranks + 1, m)), payoffs)
            threshold = _simulated_threshold(factors, weight, m, ert, threshold, seed)
        return cls(column, sign, weight, edges_at(ranks), payoffs, threshold)

    def factors(self, row: np.ndarray) -> np.ndarray:
        """Return each channel's likelihood ratio for one row of shape (d,)."""
        return _factors(row[None], self.column, self.sign, self.edges, self.payoffs)[0]

    def step(self, factors: np.ndarray, sums: np.ndarray, began: np.ndarray, time: int) -> None:
        """Advance the CUSUMs by one row, in place. Saved streams rely on this exact arithmetic.

        Parameters
        ----------
        factors : ndarray of shape (n_channels,)
            The row's likelihood ratios.
        sums : ndarray of shape (n_channels,)
            The CUSUMs, which start as zeros. The test statistic is `weight @ sums`.
        began : ndarray of shape (n_channels,)
            The time at which each last started afresh, which estimates when a change began.
        time : int
            The time of this row.
        """
        began[sums <= 1] = time
        ceiling = HEADROOM * self.threshold / self.weight
        np.minimum(np.maximum(sums, 1) * factors, ceiling, out=sums)


def _channels(is_score: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each channel's column, sign, bet and weight. A column's channels share its weight."""
    channels = []
    for index, column_weight in enumerate(weights):
        signs = (1,) if is_score[index] else (1, -1)
        bets = SCORE_BETS if is_score[index] else FEATURE_BETS
        share = column_weight / len(signs) / len(bets)
        channels += [(index, sign, bet, share) for sign in signs for bet in bets]
    column, sign, bet, weight = map(np.array, zip(*channels))
    return column, sign, bet, weight / weight.sum()


def _payoffs(bet: float, ranks: np.ndarray, m: int, risk: float) -> np.ndarray:
    """Return a bet's payoff in each bin, scaled so that its true mean is seldom over 1.

    The edges come from one reference of m, so the true probabilities of the bins are not quite the
    nominal ones. They follow a Dirichlet distribution, whatever the data. The payoffs are divided by
    a mean that, by Chernoff's bound, their true mean exceeds with a probability of at most `risk`.
    """
    from scipy.optimize import brentq, minimize_scalar

    bounds = np.concatenate([[m + 1], ranks, [0]])
    bin_sizes = -np.diff(bounds)
    payoffs = -np.diff((bounds / (m + 1)) ** bet) * (m + 1) / bin_sizes

    def log_bound_over_risk(mean: float) -> float:
        gains = (payoffs - mean) / (payoffs.max() - mean)
        log_bound = minimize_scalar(
            lambda t: -bin_sizes @ np.log1p(-t * gains), bounds=(0, 1), method="bounded"
        ).fun
        return float(log_bound - np.log(risk))

    almost_largest = payoffs.max() * (1 - 1e-3)
    if log_bound_over_risk(almost_largest) < 0:
        return payoffs / brentq(log_bound_over_risk, 1.0, almost_largest)
    # The reference is too small for any bin to pay more than 1.
    return payoffs / payoffs.max()


def _simulated_threshold(
    factors: np.ndarray, weight: np.ndarray, m: int, ert: float, bound: float, seed: int
) -> float:
    """Return the lowest threshold whose simulated run length is safely over `ert`, or else `bound`.

    `factors` holds the likelihood ratios of the reference's own rows, with shape (n_rows, n_channels).
    """
    n_runs = int(np.clip(_SIMULATED_STEPS / ert, _FEWEST_RUNS, _MOST_RUNS))
    target = _target_run_length(ert, n_runs, len(factors))
    horizon = int(_HORIZON * ert)
    weight = weight.astype(np.float32)

    candidates = np.geomspace(_LOWEST_THRESHOLD, bound, _CANDIDATES)
    pilot = _mean_run_lengths(factors, weight, m, candidates, _PILOT_RUNS, horizon, seed)
    candidates = candidates[: np.searchsorted(pilot, target * _PILOT_MARGIN) + 1]

    run_lengths = _mean_run_lengths(factors, weight, m, candidates, n_runs, horizon, seed)
    long_enough = candidates[run_lengths >= target]
    return float(long_enough[0]) if len(long_enough) else bound


def _target_run_length(ert: float, n_runs: int, n_rows: int) -> float:
    """Return the mean run length that a simulation must reach, for the true one to reach `ert`."""
    # Run lengths are about exponential, so their mean has a relative error of 1 / sqrt(n_runs). The
    # allowance is 2.5 such errors, and 3% more.
    for_sampling_error = 1.03 + 2.5 / np.sqrt(n_runs)
    # New rows are more varied than the simulated ones, the more so the longer a run is beside their
    # number. The allowance for that is empirical.
    run_share = ert / n_rows
    for_new_rows = 1 + 6.5 * run_share * max(run_share, 0.1)
    return ert * for_sampling_error * for_new_rows


@njit(cache=True, nogil=True)
def _factors(
    rows: np.ndarray, column: np.ndarray, sign: np.ndarray, edges: np.ndarray, payoffs: np.ndarray
) -> np.ndarray:
    """Return each row's likelihood ratio in each channel, with shape (n_rows, n_channels)."""
    out = np.empty((len(rows), len(column)), np.float32)
    for row in range(len(rows)):
        for channel in range(len(column)):
            value = sign[channel] * rows[row, column[channel]]
            edges_passed = 0
            for edge in edges[channel]:
                if value > edge:
                    edges_passed += 1
            out[row, channel] = payoffs[channel, edges_passed]
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _mean_run_lengths(
    factors: np.ndarray,
    weight: np.ndarray,
    m: int,
    thresholds: np.ndarray,
    n_runs: int,
    horizon: int,
    seed: int,
) -> np.ndarray:
    """Simulate the mean time to pass each of the ascending `thresholds`. Runs end at `horizon`.

    Ranks against one reference of m depend on each other exactly as draws from a Polya urn do. So at
    time t, a run repeats one of its own earlier rows with probability t / (m + t).
    """
    np.random.seed(seed)
    total_times = np.zeros(len(thresholds))
    history = np.empty(horizon, np.int64)
    for _ in range(n_runs):
        sums = np.zeros(len(weight), np.float32)
        n_passed = 0
        for t in range(horizon):
            pick = np.random.randint(m + t)
            history[t] = history[pick - m] if pick >= m else np.random.randint(len(factors))
            row = factors[history[t]]
            statistic = np.float32(0)
            for channel in range(len(sums)):
                sums[channel] = max(sums[channel], np.float32(1)) * row[channel]
                statistic += weight[channel] * sums[channel]
            while n_passed < len(thresholds) and statistic > thresholds[n_passed]:
                total_times[n_passed] += t + 1
                n_passed += 1
            if n_passed == len(thresholds):
                break
        total_times[n_passed:] += horizon
    return total_times / n_runs
