"""The exact tests of independent images against a reference of such."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..signals.families import OUTLIERS, POOLED_SHARE, Family, answer_of, is_ks_only
from ..stats import counts, ks, pooled, tails
from ..stats.paths import SMALLEST_P
from ..table import Table

Test = tuple[Family | None, str]  # The pooled test belongs to no one family.


class ExactTest:
    """A reference's scaled rows, with each family's columns sorted when first needed."""

    def __init__(self, rows: Table, families: Sequence[Family], tolerances: dict[str, float]):
        self.rows, self.families, self.tolerances = rows, families, tolerances
        pooling = [] if is_ks_only(families) else families
        self._pooled = [(family, kind) for family in pooling for kind in family.pooled]
        self._sorted: dict[Family, np.ndarray] = {}

    def p_values(self, batch: Table, seed: int = 0) -> dict[str, float]:
        """Each family's p-value, adjusted for all by a weighted Bonferroni combination."""
        found = dict.fromkeys((family.name for family in self.families), 1.0)
        for (family, kind), share in self._shares(len(batch)).items():
            if family:
                each = [(family, self._p_value(family, kind, batch))]
            else:
                p_values = self._pool.p_values(self._dealt(batch, seed), seed)
                each = list(zip((family for family, _ in self._pooled), p_values))
            for family, p in each:
                found[family.name] = min(found[family.name], max(float(p / share), SMALLEST_P))
        return found

    def _p_value(self, family: Family, kind: str, batch: Table) -> float:
        n, m = len(batch), len(self.rows)
        if kind == "ks":
            return ks.p_value(self.largest_distance(family, batch), n, m) * self._widths[family]
        if kind == "counts":
            return counts.p_values(self._class_counts, self.class_counts(batch))[1]
        columns = zip(self.sorted(family), family.tested(batch).T)
        above = [tails.at_least(old, new, self.tolerances[family.name]) for old, new in columns]
        if kind == "extreme":
            return (np.min(above) + 1) * n / (n + m) * len(above)
        return tails.p_value(np.array(above), m)

    def smallest_p(self, n: int) -> float:
        """A floor under the p-value of any batch of `n`."""
        m = len(self.rows)
        apart = math.exp(math.lgamma(n + 1) + math.lgamma(m + 1) - math.lgamma(n + m + 1))
        floors = {"ks": 2 * apart, "counts": apart, "tail": apart, "extreme": n / (n + m)}
        return min(
            (
                floors[kind] * (1 if kind == "counts" else self._widths[family])
                if family
                else pooled.smallest_p(n, m)
            )
            / share
            for (family, kind), share in self._shares(n).items()
        )

    def _shares(self, n: int) -> dict[Test, float]:
        """They depend on the sizes alone, never on the data."""
        # One image can only be evidence enough where the reference far outnumbers the batch.
        outnumbered = n == 1 or len(self.rows) >= 200 * n
        factors = {"counts": min(n / 50, 1), "extreme": outnumbered * max(10 / n, 1) ** 1.5}
        shares: dict[Test, float] = {
            (family, kind): share * factors.get(kind, 1)
            for family in self.families
            for kind, share in family.exact.items()
        }
        shares[None, "pooled"] = POOLED_SHARE * len(self._pooled)
        total = sum(shares.values())
        return {test: share / total for test, share in shares.items() if share}

    def sorted(self, family: Family) -> np.ndarray:
        if family not in self._sorted:
            self._sorted[family] = ks.presort(family.tested(self.rows))
        return self._sorted[family]

    def largest_distance(self, family: Family, batch: Table) -> float:
        tolerance = self.tolerances[family.name]
        return float(ks.largest_distance(self.sorted(family), family.tested(batch), tolerance))

    def distances(self, family: Family, batch: Table) -> np.ndarray:
        """A family's KS distances, in the shape of one image's signals."""
        flat = ks.distances(self.sorted(family), family.tested(batch), self.tolerances[family.name])
        return flat.reshape(family.of(batch).shape[1:])

    def columns(self, family: Family, batch: Table) -> tuple[np.ndarray, np.ndarray]:
        """A family's KS distances and their unadjusted p-values."""
        distances = self.distances(family, batch)
        p_values = ks.p_values(distances.ravel(), len(batch), len(self.rows))
        return distances, p_values.reshape(distances.shape)

    def conformal(self, batch: Table) -> np.ndarray:
        """The rank of each image's outlier score, as a p-value."""
        scores = OUTLIERS.tested(batch)[:, 0]
        return tails.conformal(self.sorted(OUTLIERS)[0], scores, self.tolerances[OUTLIERS.name])

    def extrapolated(self, family: Family, batch: Table) -> np.ndarray:
        """Each image's p-value on a family of scores. Beyond the reference's range, it is modelled."""
        columns = zip(self.sorted(family), family.tested(batch).T)
        each = [tails.extrapolated(old, new, self.tolerances[family.name]) for old, new in columns]
        return np.min(each, axis=0) * len(each)

    def class_counts(self, signals: Table) -> np.ndarray:
        classes = answer_of(self.rows).of(self.rows).shape[1]
        return np.bincount(signals["class"], minlength=classes + 1)

    @cached_property
    def _class_counts(self) -> np.ndarray:
        return self.class_counts(self.rows)

    @cached_property
    def _widths(self) -> dict[Family, int]:
        return {family: family.tested(self.rows.take([0])).size for family in self.families}

    def _dealt(self, signals: Table, seed: int) -> np.ndarray:
        """The pooled test's rows, in a random order that does not depend on the order given."""
        order = np.random.default_rng(seed).permutation(
            np.argsort(signals["digest"], kind="stable")
        )
        rows = np.hstack([family.tested(signals) for family in dict(self._pooled)])[order]
        return rows.clip(-pooled.CLIP, pooled.CLIP, out=rows)

    @cached_property
    def _pool(self) -> pooled.Pool:
        widths = {family: self._widths[family] for family, _ in self._pooled}
        stops = dict(zip(widths, np.cumsum(list(widths.values())).tolist()))
        statistics = [
            pooled.Statistic(
                stops[f] - widths[f], stops[f], kind == "peak", self.tolerances[f.name]
            )
            for f, kind in self._pooled
        ]
        return pooled.Pool(self._dealt(self.rows, 1), statistics)
