"""Finds out whether images are independent or come in periods, and how long those are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..cautions import caution
from ..images.labels import UNKNOWN
from ..images.times import DAY
from ..signals.families import FAMILIES
from ..signals.identity import IDENTITY
from ..stats import dependence
from ..stats.whitening import Whitening
from ..table import Table
from . import groups
from .base import Arrangement
from .fingerprints import few_kinds
from .independent import Independent
from .periodic import Periodic
from .periods import ENOUGH_PERIODS, MIN_PERIODS, Periods, number_streaks, real_order
from .scenes import Scenes
from .weights import DEFAULT_WEIGHTS

MIN_DISTINCT_IMAGES = 40  # The test of dependence has little power on fewer.
_MIN_GROUP_SIZE = 4  # Smaller groups make no runs.
# Groups are sorted by class, and not by time, if each class makes at most this many streaks on average.
_STREAKS_PER_CLASS = 2
_MIN_IMAGES_PER_DAY = 2  # With fewer on average, days are no periods.
# Images are cut into at least about this many periods, however slowly they change.
_MIN_FOUND_PERIODS = 6
_MAX_WHITENED = 4000  # This many rows are enough for a whitening that only serves this search.
# Decorrelating makes few rows equally far apart, whatever their order. So it needs this many per column.
_ROWS_PER_COLUMN = 4


class _FoundPeriods(NamedTuple):
    """The images' indices in order, the period of each of those, and what showed the periods.

    `span` is their typical length in rows, where that was estimated rather than counted.
    """

    order: np.ndarray
    period: np.ndarray
    source: str
    span: float | None = None


def arrange(
    signals: Table,
    scenes: Scenes,
    predict: Callable[[], np.ndarray | None],
    density: float,
    seed: int,
    warn: Callable[[str], Any] = caution,
) -> Arrangement:
    """Find how images depend on each other, and so which calibration they need.

    Stated groups are periods, unless they are many and small, or their images are no more alike than
    others. Otherwise the images are independent, unless neighbours are more alike than their classes
    explain. Then the periods are their days, or failing those, stretches that the likeness itself marks.

    Parameters
    ----------
    signals : Table
        The raw pixel signals, identity and context of n images.
    scenes : Scenes
    predict : callable
        Returns each image's predicted class, or None if there is no classifier. It may be slow, and is
        called only if needed.
    density : float
        The share of the feed's frames that these are, evenly spaced.
    seed : int
    warn : callable
        Takes each warning for the user.
    """
    predict = cache(predict)
    ignores_groups = _are_groups_unrelated(signals, predict)
    if ignores_groups:
        signals = groups.ungrouped(signals)
    order = real_order(signals, scenes)
    rows = signals.only(["time", "group", "label", "digest", "fingerprint", "contrast"]).take(order)
    is_grouped = rows["group"][0] != UNKNOWN
    group = number_streaks(rows["group"]) if is_grouped else np.arange(len(rows))

    if _are_periods(group):
        found = _by_group(order, group, rows["label"], seed)
    else:
        features = _whitened_pixels(signals)[order]
        strata = _explanations_of_order(rows, order, predict, seed)
        dependent = _dependent_columns(features, _distinct(rows, group, scenes), strata, seed, warn)
        if not dependent.any():
            units = scenes.units(signals, copies=True)
            calibration = Independent(ignores_groups=ignores_groups)
            return Arrangement(calibration, units.representatives, units.of_image)
        by_day = _by_day(order, rows["time"], warn)
        found = by_day or _by_likeness(order, features[:, dependent], rows["label"], seed)

    block = np.full(len(signals), -1)  # A copy that is left out of the order lies in no period.
    block[found.order] = found.period
    return Arrangement(Periodic(_measure(found, signals, scenes, density)), found.order, block)


def _are_groups_unrelated(signals: Table, predict: Callable[[], np.ndarray | None]) -> bool:
    """Return whether the stated groups were tested, and their images were no more alike than others."""

    def classes() -> Iterator[np.ndarray]:
        yield signals["label"]
        if signals["label"][0] == UNKNOWN and (predicted := predict()) is not None:
            yield predicted

    if not groups.can_be_tested(signals["group"]):
        return False
    return groups.may_be_unrelated(_whitened_pixels(signals), classes(), signals["group"])


def _are_periods(group: np.ndarray) -> bool:
    """Return whether stated groups are periods, given each image's group, numbered from 0.

    Many small groups, such as two views of each part, are not. The exact test takes those as units.
    """
    sizes = np.bincount(group)
    if len(sizes) == len(group):
        return False
    return len(sizes) < MIN_DISTINCT_IMAGES or _typical_size(sizes) >= _MIN_GROUP_SIZE


def _typical_size(sizes: np.ndarray) -> float:
    """Return the size of the part that an image lies in, on average over the images."""
    return float(np.square(sizes).sum() / sizes.sum())


def _by_group(order: np.ndarray, group: np.ndarray, labels: np.ndarray, seed: int) -> _FoundPeriods:
    """Take the stated groups as periods.

    If they are sorted by class they are shuffled, because each fold would otherwise lack a class.
    """
    n_streaks = number_streaks(labels)[-1] + 1
    if 1 < n_streaks <= _STREAKS_PER_CLASS * len(np.unique(labels)):
        group = np.random.default_rng(seed).permutation(group[-1] + 1)[group]
        return _FoundPeriods(order[np.argsort(group, kind="stable")], np.sort(group), "groups")
    return _FoundPeriods(order, group, "groups")


def _by_day(
    order: np.ndarray, times: np.ndarray, warn: Callable[[str], Any]
) -> _FoundPeriods | None:
    """Take the calendar days as periods. Return None if times are missing, or the days too few or short."""
    if not np.isfinite(times).all():
        return None
    day = number_streaks(times // DAY)
    n_days = day[-1] + 1
    if MIN_PERIODS <= n_days <= len(day) / _MIN_IMAGES_PER_DAY:
        return _FoundPeriods(order, day, "days")
    if n_days < MIN_PERIODS and np.ptp(times) > 0:
        warn(
            f"The reference covers {n_days} day(s), so it cannot show how days differ. If "
            f"they do, add {ENOUGH_PERIODS - n_days} more."
        )
    return None


def _by_likeness(
    order: np.ndarray, features: np.ndarray, labels: np.ndarray, seed: int
) -> _FoundPeriods:
    """Cut the images into periods of about the length over which their features stay alike."""
    scores = dependence.normal_scores(features, labels, seed)
    span = dependence.span(scores)
    length = min(span, max(len(order) // _MIN_FOUND_PERIODS, 1))
    return _FoundPeriods(order, dependence.boundaries(scores, length), "order", span)


def _distinct(rows: Table, group: np.ndarray, scenes: Scenes) -> np.ndarray:
    """Return the positions of the rows that neither copy another nor continue a group, if enough do."""
    is_original = scenes.originals(rows) == np.arange(len(rows))
    starts_group = np.diff(group, prepend=-1) > 0
    distinct = np.flatnonzero(is_original & starts_group)
    return distinct if len(distinct) >= MIN_DISTINCT_IMAGES else np.arange(len(rows))


def _dependent_columns(
    features: np.ndarray,
    tested: np.ndarray,
    explanations: Iterator[tuple[np.ndarray, str | None]],
    seed: int,
    warn: Callable[[str], Any],
) -> np.ndarray:
    """Return a mask of the columns in which neighbours are alike. It is all False if strata explain that."""
    dependent = np.zeros(features.shape[1], bool)
    for strata, warning in explanations:
        scores = dependence.normal_scores(features[tested], strata[tested], seed)
        columns = dependence.dependent_columns(scores, strata[tested], seed)
        if not columns.any():
            if warning:
                warn(warning)
            return columns
        dependent |= columns
    return dependent


def _explanations_of_order(
    rows: Table, order: np.ndarray, predict: Callable[[], np.ndarray | None], seed: int
) -> Iterator[tuple[np.ndarray, str | None]]:
    """Yield the strata by which independent images might be sorted, the cheapest first.

    Each comes with the warning that is due if it turns out to explain the order.
    """
    yield rows["label"], None
    if rows["label"][0] != UNKNOWN:
        return
    predicted = predict()
    kinds = None if predicted is None else dependence.sorted_kinds(predicted[order])
    if kinds is not None:
        yield kinds, None
    kinds = few_kinds(rows, seed)
    if kinds is not None:
        warning = (
            f"The reference is {kinds[-1] + 1} runs of near-identical images. They are taken as separate "
            "parts sorted by kind. If they are held scenes, clean batches will alarm: record more scenes."
        )
        yield kinds, warning


def _whitened_pixels(signals: Table) -> np.ndarray:
    """Return the tested pixel signals, whitened as in the tests, which brings out a faint likeness."""
    step = math.ceil(len(signals) / _MAX_WHITENED)
    parts = []
    for name, family in FAMILIES.items():
        is_tested = name in DEFAULT_WEIGHTS and name in signals
        if is_tested and family.source in ("pixels", "function"):
            values = family.of(signals)
            has_enough_rows = len(values) >= _ROWS_PER_COLUMN * values.shape[1]
            whitening = Whitening.fit(values[::step], family.decorrelated and has_enough_rows)
            parts.append(whitening(values))
    return np.hstack(parts)


def _measure(found: _FoundPeriods, signals: Table, scenes: Scenes, density: float) -> Periods:
    """Count the periods, and give their lengths and those of the held scenes in frames of the feed."""
    sizes = np.bincount(found.period)
    span = found.span or _typical_size(sizes)
    scene_lengths = np.bincount(scenes.numbers(signals.only(IDENTITY).take(found.order)))
    return Periods(
        found.source,
        count=len(found.order) / span if found.span else len(sizes),
        span=span / density,
        longest=round(max(sizes.max(), span) / density),
        scene=round(scene_lengths.mean() / density),
        longest_scene=round(scene_lengths.max() / density),
        density=density,
    )
