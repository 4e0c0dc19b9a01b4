"""The reference's signals, and the tests of a batch against them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..images.labels import UNKNOWN
from ..images.spool import MAX_IMAGES
from ..stats import counts, ks, pooled, tails
from ..stats.paths import SMALLEST_P
from .families import (
    COUNTS_WEIGHT,
    EXTREME_WEIGHT,
    FAMILIES,
    POOLED_WEIGHT,
    TAIL_WEIGHT,
    is_ks_only,
)
from .table import Signals

_LABELLED = ("label", "predicted", "confidence", "perception")

Test = tuple[str, str]  # A family, and a kind of test.


class Verdict(NamedTuple):
    """Each family's p-value, adjusted for every test of every family; and the effect size."""

    families: dict[str, float]
    distance: float

    @property
    def p_val(self) -> float:
        return min(self.families.values())

    @property
    def strongest(self) -> str:
        return min(self.families, key=self.families.__getitem__)

    def is_drift(self, p_val: float, min_distance: float) -> bool:
        return self.p_val < p_val and (self.distance >= min_distance or "frozen" in self.families)


class Reference:
    """Never changes: an update gives a new one. `seen` counts all images ever offered to it.

    `labelled` holds what the accuracy estimate needs of the labelled rows, and outlives updates.
    """

    def __init__(
        self,
        rows: Signals,
        families: list[str],
        tolerances: dict[str, float],
        kept: np.ndarray | None = None,
        seen: int | None = None,
        labelled: Signals | None = None,
    ) -> None:
        self.rows = rows.only(name for name in rows.columns if name not in ("name", "fingerprint"))
        self.families, self.tolerances, self.kept = families, tolerances, kept
        self.seen = seen or len(rows)
        self.ks_families = [name for name in families if FAMILIES[name].ks]
        pooling = [] if is_ks_only(families) else families
        self._pooled = [(name, kind) for name in pooling for kind in FAMILIES[name].pooled]
        self._sorted: dict[str, np.ndarray] = {}
        if labelled is None:
            known = rows["label"] != UNKNOWN if "label" in rows.columns else slice(0)
            labelled = rows.only(name for name in _LABELLED if name in rows.columns).take(known)
        self.labelled = labelled

    def of(
        self, rows: Signals, seen: int | None = None, labelled: Signals | None = None
    ) -> Reference:
        """The same tests against other rows."""
        return Reference(rows, self.families, self.tolerances, self.kept, seen, labelled)

    @property
    def accuracy(self) -> float | None:
        rows = self.labelled
        return float((rows["predicted"] == rows["label"]).mean()) if len(rows) else None

    def test(self, batch: Signals, seed: int = 0) -> Verdict:
        """A weighted Bonferroni combination of exact tests."""
        n, m = len(batch), len(self.rows)
        weights = self._weights(n)
        distances = {
            name: self.distances(name, batch) for name in {*self.ks_families, "perception"}
        }
        found = {
            (name, "ks"): ks.p_value(distances[name].max(), n, m) * distances[name].size
            for name in self.ks_families
        }
        if "classes" in self.families:
            found["classes", "counts"] = counts.p_values(
                self._class_counts, self.class_counts(batch)
            )[1]
        if "outliers" in self.families:
            above = tails.at_least(
                self.sorted("score")[0], batch["score"], self.tolerances["score"]
            )
            found["outliers", "tail"] = tails.p_value(above, m)
            found["outliers", "extreme"] = (above.min() + 1) * n / (n + m)
        adjusted = [(test[0], p / weights[test]) for test, p in found.items() if test in weights]
        if self._pooled:
            each = self._pool.p_values(self._dealt(batch, seed), seed) / weights["all", "pooled"]
            adjusted += zip((name for name, _ in self._pooled), each)
        families = dict.fromkeys(self.families, 1.0)
        for name, p in adjusted:
            families[name] = min(families[name], max(float(p), SMALLEST_P))
        return Verdict(families, float(distances["perception"].max()))

    def smallest_p(self, n: int) -> float:
        """A floor under the p-value of any batch of `n`."""
        m = len(self.rows)
        apart = math.exp(math.lgamma(n + 1) + math.lgamma(m + 1) - math.lgamma(n + m + 1))
        floors = {
            "counts": apart,
            "tail": apart,
            "extreme": n / (n + m),
            "pooled": pooled.smallest_p(n, m),
        }
        return min(
            (2 * apart * self.rows[name][0].size if kind == "ks" else floors[kind]) / weight
            for (name, kind), weight in self._weights(n).items()
        )

    def _weights(self, n: int) -> dict[Test, float]:
        """They depend on the sizes alone, never on the data."""
        weights = {(name, "ks"): FAMILIES[name].ks for name in self.ks_families}
        if self._pooled:
            weights["all", "pooled"] = POOLED_WEIGHT * len(self._pooled)
        if "classes" in self.families:
            weights["classes", "counts"] = COUNTS_WEIGHT * min(n / 50, 1)
        if "outliers" in self.families:
            weights["outliers", "tail"] = TAIL_WEIGHT
            # One image can only be evidence enough where the reference far outnumbers the batch.
            if n == 1 or len(self.rows) >= 200 * n:
                weights["outliers", "extreme"] = EXTREME_WEIGHT * max(10 / n, 1) ** 1.5
        total = sum(weights.values())
        return {test: weight / total for test, weight in weights.items()}

    def sorted(self, name: str) -> np.ndarray:
        if name not in self._sorted:
            self._sorted[name] = ks.presort(self.rows[name].reshape(len(self.rows), -1))
        return self._sorted[name]

    def distances(self, name: str, batch: Signals) -> np.ndarray:
        """A family's KS distances, in the shape of one image's signals."""
        flat = ks.distances(
            self.sorted(name), batch[name].reshape(len(batch), -1), self.tolerances[name]
        )
        return flat.reshape(batch[name].shape[1:])

    def columns(self, name: str, batch: Signals) -> tuple[np.ndarray, np.ndarray]:
        """A family's KS distances and their unadjusted p-values."""
        distances = self.distances(name, batch)
        return distances, ks.p_values(distances.ravel(), len(batch), len(self.rows)).reshape(
            distances.shape
        )

    def conformal(self, signals: Signals) -> np.ndarray:
        return tails.conformal(self.sorted("score")[0], signals["score"], self.tolerances["score"])

    def class_index(self, signals: Signals) -> np.ndarray:
        """Each predicted class's place among the tested classes. The others share one more place."""
        if self.kept is None:
            return signals["predicted"]
        return np.where(
            np.isin(signals["predicted"], self.kept),
            np.searchsorted(self.kept, signals["predicted"]),
            len(self.kept),
        )

    def class_counts(self, signals: Signals) -> np.ndarray:
        return np.bincount(
            self.class_index(signals), minlength=self.rows["perception"].shape[1] + 1
        )

    @cached_property
    def _class_counts(self) -> np.ndarray:
        return self.class_counts(self.rows)

    def _pooled_columns(self, signals: Signals) -> dict[str, np.ndarray]:
        return {
            name: 3 * expit(signals["perception"]) if name == "classes" else signals[name]
            for name, _ in self._pooled
        }

    def _dealt(self, signals: Signals, seed: int) -> np.ndarray:
        """The pooled test's rows, in a random order that does not depend on the order given."""
        order = np.random.default_rng(seed).permutation(
            np.argsort(signals["digest"], kind="stable")
        )
        rows = np.hstack(list(self._pooled_columns(signals).values()))[order]
        return rows.clip(-pooled.CLIP, pooled.CLIP, out=rows)

    @cached_property
    def _pool(self) -> pooled.Pool:
        widths = {
            name: rows.shape[1] for name, rows in self._pooled_columns(self.rows.take([0])).items()
        }
        stops = dict(zip(widths, np.cumsum(list(widths.values())).tolist()))
        statistics = [
            pooled.Statistic(
                stops[name] - widths[name], stops[name], kind == "peak", self.tolerances[name]
            )
            for name, kind in self._pooled
        ]
        return pooled.Pool(self._dealt(self.rows, 1), statistics)

    def updated(self, batch: Signals, rule: dict[str, int], seed: int) -> Reference:
        """With a batch added by {"last": N} or {"reservoir_sampling": N}. New rows have no labels."""
        ((name, size),) = rule.items()
        unknown = np.full(len(batch), UNKNOWN)
        batch = Signals({**batch.columns, "label": unknown, "group": unknown})
        if name == "last":
            # Shuffled, so that a batch sorted by class does not leave class by class.
            batch = batch.take(np.random.default_rng([seed, self.seen]).permutation(len(batch)))
            rows = Signals.concatenate([self.rows, batch]).take(slice(-size, None))
        else:
            rows = _merged(self.rows, self.seen, batch, size, seed)
        return self.of(rows, self.seen + len(batch), self.labelled)


def _merged(kept: Signals, seen: int, new: Signals, size: int, seed: int) -> Signals:
    """A uniform sample, in order, of the `seen` images that `kept` is a sample of, and `new`."""
    rng = np.random.default_rng([seed, seen])
    size = min(size, len(kept) + len(new))
    fresh = max(rng.hypergeometric(len(new), min(seen, 10**9 - 1), size), size - len(kept))
    picks = ((kept, size - fresh), (new, fresh))
    return Signals.concatenate(
        part.take(np.sort(rng.permutation(len(part))[:count])) for part, count in picks
    )


def sample(parts: Iterable[Signals], seed: int, size: int = MAX_IMAGES) -> Signals:
    """A uniform sample of at most `size` images from a stream, in order and in bounded memory."""
    waiting: list[Signals] = []
    kept, seen = None, 0
    for part in chain(parts, [None]):
        waiting += [] if part is None else [part]
        if waiting and (part is None or sum(map(len, waiting)) >= size // 2):
            new, waiting = Signals.concatenate(waiting), []
            kept = _merged(new.take(slice(0)) if kept is None else kept, seen, new, size, seed)
            seen += len(new)
    assert kept is not None
    return kept
