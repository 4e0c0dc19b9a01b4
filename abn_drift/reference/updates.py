"""Gives a baseline other rows, and keeps all that is fitted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np

from ..calibration.periods import arrange
from ..calibration.scenes import Scenes
from ..cautions import caution
from ..diagnosis.fault_scores import ceiling_of, is_plainly_faulty
from ..images.labels import UNKNOWN
from ..images.spool import MAX_IMAGES
from ..signals.families import FOR_PERIODS
from ..signals.table import Signals
from ..table import Table
from .reference import Reference, as_rows, labelled_of, picture_of
from .scaler import template_of

T = TypeVar("T", bound=Table)


def replaced(
    baseline: Reference, signals: Signals, seen: int, mean: np.ndarray | None, seed: int
) -> Reference:
    """With an encoder's signals, a sample of `seen` images, as its reference.

    Images that were fitted on stay only in periods, where the baseline holds their cross-fitted rows.
    Without labels, they leave the accuracy estimate to the old ones. `mean` is their displayed mean.
    """
    old = baseline.rows
    row_of = dict(zip(old["digest"].tolist(), range(len(old)))) if baseline.periods else {}
    own = np.array([row_of.get(digest, -1) for digest in signals["digest"].tolist()])
    usable = (own >= 0) | ~baseline.is_known(signals)
    density = len(signals) / seen
    signals, own = signals.take(usable), own[usable]
    _require(len(signals))
    scenes = Scenes.fit(signals, len(set(signals["label"]) - {UNKNOWN}), seed)
    arranged = arrange(signals, scenes, lambda: signals["predicted"], density, seed)
    scaling = replace(baseline.scaler, template=template_of(signals))
    rows = as_rows(scaling(signals, for_periods=True))
    rows = rows.with_columns({"held_out": np.ones(len(rows), bool)})
    if (own >= 0).any():
        picks = np.where(own >= 0, len(rows) + own, np.arange(len(rows)))
        rows = Table.concatenate([rows, old]).take(picks).with_columns({"label": rows["label"]})
    if arranged:
        rows = rows.take(arranged.order)
        _require(int(rows["held_out"].sum()))
        if arranged.periods.shortfall:
            caution(arranged.periods.shortfall)
    else:
        counted = np.sort(scenes.draws(signals, copies=True).counted)
        counted = np.random.default_rng(seed).permutation(counted[own[counted] < 0])
        _require(len(counted))
        rows = rows.take(counted).without([*(family.name for family in FOR_PERIODS), "held_out"])
    labelled = labelled_of(rows)
    return replace(
        baseline,
        rows=rows,
        periods=arranged.periods if arranged else None,
        scaler=scaling,
        scenes=scenes,
        ceiling=ceiling_of(rows),
        labelled=labelled if len(labelled) else baseline.labelled,
        picture=picture_of(mean, scenes),
        seen=len(rows),
    )


def _require(count: int) -> None:
    if count < 2:
        raise ValueError(
            "Expected at least 2 separate images that the detector was not fitted on, got "
            f"{count}. Pass more, from other scenes or groups."
        )


def updated(baseline: Reference, scaled: Table, rule: dict[str, int], seed: int) -> Reference:
    """With a batch added by {"last": N} or {"reservoir_sampling": N}. New rows have no labels.

    Plainly faulty images are never added, so a slow fault cannot carry the reference along.
    """
    ((name, size),) = rule.items()
    stride = round(1 / baseline.periods.density) if baseline.periods else 1
    batch = scaled.take(np.flatnonzero(~is_plainly_faulty(scaled, baseline.ceiling))[::stride])
    return _added(baseline, as_rows(batch), name, size, seed)


def followed(baseline: Reference, signals: Signals) -> Reference:
    """With its oldest rows replaced by frames that are spaced like them, and known to be no fault."""
    if not baseline.periods:
        signals = signals.take(np.sort(baseline.scenes.draws(signals).counted))
    return _added(baseline, as_rows(baseline.scale(signals)), "last", len(baseline.rows), 0)


def thinned(baseline: Reference, most: int) -> Reference:
    """With at most so many rows, evenly spaced."""
    step, periods = -(-len(baseline.rows) // most), baseline.periods
    if step == 1:
        return baseline
    periods = periods and replace(periods, density=periods.density / step)
    return replace(
        baseline, rows=baseline.rows.take(np.arange(0, len(baseline.rows), step)), periods=periods
    )


def _added(baseline: Reference, batch: Table, name: str, size: int, seed: int) -> Reference:
    periods, seen = baseline.periods, baseline.seen
    if not len(batch):
        return baseline
    batch = batch.with_columns(
        {"label": np.full(len(batch), UNKNOWN), "held_out": np.ones(len(batch), bool)}
    )
    if name == "reservoir_sampling" and periods:
        span = max(round(periods.span * periods.density), 1)
        rows = _merged_runs(baseline.rows, seen, batch, int(size), seed, span)
    elif name == "reservoir_sampling":
        rows = _merged(baseline.rows, seen, batch, size, seed)
    else:
        if not periods:  # Shuffled, so that a batch sorted by class does not leave class by class.
            batch = batch.take(np.random.default_rng([seed, seen]).permutation(len(batch)))
        rows = Table.concatenate([baseline.rows, batch]).take(slice(-int(size), None))
    if periods:
        if rows["held_out"].sum() < 2:
            return baseline
        periods = replace(periods, count=periods.count * len(rows) / len(baseline.rows))
    return replace(baseline, rows=rows, periods=periods, seen=seen + len(batch))


def _merged(kept: T, seen: int, new: T, size: int, seed: int) -> T:
    """A uniform sample, in order, of the `seen` images that `kept` is a sample of, and `new`."""
    rng = np.random.default_rng([seed, seen])
    size = min(size, len(kept) + len(new))
    fresh = max(rng.hypergeometric(len(new), min(seen, 10**9 - 1), size), size - len(kept))
    picks = ((kept, size - fresh), (new, fresh))
    return Table.concatenate(
        part.take(np.sort(rng.permutation(len(part))[:count])) for part, count in picks
    )


def _merged_runs(kept: T, seen: int, new: T, size: int, seed: int, span: int) -> T:
    """The same, but images come and go in stretches of up to `span`, so that runs stay whole."""
    rng = np.random.default_rng([seed, seen])

    def chances(rows: Table) -> np.ndarray:
        return rng.random(-(-len(rows) // span)).repeat(span)[: len(rows)]

    new = new.take(chances(new) < size / (seen + len(new))).take(slice(size))
    staying = np.argsort(chances(kept), kind="stable")[: size - len(new)]
    return Table.concatenate([kept.take(np.sort(staying)), new])


def sample(parts: Iterable[T], seed: int, size: int = MAX_IMAGES) -> tuple[T, int]:
    """A uniform sample of a stream's images, in order and in bounded memory; and their number."""
    waiting: list[T] = []
    kept, seen = None, 0
    for part in chain(parts, [None]):
        waiting += [] if part is None else [part]
        if waiting and (part is None or sum(map(len, waiting)) >= size // 2):
            new, waiting = Table.concatenate(waiting), []
            kept = _merged(new.take(slice(0)) if kept is None else kept, seen, new, size, seed)
            seen += len(new)
    assert kept is not None
    return kept, seen
