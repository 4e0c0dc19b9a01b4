"""The calibration of images that come in periods: days, lots or clips."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..images.spool import MAX_IMAGES
from ..signals.families import FAULTS, MOVES, PATCHES, STANDOUT
from ..signals.family import Family, Shape
from ..stats import tails
from ..stats.runs import upper_tail
from ..stats.sequential import Alarm
from ..table import Table
from .base import Arrangement, Calibration
from .marginals import Marginals
from .periods import ENOUGH_PERIODS, MIN_PERIODS, Periods, real_order
from .regions import Region, patch_region
from .runs import RunTest
from .sampling import merge_stretches
from .scenes import Scenes
from .sliding import SlidingRuns
from .split import FOLDS, MAX_FITTED, Fold, Split, choose_stratified, require_images
from .synthetic import synthesize_rows

_MAX_WHITENED = 2 * MAX_FITTED  # Frames of one period are alike, so a whitening takes more of them.
# About this share of the rows is left to a fold, beside its own and their neighbours.
_FOLD_SHARE = 0.75
_MAX_PIECES = 50  # Accepted images are tested in at most this many periods, which bounds the time.
_EXTREME = 3  # A whitened value is extreme beyond this many standard deviations.
# The spread of runs is estimated only where the reference holds this many that do not overlap.
_MIN_SEPARATE_RUNS = 4
# Most of the reference's runs straddle two periods and average them, whereas a batch may be one whole
# period. A run with a share s in one period has s**2 + (1 - s)**2 of a period's variance, which is 2/3
# on average. This factor on a variance makes up for that.
_WHOLE_PERIOD_INFLATION = 1.5


@dataclass(frozen=True)
class Periodic(Calibration[RunTest]):
    """The images of one period resemble each other, so a batch is a run, and is compared with runs.

    Every image is a row, since periods are scarce. The scaler is cross-fitted by period instead.
    """

    periods: Periods

    name = "periods"
    is_exchangeable = False
    cross_fits = True
    extra_families = (PATCHES, MOVES)
    # A new condition takes its variation from the first, so a few frames will do.
    min_accepted = 10

    @property
    def description(self) -> str:
        return str(self.periods)

    @property
    def shortfall(self) -> str | None:
        return self.periods.shortfall

    @property
    def n_stated_groups(self) -> float | None:
        return self.periods.count if self.periods.source == "groups" else None

    @property
    def is_too_short(self) -> bool:
        return self.periods.count < MIN_PERIODS

    @property
    def span(self) -> float:
        return self.periods.span

    @property
    def spacing(self) -> int:
        return round(1 / self.periods.density)

    def split(
        self,
        arrangement: Arrangement,
        classes: np.ndarray,
        train_share: float,
        max_training: int,
        sampled: np.ndarray | None,
        seed: int,
    ) -> Split:
        """Train the network on some whole periods, and scale each stretch by a fit to the others."""
        order = arrangement.order
        period = arrangement.block[order]
        share = min(train_share, max_training / len(order))
        training = order[_training_rows(period, classes[order], share, seed)]

        rng = np.random.default_rng(seed)
        everything = np.arange(len(order))
        folds = []
        for fitted, own in [*_cross_fitting(period), (everything, everything[:0])]:
            whitened = np.sort(rng.permutation(fitted)[:_MAX_WHITENED])
            folds.append(Fold(order[whitened], order[fitted], order[own]))
        return Split(training, folds, n_effective=min(int(_FOLD_SHARE * len(order)), _MAX_WHITENED))

    def batch_test(
        self, rows: Table, marginals: Marginals, families: Sequence[Family], trained_here: bool
    ) -> RunTest:
        if FAULTS in families:
            families = [*families, *(f for f in self.extra_families if f.name in rows)]
        if STANDOUT.name in rows:
            families = [*families, STANDOUT]
        return RunTest(rows, families, self.weights, self.periods, trained_here)

    def sequential_test(
        self, batch_test: RunTest, ert: float, seed: int, alarm: Alarm | None
    ) -> SlidingRuns:
        return SlidingRuns(batch_test, ert)

    def column_tests(
        self, marginals: Marginals, family: Family, batch: Table
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each column the p-value of a t-test of its mean against the reference's own runs.

        The p-value of a Kolmogorov-Smirnov test would take the frames to be independent, and so would
        be tiny on a healthy day. The degrees of freedom count the separate runs in the reference.
        """
        old = family.tested(marginals.rows).astype(float)
        new = family.tested(batch).astype(float)
        as_rows = new[:: self.spacing]  # The batch, as far apart as the reference's rows lie.
        error = math.sqrt(_WHOLE_PERIOD_INFLATION) * self.standard_error(old, as_rows)
        error = np.maximum(error, marginals.tolerances[family.name])  # Rounding is not drift.
        t_values = np.abs(new.mean(0) - old.mean(0)) / error

        n_separate_runs = len(old) / max(self.periods.rows_per_period, len(as_rows))
        degrees = np.full(len(t_values), max(n_separate_runs - 1, 1))
        distances = marginals.distances(family, batch)
        return distances, 2 * upper_tail(t_values, degrees).reshape(distances.shape)

    def instance_p_values(self, old: np.ndarray, new: np.ndarray, tolerance: float) -> np.ndarray:
        """Rank each score among the reference's, and count those by their effective sample size.

        The more the scores of one period are alike, the likelier it is that a healthy period outranks the
        whole reference. At worst each period counts once, as in hierarchical conformal prediction.
        """
        ascending = np.sort(old)
        ranks = np.searchsorted(ascending, old).astype(float)
        n_effective = len(old) / self._design_effect(ranks)
        share_as_high = tails.at_least(ascending, new, tolerance) / len(old)
        return (n_effective * share_as_high + 1) / (n_effective + 1)

    def _design_effect(self, values: np.ndarray) -> float:
        """Return how many rows make one independent one: from 1 to the length of a period."""
        length = min(round(self.periods.rows_per_period), len(values))
        if len(values) < _MIN_SEPARATE_RUNS * length or not values.var():
            return length
        of_periods = _WHOLE_PERIOD_INFLATION * _means_of_runs(values, length).var()
        return float(np.clip(length * of_periods / values.var(), 1, length))

    def standard_error(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return the spread of the means of the reference's own runs, if that is the larger error."""
        length = min(len(new), math.ceil(len(old) / _MIN_SEPARATE_RUNS))
        # The runs overlap and share the reference's mean, so their spread understates a new run's.
        of_runs = _means_of_runs(old, length).std(0) * np.sqrt(1 + 2 * length / len(old))
        return np.maximum(super().standard_error(old, new), of_runs)

    def without_extremes(self, whitened: np.ndarray) -> np.ndarray:
        """Clip the values. Each fold had a whitening of its own, in which an odd period can be vast."""
        return whitened.clip(-_EXTREME, _EXTREME)

    def locate_obstruction(
        self, marginals: Marginals, batch: Table, shape: Shape, p_val: float
    ) -> Region:
        """Take the place where the patch filters respond most, since every place differs between days."""
        return patch_region(batch, shape)

    def select(self, signals: Table, scenes: Scenes, rng: np.random.Generator) -> np.ndarray:
        """Take the latest frames, in their real order."""
        return real_order(signals, scenes)[-MAX_IMAGES:]

    def distinct(self, signals: Table, scenes: Scenes) -> np.ndarray:
        """Take every frame, since the reference's runs must show held scenes as the feed does."""
        return np.arange(len(signals))

    def in_row_order(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return indices

    def merge_reservoir(self, rows: Table, n_seen: int, new: Table, size: int, seed: int) -> Table:
        return merge_stretches(rows, n_seen, new, size, seed, round(self.periods.rows_per_period))

    def resized(self, old_size: int, new_size: int) -> Periodic:
        count = self.periods.count * new_size / old_size
        return replace(self, periods=replace(self.periods, count=count))

    def thinned(self, step: int) -> Periodic:
        return replace(self, periods=replace(self.periods, density=self.periods.density / step))

    def cut_into_periods(self, n_images: int) -> list[np.ndarray]:
        count = int(np.clip(n_images / self.span, 1, _MAX_PIECES))
        return np.array_split(np.arange(n_images), count)

    def caution_for_condition(self, n_images: int) -> str | None:
        count = n_images / self.span
        if count >= MIN_PERIODS:
            return None
        return (
            f"These images are worth {count:.1g} of the reference's periods, too few to show how the new "
            f"condition varies, so it may alarm more often than p_val. Accept {MIN_PERIODS} or more "
            "together once you have them."
        )

    def n_centring(self, n_images: int) -> int:
        return n_images

    def rows_of_condition(
        self,
        original: Table,
        new: Table,
        add_scores: Callable[[Table], Table],
        rng: np.random.Generator,
    ) -> Table:
        """Put synthetic periods before the new ones, which are too few to show how periods differ."""
        return Table.concatenate([synthesize_rows(original, new, add_scores, rng), new])


def _means_of_runs(values: np.ndarray, length: int) -> np.ndarray:
    """Return the mean of each run of `length` consecutive rows. The runs overlap."""
    sums = np.cumsum([np.zeros_like(values[0]), *values], axis=0)
    return (sums[length:] - sums[:-length]) / length


def _training_rows(period: np.ndarray, classes: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return the positions of the rows of a share of the periods, shuffled."""
    rng = np.random.default_rng(seed)
    _, first_rows = np.unique(period, return_index=True)
    n_periods = len(first_rows)
    require_images(n_periods, n_periods, len(period))
    count = 0
    if share > 0:
        count = int(np.clip(round(share * n_periods), 1, n_periods - 1))
    rows = np.flatnonzero(choose_stratified(classes[first_rows], count, rng)[period])
    require_images(len(period) - len(rows), n_periods, len(period))
    return rng.permutation(rows)


def _cross_fitting(period: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each stretch of whole periods in turn, yield the positions of the rows to fit on, and its own.

    Neighbouring periods resemble each other, so one is left out on each side where they can be spared.
    """
    from sklearn.model_selection import KFold

    n_periods = int(period[-1]) + 1
    gap = 1 if n_periods >= ENOUGH_PERIODS else 0
    for _, own in KFold(min(FOLDS, n_periods)).split(np.arange(n_periods)):
        is_far = (period < own[0] - gap) | (period > own[-1] + gap)
        yield np.flatnonzero(is_far), np.flatnonzero(np.isin(period, own))
