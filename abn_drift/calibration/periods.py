"""Finds whether images come in periods (days, lots, clips), and how long those are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..cautions import caution
from ..images import context
from ..images.labels import UNKNOWN
from ..images.times import DAY
from ..signals.families import FAMILIES
from ..signals.identity import IDENTITY
from ..stats import dependence
from ..stats.whitening import Whitening
from ..table import Table
from .scenes import Scenes, few_kinds

# Student's t needs about this many periods before its tail is light enough to find a faint fault,
ENOUGH_PERIODS = 8
# and with fewer than this, only a gross one can alarm.
FEWEST_PERIODS = 4
MIN_DISTINCT_IMAGES = 40  # The test of dependence has little power on fewer.
_SMALL = 4  # Images in a group: fewer make no run.
_WHITENING_ROWS = 4000


@dataclass(frozen=True)
class Periods:
    """A reference's `count` periods of about `span` images, which its "groups", "days" or "order" gave.

    The largest has `longest` images. A held scene lasts `scene` images on average, and at most
    `longest_scene`. `density` is the share of the feed's images that the reference kept.
    """

    source: str
    count: float
    span: float
    longest: int
    scene: int
    longest_scene: int
    density: float = 1.0

    def __str__(self) -> str:
        what = {"groups": "stated groups", "days": "days", "order": "runs, found from their order,"}
        return f"The images come in {self.count:.0f} {what[self.source]} of about {self.span:.0f} images."

    def worth(self, scene_lengths: np.ndarray, group_lengths: np.ndarray) -> np.ndarray:
        """The longest of the reference's runs that a run with such a scene or group may stand beside.

        One that outlasts any in the reference is still one draw, however long it goes on.
        """
        as_group = np.where(group_lengths > self.longest, self.longest, np.inf)
        return np.where(scene_lengths > self.longest_scene, self.scene, as_group)

    @property
    def shortfall(self) -> str | None:
        """What a reference that is too short to show its own variation needs."""
        missing = ENOUGH_PERIODS - self.count
        if missing < 0.5:
            return None
        mend = " If they are only sorted by kind, label or shuffle them." * (self.source == "order")
        effect = "faint faults will be missed"
        if self.count < FEWEST_PERIODS:
            effect = "a result without an alarm is unknown"
        return (
            f"The reference is too short to show its own variation, so {effect}. {self} Add "
            f"{missing:.0f} more such periods, or about {missing * self.span:,.0f} images.{mend}"
        )


class Arrangement(NamedTuple):
    """The indices of the images in their real order, and the number of each one's period."""

    order: np.ndarray
    period: np.ndarray
    periods: Periods


def describe(periods: Periods | None) -> str:
    return str(periods) if periods else "The images are independent of each other."


