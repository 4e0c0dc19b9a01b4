"""All that is normal for one feed: the reference's condition, and any that were accepted beside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ..signals.table import Signals
from ..stats.pooled import CLIP
from ..stats.switching import Discriminant
from ..table import Table
from .reference import CONDITION, Reference
from .settings import Settings
from .verdict import Verdict

T = TypeVar("T", bound=Table)

_STRANGE_SHARE = 0.05  # Of a batch. Clean images look strange far less often.
_SAMPLE = 2000  # Of each condition's rows, to learn where it lies.
# Images expected in the wrong part of a batch. Fewer add less than this to its chance of a false alarm.
_MIXED_UP = 0.01
_MOST_MIXED = 10_000  # Rows of a reference that is made for one batch.


class Comparison(NamedTuple):
    """A verdict, the condition that it is against, and each image on the scale of its own condition."""

    condition: int
    baseline: Reference
    scaled: Signals
    verdict: Verdict


@dataclass(frozen=True)
class ReferenceSet:
    """Each condition has a baseline of its own. Their scalings differ only in where they are centred."""

    conditions: Sequence[Reference]

    @property
    def first(self) -> Reference:
        return self.conditions[0]

    def with_condition(self, index: int, baseline: Reference) -> ReferenceSet:
        """In place of one, or after the last."""
        return ReferenceSet([*self.conditions[:index], baseline, *self.conditions[index + 1 :]])

    def test(self, signals: Signals, settings: Settings) -> Comparison:
        """A batch is normal if it is like one condition or a mixture, or if each image is like its own.

        An alarm needs all those tests to fail, so it is no likelier than in the one that is true. But a
        condition with little power cannot vouch for images that look strange in it too.
        """
        views = self.scale(signals)
        each = [
            Comparison(k, baseline, view, baseline.test(view, settings))
            for k, (baseline, view) in enumerate(zip(self.conditions, views))
        ]
        if len(each) == 1:
            return each[0]
        route = self.route(views[0], np.zeros(len(views)))
        own = each[route[0]] if (route == route[0]).all() else self._by_part(views, route, settings)
        doubted = self.strange_in_each(views, route).mean(0) >= _STRANGE_SHARE
        vouching = [own, *(judged for judged in each if not doubted[judged.condition])]
        tested = [judged for judged in vouching if judged.verdict.status != "unknown"] or [own]
        best = max(tested, key=lambda judged: judged.verdict.p_val)
        if not best.verdict.fired:
            return best
        if not own.verdict.fired:  # Too few for their own condition to tell.
            return own
        for mixed in () if self.first.periods else self._as_mixtures(views, doubted, settings):
            if mixed.status == "normal":
                return own._replace(verdict=mixed)
            tested += [own._replace(verdict=mixed)] * bool(mixed.fired)
        best = max(tested, key=lambda judged: judged.verdict.p_val)
        verdict = replace(
            own.verdict,
            is_drift=all(judged.verdict.is_drift for judged in tested),
            distance=min(judged.verdict.distance for judged in tested),
            families=best.verdict.families,
            fired=best.verdict.fired,
        )
        return own._replace(verdict=verdict)

    def strange_in_each(self, views: Sequence[Table], route: np.ndarray) -> np.ndarray:
        """For each image and condition, whether it looks strange there as well as in its own."""
        flags = np.column_stack(
            [b.diagnoser.looks_strange(v) for b, v in zip(self.conditions, views)]
        )
        return flags & flags[np.arange(len(route)), route][:, None]

    def _by_part(self, views: list[Signals], route: np.ndarray, settings: Settings) -> Comparison:
        """The strangest part's verdict, with Bonferroni's correction."""
        parts = {k: np.flatnonzero(route == k) for k in np.unique(route).tolist()}
        strict = replace(settings, p_val=settings.p_val / len(parts))
        found = {k: self.conditions[k].test(views[k].take(at), strict) for k, at in parts.items()}
        k = min(found, key=lambda k: (found[k].status == "unknown", found[k].p_val))
        shown = [k] if found[k].fired else list(found)
        verdict = replace(
            found[k],
            threshold=settings.p_val,
            families={name: min(p * len(parts), 1.0) for name, p in found[k].families.items()},
            evidence=np.sort(np.concatenate([parts[j][found[j].evidence] for j in shown])),
            n_images=len(route),
            n_counted=sum(part.n_counted for part in found.values()),
        )
        return Comparison(k, self.conditions[k], merged(views, route), verdict)

    def _as_mixtures(
        self, views: list[Signals], doubted: np.ndarray, settings: Settings
    ) -> Iterator[Verdict]:
        """Against the conditions' rows in the shares that the batch could have, if images get mixed up.

        Parts that are sorted wrongly are like neither condition, and the exact tests would see that.
        """
        rng = np.random.default_rng(settings.seed)
        errors = 1 - self._discriminant.confusion.diagonal()
        orders = [rng.permutation(len(baseline.rows)) for baseline in self.conditions]
        for shares in self._discriminant.shares(self._positions(views[0]), rng):
            total = 1 / max(*(shares / list(map(len, orders))), 1 / _MOST_MIXED)
            k, counts = int(shares.argmax()), np.rint(shares * total).astype(int)
            is_mixed = np.count_nonzero(counts) > 1 and len(views[0]) * shares @ errors > _MIXED_UP
            if is_mixed and not doubted[k]:
                picks = (self._rows(j).take(orders[j][:n]) for j, n in enumerate(counts))
                rows = self.on_scale(Table.concatenate(picks), k)
                yield self.conditions[k].testing_against(rows).test(views[k], settings)

    def scale(self, signals: Signals) -> list[Signals]:
        """An encoder's signals as each condition takes them."""
        views = [baseline.scale(signals) for baseline in self.conditions]
        if len(views) == 1:
            return views
        return [v.with_columns({CONDITION: np.full(len(v), k)}) for k, v in enumerate(views)]

    def route(self, scaled: Table, odds: np.ndarray) -> np.ndarray:
        """Each image's condition, from the first's scale. `odds` carries over from those before."""
        return self._discriminant.follow(self._positions(scaled), odds)

    def possible(self, scaled: Table) -> np.ndarray:
        """For each image and condition, whether it could be from there, on the first's scale."""
        return self._discriminant.possible(self._positions(scaled))

    def on_scale(self, scaled: T, k: int) -> T:
        """From the scales of the images' own conditions to that of one."""
        if CONDITION not in scaled:
            return scaled
        moved = {
            name: scaled[name] + (each - each[k])[scaled[CONDITION]]
            for name, each in self._offsets.items()
        }
        return self.first.scaler.scored(scaled.with_columns(moved))

    @cached_property
    def _offsets(self) -> dict[str, np.ndarray]:
        """By family, each condition's centre on the first's scale."""
        return {
            name: whitening(np.array([b.scaler.whitenings[name].mean for b in self.conditions]))
            for name, whitening in self.first.scaler.whitenings.items()
        }

    def _positions(self, scaled: Table) -> np.ndarray:
        """Along the way from the first condition to each other. No one column may outweigh the rest."""
        return sum(  # type: ignore[return-value]
            scaled[name].clip(each.min(0) - CLIP, each.max(0) + CLIP) @ each[1:].T.astype(float)
            for name, each in self._offsets.items()
        )

    @cached_property
    def _discriminant(self) -> Discriminant:
        samples = (self._rows(k).thinned(_SAMPLE) for k in range(len(self.conditions)))
        return Discriminant.fit([self._positions(self.on_scale(rows, 0)) for rows in samples])

    def _rows(self, k: int) -> Table:
        rows = self.conditions[k].rows
        return rows.with_columns({CONDITION: np.full(len(rows), k)})


def merged(views: Sequence[Signals], route: np.ndarray) -> Signals:
    """Each image as the view that `route` gives it."""
    if len(views) == 1:
        return views[0]
    return Signals.concatenate(views).take(route * len(route) + np.arange(len(route)))
