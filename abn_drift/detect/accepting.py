"""Makes a new condition normal, from its signals alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..images.spool import MAX_IMAGES
from ..signals.families import FAMILIES, Family
from ..signals.table import Signals
from ..table import Table
from .baseline import Baseline, as_rows, ceiling_of, labelled_of, picture_of
from .normal import Normal
from .options import Settings
from .periods import real_order
from .references import sample, updated

FEWEST_IMAGES = 10  # Fewer could vouch for almost anything.
MOST_CONDITIONS = 16  # Each one adds a test to every batch.
_CENTRING = (
    0.2  # The share of separate images that place their condition, and are never tested against.
)
_MOST_LENT = 4000


def accepted(
    normal: Normal, signals: Signals, mean: np.ndarray | None, settings: Settings
) -> Normal:
    """With the condition of these images, whose displayed mean is `mean`.

    Where they are like one that is normal already, they join it: a second, smaller one would only
    vouch for faint faults.
    """
    first, seed = normal.first, settings.seed
    rng = np.random.default_rng(seed)
    if not first.periods:
        signals = sample([signals], seed)[0]
    new = signals.take(~first.is_known(signals))
    if len(new) and first.periods:
        every = round(1 / first.periods.density)
        new = new.take(real_order(new, first.scenes)[::every][-MAX_IMAGES:])
    elif len(new):
        new = new.take(rng.permutation(first.scenes.draws(new, copies=True).counted))
    if len(new) < FEWEST_IMAGES:
        raise ValueError(
            f"Expected at least {FEWEST_IMAGES} separate images that the detector was not fitted on, "
            f"got {len(new)} (of {len(signals)}). Pass more images of the new condition."
        )
    for k, baseline in enumerate(normal.conditions):
        scaled = baseline.scale(new)
        if baseline.test(scaled, settings).status == "normal":
            unheld = scaled.take(~np.isin(scaled["digest"], baseline.rows["digest"]))
            return normal.with_condition(k, updated(baseline, unheld, {"last": MAX_IMAGES}, seed))
    if len(normal.conditions) >= MOST_CONDITIONS:
        raise ValueError(
            f"Expected at most {MOST_CONDITIONS} conditions, and this would be one more. Fit again, on "
            "images from all that are still normal."
        )
    centring = len(new) if first.periods else round(_CENTRING * len(new))
    baseline = replace(first, scaling=first.scaling.centred_on(new.take(slice(centring))))
    rows = as_rows(baseline.scale(new))
    labelled, periods = labelled_of(rows), first.periods
    if periods:
        rows = rows.with_columns({"held_out": np.ones(len(rows), bool)})
        rows = Table.concatenate([_lent(first, rows, rng), rows])
        periods = replace(periods, count=periods.count * len(rows) / len(first.rows))
    else:
        rows = rows.take(slice(centring, None))
    baseline = replace(
        baseline,
        rows=rows,
        periods=periods,
        ceiling=ceiling_of(rows),
        labelled=labelled,
        picture=picture_of(mean, first.scenes),
        seen=len(rows),
    )
    return normal.with_condition(len(normal.conditions), baseline)


def _lent(first: Baseline, own: Table, rng: np.random.Generator) -> Table:
    """A few periods cannot show how periods differ, so the first condition lends that.

    Each of its stretches is centred on another that is as long as `own`, as later images will be on
    `own`. Its spread is widened to that of `own`, where that is wider.
    """
    old = first.rows.take(slice(-_MOST_LENT, None))
    length = min(len(own), max(len(old) // 2, 1))
    count = len(old) // length
    stretch = np.minimum(np.arange(len(old)) // length, count - 1)
    partner = (np.arange(count) + rng.integers(1, max(count, 2), count)) % count

    def means(values: np.ndarray) -> np.ndarray:
        sums = np.add.reduceat(values, np.arange(count) * length)
        return sums / np.bincount(stretch).reshape(-1, *[1] * (values.ndim - 1)).astype(np.float32)

    def widening(family: Family) -> float:
        values = family.of(old)
        within = np.square(values - means(values)[stretch]).mean()
        return float(np.sqrt(max(family.of(own).var(0).mean() / (within + 1e-3), 1)))

    measured = [f for f in FAMILIES.values() if f.name in old and f.source != "baseline"]
    moved = old.with_columns(
        {
            f.name: f.of(own).mean(0)
            + widening(f) * (f.of(old) - means(f.of(old))[partner[stretch]])
            for f in measured
        }
    )
    # The scores are cross-fitted, so they take only the change that this makes.
    before, after = (first.scaling.scored(rows, for_periods=True) for rows in (old, moved))
    columns = {f.name: f.of(moved) for f in measured}
    for family in (f for f in FAMILIES.values() if f.is_score and (f.column or f.name) in old):
        columns[family.column or family.name] = (
            family.of(old) + family.of(after) - family.of(before)
        )
    rest = own.take(np.arange(len(old)) % len(own))
    return rest.with_columns({**columns, "held_out": old["held_out"]})