def arrange(
    signals: Table,
    scenes: Scenes,
    predict: Callable[[], np.ndarray | None],
    density: float,
    seed: int,
    warn: Callable[[str], Any] = caution,
) -> Arrangement | None:
    """None if the images are independent, once copies count once. `predict` gives their classes."""
    order = real_order(signals, scenes)
    rows = signals.only([*context.CONTEXT[1:], "digest", "fingerprint", "contrast"]).take(order)
    group = _numbered(rows["group"]) if rows["group"][0] != UNKNOWN else np.arange(len(rows))
    sizes = np.bincount(group)
    # Many small groups, such as two views of each part, are draws that the exact test can take.
    are_small = len(sizes) >= MIN_DISTINCT_IMAGES and np.square(sizes).sum() < _SMALL * len(rows)
    if len(sizes) < len(rows) and not are_small:
        labels = rows["label"]
        if (
            1 < _numbered(labels)[-1] + 1 <= 2 * len(np.unique(labels))
        ):  # Sorted by class, not time.
            dealt = np.random.default_rng(seed).permutation(len(sizes))[group]
            order, group = order[np.argsort(dealt, kind="stable")], np.sort(dealt)
        return _arranged(signals, scenes, order, group, "groups", density)

    features = _features(signals)[order]
    is_original = scenes.originals(rows) == np.arange(len(rows))
    originals = np.flatnonzero(is_original & (np.diff(group, prepend=-1) > 0))
    tested = originals if len(originals) >= MIN_DISTINCT_IMAGES else np.arange(len(rows))
    telling = np.zeros(features.shape[1], bool)
    for strata, warning in _strata(rows, predict, order, seed):
        scores = dependence.normal_scores(features[tested], strata[tested], seed)
        columns = dependence.dependent_columns(scores, strata[tested], seed)
        if not columns.any():
            if warning:
                warn(warning)
            return None
        telling |= columns

    if np.isfinite(rows["time"]).all():
        day = _numbered(rows["time"] // DAY)
        if FEWEST_PERIODS <= day[-1] + 1 <= len(day) / 2:
            return _arranged(signals, scenes, order, day, "days", density)
        if day[-1] + 1 < FEWEST_PERIODS and np.ptp(rows["time"]):
            warn(
                f"The reference covers {day[-1] + 1} day(s), so it cannot show how days differ. If "
                f"they do, add {ENOUGH_PERIODS - day[-1] - 1} more."
            )
    scores = dependence.normal_scores(features[:, telling], rows["label"], seed)
    span = dependence.span(scores)
    period = dependence.boundaries(scores, min(span, max(len(rows) // 6, 1)))
    return _arranged(signals, scenes, order, period, "order", density, span)


def real_order(signals: Table, scenes: Scenes) -> np.ndarray:
    """The indices by group and time, less those of exact copies that do not follow their original."""
    order = context.in_order(signals)
    digests = signals["digest"][order]
    stretch = _numbered(digests)
    _, first, same = np.unique(digests, True, True)
    return order[(stretch == stretch[first[same]]) | scenes.is_featureless(signals)[order]]


def _strata(
    rows: Table, predict: Callable[[], np.ndarray | None], order: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, str]]:
    """The kinds that could explain an order, the cheapest first, each with its warning."""
    yield rows["label"], ""
    if rows["label"][0] != UNKNOWN:
        return
    predicted = predict()
    if predicted is not None and (kinds := dependence.sorted_kinds(predicted[order])) is not None:
        yield kinds, ""
    if (kinds := few_kinds(rows, seed)) is not None:
        yield (
            kinds,
            f"The reference is {kinds[-1] + 1} runs of near-identical images. They are taken as separate "
            "parts sorted by kind. If they are held scenes, clean batches will alarm: record more scenes.",
        )


def _features(signals: Table) -> np.ndarray:
    """The pixel signals, whitened as the tests will see them, which brings out faint differences."""
    parts, step = [], -(-len(signals) // _WHITENING_ROWS)
    for family in FAMILIES.values():
        if family.source in ("pixels", "function") and family.runs and family.name in signals:
            values = family.of(signals)
            # Whitening makes few rows equally far apart, whatever their order.
            mixes = family.mixed and len(values) >= 4 * values.shape[1]
            parts.append(Whitening.fit(values[::step], mixes)(values))
    return np.hstack(parts)


def _numbered(values: np.ndarray) -> np.ndarray:
    """From 0, and one more at each change."""
    return np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])


def _arranged(
    signals: Table,
    scenes: Scenes,
    order: np.ndarray,
    period: np.ndarray,
    source: str,
    density: float,
    span: float = 0,
) -> Arrangement:
    sizes = np.bincount(period)
    span = span or float(np.square(sizes).sum() / len(period))  # The size of a typical image's.
    held = np.bincount(scenes.numbers(signals.only(IDENTITY).take(order)))
    lengths = (max(sizes.max(), span), held.mean(), held.max())
    longest, scene, longest_scene = (round(length / density) for length in lengths)
    count = len(order) / span if source == "order" else len(sizes)
    periods = Periods(source, count, span / density, longest, scene, longest_scene, density)
    return Arrangement(order, period, periods)
