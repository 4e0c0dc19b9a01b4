"""Makes a new condition normal, from its signals alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..calibration.periods import FEWEST_PERIODS, real_order
from ..cautions import caution
from ..diagnosis.fault_scores import ceiling_of
from ..images.spool import MAX_IMAGES
from ..signals.families import FAMILIES
from ..signals.table import Signals
from ..table import Table
from .reference import Reference, as_rows, labelled_of, picture_of
from .reference_set import ReferenceSet
from .settings import Settings
from .updates import sample, updated

# Fewer could vouch for almost anything. A feed's condition borrows from the first.
FEWEST_IMAGES = {"independent": 30, "periods": 10}
MOST_CONDITIONS = 16  # Each one adds a test to every batch.
# The share of separate images that place their condition, and are never tested against.
_CENTRING = 0.2
_MOST_LENT, _MOST_PIECES = 4000, 50  # They bound the memory and the time.
_MOST_WIDENING = 3  # Wider fault scores would pass gross faults.


def accepted(
    normal: ReferenceSet, signals: Signals, mean: np.ndarray | None, settings: Settings
) -> ReferenceSet:
    """With the condition of these images, whose displayed mean is `mean`.

    Where they are like one that is normal already, they join it: a second, smaller one would only
    vouch for faint faults.
    """
    first, rng = normal.first, np.random.default_rng(settings.seed)
    new = usable(first, signals, settings.seed, rng)
    for k, baseline in enumerate(normal.conditions):
        scaled = baseline.scale(new)
        if baseline.test(scaled, settings).status == "normal":
            unheld = scaled.take(~np.isin(scaled["digest"], baseline.rows["digest"]))
            joined = updated(baseline, unheld, {"last": MAX_IMAGES}, settings.seed)
            return normal.with_condition(k, joined)
    if first.periods:
        new = _since_change(normal, new, first.periods.span, settings)
    if len(normal.conditions) >= MOST_CONDITIONS:
        raise ValueError(
            f"Expected at most {MOST_CONDITIONS} conditions, and this would be one more. Fit again, on "
            "images from all that are still normal."
        )
    worth = len(new)
    if periods := first.periods:
        worth = -(-len(new) // round(1 / periods.density))
        if (count := len(new) / periods.span) < FEWEST_PERIODS:
            caution(
                f"These images are worth {count:.1g} of the reference's periods, too few to show how the new "
                f"condition varies, so it may alarm more often than p_val. Accept {FEWEST_PERIODS} or more "
                "together once you have them."
            )
    baseline = replace(condition_of(first, new, worth, rng), picture=picture_of(mean, first.scenes))
    return normal.with_condition(len(normal.conditions), baseline)


def condition_of(first: Reference, new: Signals, worth: int, rng: np.random.Generator) -> Reference:
    """From `usable` images. Those of a feed are `worth` so many of the first condition's rows."""
    centring = len(new) if first.periods else round(_CENTRING * len(new))
    baseline = replace(first, scaler=first.scaler.centred_on(new.take(slice(centring))))
    rows = as_rows(baseline.scale(new.thinned(worth)))
    labelled, periods = labelled_of(rows), first.periods
    if periods:
        rows = rows.with_columns({"held_out": np.ones(len(rows), bool)})
        rows = Table.concatenate([_lent(first, rows, rng), rows])
        periods = replace(periods, count=periods.count * len(rows) / len(first.rows))
    else:
        rows = rows.take(slice(centring, None))
    return replace(
        baseline,
        rows=rows,
        periods=periods,
        ceiling=ceiling_of(rows),
        labelled=labelled,
        picture=None,
        seen=len(rows),
    )


def usable(
    first: Reference, signals: Signals, seed: int, rng: np.random.Generator, fewest: int = 0
) -> Signals:
    """In their real order for periods, and otherwise one of each draw, shuffled."""
    if first.periods and first.is_too_short:
        raise ValueError(
            "Expected a reference that shows its own variation, before another is accepted beside it. "
            f"{first.periods.shortfall}"
        )
    new = signals if first.periods else sample([signals], seed)[0]
    new = new.take(~first.is_known(new))
    if first.scenes.is_featureless(new).all():
        new = new.take(slice(0))
    elif first.periods:
        new = new.take(real_order(new, first.scenes)[-MAX_IMAGES:])
    else:
        new = new.take(rng.permutation(first.scenes.draws(new, copies=True).counted))
    fewest = fewest or FEWEST_IMAGES[first.calibration]
    if len(new) < fewest:
        raise ValueError(
            f"Expected at least {fewest} separate images, not all blank, that the detector was not fitted "
            f"on, got {len(new)} (of {len(signals)}). Pass more images of the new condition."
        )
    return new


def _since_change(normal: ReferenceSet, new: Signals, span: float, settings: Settings) -> Signals:
    """Less the periods that are normal as it is, so that "the last three days" give one condition."""
    pieces = np.array_split(np.arange(len(new)), int(np.clip(len(new) / span, 1, _MOST_PIECES)))
    strange = [at for at in pieces if normal.test(new.take(at), settings).verdict.fired]
    return new.take(np.concatenate(strange)) if strange else new


def _lent(first: Reference, own: Table, rng: np.random.Generator) -> Table:
    """A few periods cannot show how periods differ, so the first condition lends that.

    Each of its stretches is centred on another that is as long as `own`, as later images will be on
    `own`. Where `own` varies more than a stretch does about its own centre, they are widened to match.
    """
    old = first.rows.take(slice(-_MOST_LENT, None))
    length = min(len(own), max(len(old) // 2, 1))
    count = len(old) // length
    stretch = np.minimum(np.arange(len(old)) // length, count - 1)
    partner = (np.arange(count) + rng.integers(1, max(count, 2), count)) % count

    def means(values: np.ndarray) -> np.ndarray:
        sums = np.add.reduceat(values, np.arange(count) * length)
        return sums / np.bincount(stretch).reshape(-1, *[1] * (values.ndim - 1)).astype(np.float32)

    def widening(values: np.ndarray, new: np.ndarray, is_score: bool = False) -> np.ndarray:
        """A few frames may understate one column, so a family widens as a whole too."""
        within = np.square(values - means(values)[stretch]).mean(0) + 1e-3
        each, whole = new.var(0) / within, new.var(0).mean() / within.mean()
        return np.sqrt(
            each.clip(1, _MOST_WIDENING**2) if is_score else np.maximum(each, max(whole, 1))
        )

    def centred(on: np.ndarray) -> Table:
        columns = {
            f.name: f.of(own).mean(0)
            + widening(f.of(old), f.of(own)) * (f.of(old) - means(f.of(old))[on])
            for f in measured
        }
        return first.scaler.scored(old.with_columns(columns), for_periods=True)

    measured = [f for f in FAMILIES.values() if f.name in old and f.source != "baseline"]
    as_fitted = first.scaler.scored(old, for_periods=True)
    as_own, as_later = centred(stretch), centred(partner[stretch])
    columns = {f.name: f.of(as_later) for f in measured}
    for name in (f.column or f.name for f in FAMILIES.values() if f.is_score):
        if name in old:
            # The scores are cross-fitted, so they take only the change that the centring makes.
            later = old[name] + as_later[name] - as_fitted[name]
            centre, offset = later.mean(0), own[name].mean(0) - as_own[name].mean(0)
            factor = widening(as_own[name], own[name], is_score=True)
            columns[name] = centre + offset + factor * (later - centre)
    rest = own.take(np.arange(len(old)) % len(own))
    return rest.with_columns({**columns, "held_out": old["held_out"]})
