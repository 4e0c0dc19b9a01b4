"""The exact tests of independent images against a reference of such."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..signals.families import FAULTS, is_ks_only
from ..signals.family import Family
from ..stats import counts, ks, log_ranks, pooled, tails
from ..stats.significance import SMALLEST_P, simes
from ..table import Table
from .batch import BatchOutcome, BatchTest, ScaledBatch
from .marginals import Marginals
from .weights import DEFAULT_WEIGHTS, Weights

# The next three constants move shares toward the tests that have power at a batch's size. They depend on
# the sizes alone, so the tests stay exact.
_FULL_COUNTS_SIZE = 50  # Class counts say little in a smaller batch, and get a smaller share.
# One extreme image can be evidence enough only where the reference outnumbers the batch by this factor.
_EXTREME_RATIO = 200
_SMALL_BATCH = 10  # The further a batch lies under this size, the larger that image's share.
# The frames that repeat a unit get a share in proportion to their number, up to this one.
_MAX_REPEATS_SHARE = 0.5


class _Shares(NamedTuple):
    """Shares of the false-alarm rate that add up to 1: by family and kind of test, and the pooled test's."""

    single: dict[tuple[Family, str], float]
    pooled: float


class ExactTest(BatchTest):
    """Combines exact two-sample tests on each family by a weighted Bonferroni rule.

    On images that are exchangeable with the reference's rows, the least adjusted p-value is under any
    level with a probability of at most that level.
    """

    def __init__(
        self,
        marginals: Marginals,
        families: Sequence[Family],
        weights: Mapping[str, Weights] = DEFAULT_WEIGHTS,
    ) -> None:
        self.marginals = marginals
        self.families = families
        self.weights = weights
        # The statistics of the permutation test, each with its share.
        self._pooled: dict[tuple[Family, str], float] = {}
        if not is_ks_only(families):
            for family in families:
                for kind, share in weights[family.name].pooled.items():
                    self._pooled[family, kind] = share

    def run(self, batch: ScaledBatch, p_val: float, seed: int) -> BatchOutcome:
        """Test one image of each unit exactly, and look for a fault in the others too."""
        counted = batch.counted
        n, m = len(counted), len(self.marginals.rows)
        if n == 0:
            p_values = dict.fromkeys((family.name for family in self.families), 1.0)
        elif n == len(batch.signals):
            p_values = self.p_values(batch.signals, seed)
        else:
            p_values = self.p_values(batch.signals.take(counted), seed)

        p_values, repeats_alarm = self._with_repeats(p_values, batch, p_val)
        evidence = np.flatnonzero(~batch.is_known) if repeats_alarm else counted
        cautions = []
        if 2 * n > m:
            cautions.append(
                f"The batch ({n} images) is large beside the reference ({m}). The false-alarm rate holds "
                "on average over references, but this one's chance quirks will show in every such batch."
            )
        can_alarm = n > 0 and self.smallest_p(n) < p_val
        return BatchOutcome(p_values, evidence, counted if n else evidence, can_alarm, cautions)

    def p_values(self, signals: Table, seed: int = 0) -> dict[str, float]:
        """Return each family's adjusted p-value, for scaled signals of independent images."""
        shares = self._shares(len(signals))
        adjusted = [
            (family, self._p_value(family, kind, signals) / share)
            for (family, kind), share in shares.single.items()
        ]
        if self._pooled:
            of_statistics = self._pool.p_values(self._pooled_rows(signals, seed), seed)
            for (family, _), p in zip(self._pooled, of_statistics):
                adjusted.append((family, p / shares.pooled))

        least = dict.fromkeys((family.name for family in self.families), 1.0)
        for family, p in adjusted:
            least[family.name] = min(least[family.name], max(float(p), SMALLEST_P))
        return least

    def smallest_p(self, n: int) -> float:
        """Return a lower bound on the adjusted p-value of any batch of `n` images."""
        m = len(self.marginals.rows)
        # The probability that the batch lies wholly on one given side of the reference.
        apart = math.exp(math.lgamma(n + 1) + math.lgamma(m + 1) - math.lgamma(n + m + 1))
        shares = self._shares(n)
        bounds = [pooled.smallest_p(n, m) / shares.pooled] if self._pooled else []
        for (family, kind), share in shares.single.items():
            width = self._widths[family]
            by_kind = {
                "ks": 2 * apart * width,
                "counts": apart,
                "tail": apart * width,
                "ranks": apart,
                "extreme": n / (n + m) * width,
            }
            bounds.append(by_kind[kind] / share)
        return min(bounds)

    def _with_repeats(
        self, p_values: dict[str, float], batch: ScaledBatch, p_val: float
    ) -> tuple[dict[str, float], bool]:
        """Add a test of the scores of every image in a unit of several, and say whether it alarms.

        So a fault is found in any frame of a held scene, though the scene counts only once.
        """
        unit = batch.units.of_image
        repeats = np.flatnonzero((np.bincount(unit)[unit] > 1) & ~batch.is_known)
        if FAULTS not in self.families or not len(repeats):
            return p_values, False

        share = min(len(repeats) / len(batch.signals), _MAX_REPEATS_SHARE)
        p_values = {name: min(p / (1 - share), 1.0) for name, p in p_values.items()}
        scores = [family for family in self.families if family.is_score]
        signals = batch.signals.take(repeats)
        alarms = False
        for family in scores:
            of_images = self.marginals.score_p_values(family, signals)
            p = float(simes(of_images)) * len(scores) / share
            p_values[family.name] = min(p_values[family.name], p)
            alarms = alarms or p < p_val
        return p_values, alarms

    def _p_value(self, family: Family, kind: str, signals: Table) -> float:
        """Return one test's p-value, adjusted for the family's columns only."""
        marginals = self.marginals
        n, m = len(signals), len(marginals.rows)
        if kind == "ks":
            distance = marginals.largest_distance(family, signals)
            return ks.p_value(distance, n, m) * self._widths[family]
        if kind == "counts":
            _, overall = counts.p_values(self._class_counts, marginals.class_counts(signals))
            return overall

        # For each score and image, how many of the reference's rows score at least as high.
        tolerance = marginals.tolerances[family.name]
        columns = zip(marginals.sorted(family), family.tested(signals).T)
        above = np.array([tails.at_least(old, new, tolerance) for old, new in columns])
        if kind == "extreme":
            return (above.min() + 1) * n / (n + m) * len(above)
        if kind == "ranks":
            shares = self._rank_shares(family)
            return min(
                log_ranks.p_value(each, m) / share
                for each, share in zip(above, shares / shares.sum())
            )
        return tails.p_value(above, m)

    def _shares(self, n: int) -> _Shares:
        """Divide the false-alarm rate among the tests, for a batch of `n` images."""
        factors = {"counts": min(n / _FULL_COUNTS_SIZE, 1), "extreme": 0.0}
        if n == 1 or len(self.marginals.rows) >= _EXTREME_RATIO * n:
            factors["extreme"] = max(_SMALL_BATCH / n, 1) ** 1.5
        single = {
            (family, kind): share * factors.get(kind, 1)
            for family in self.families
            for kind, share in self.weights[family.name].exact.items()
        }
        single |= {(family, "ranks"): self._rank_shares(family).sum() for family in self.families}
        of_pooled = sum(self._pooled.values())
        total = sum(single.values()) + of_pooled
        in_use = {test: share / total for test, share in single.items() if share > 0}
        return _Shares(in_use, of_pooled / total)

    def _rank_shares(self, family: Family) -> np.ndarray:
        """Return the share of the log-rank test on each of a family's columns. Most families have none."""
        return np.array(self.weights[family.name].ranks[: self._widths[family]])

    @cached_property
    def _class_counts(self) -> np.ndarray:
        return self.marginals.class_counts(self.marginals.rows)

    @cached_property
    def _widths(self) -> dict[Family, int]:
        """Each family's number of columns."""
        one_row = self.marginals.rows.take([0])
        return {family: family.tested(one_row).size for family in self.families}

    @cached_property
    def _pooled_families(self) -> list[Family]:
        return list(dict.fromkeys(family for family, _ in self._pooled))

    def _pooled_rows(self, signals: Table, seed: int) -> np.ndarray:
        """Return the pooled test's rows, in a random order that does not depend on the order given."""
        by_digest = np.argsort(signals["digest"], kind="stable")
        order = np.random.default_rng(seed).permutation(by_digest)
        rows = np.hstack([family.tested(signals) for family in self._pooled_families])[order]
        return rows.clip(-pooled.CLIP, pooled.CLIP, out=rows)

    @cached_property
    def _pool(self) -> pooled.Pool:
        """The reference's side of the permutation test, with the columns that each statistic reads."""
        widths = [self._widths[family] for family in self._pooled_families]
        stops = dict(zip(self._pooled_families, np.cumsum(widths).tolist()))
        statistics = []
        for family, kind in self._pooled:
            start = stops[family] - self._widths[family]
            tolerance = self.marginals.tolerances[family.name]
            statistics.append(pooled.Statistic(start, stops[family], kind == "peak", tolerance))
        return pooled.Pool(self._pooled_rows(self.marginals.rows, seed=1), statistics)
