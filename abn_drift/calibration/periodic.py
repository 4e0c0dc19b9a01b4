"""The calibration of images that come in periods: days, lots or clips."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..images.spool import MAX_IMAGES
from ..signals.families import FAULTS, MOVES, PATCHES, STANDOUT
from ..signals.family import Family, Shape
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
_MAX_PIECES = 50  # Accepted images are tested in at most so many periods, which bounds the time.
_TYPICAL = 3  # In standard deviations.
# A standard error rests on runs so short that the reference holds this many.
_MIN_SEPARATE_RUNS = 4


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

    def standard_error(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Take the spread of the means of the reference's own runs, if that is more."""
        length = min(len(new), -(-len(old) // _MIN_SEPARATE_RUNS))
        sums = np.cumsum([np.zeros_like(old[0]), *old], axis=0)
        means = (sums[length:] - sums[:-length]) / length
        # The runs overlap and share the reference's mean, so their spread understates a new run's.
        of_runs = means.std(0) * np.sqrt(1 + 2 * length / len(old))
        return np.maximum(super().standard_error(old, new), of_runs)

    def typical(self, whitened: np.ndarray) -> np.ndarray:
        """Clip them. Each fold had a whitening of its own, in which an odd period can be vast."""
        return whitened.clip(-_TYPICAL, _TYPICAL)

    def locate_obstruction(
        self, marginals: Marginals, batch: Table, shape: Shape, p_val: float
    ) -> Region:
        """Every place differs from day to day, so it lies where the patch filters answer most."""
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
        """A few periods cannot show how periods differ, so synthetic ones go before them."""
        return Table.concatenate([synthesize_rows(original, new, add_scores, rng), new])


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
