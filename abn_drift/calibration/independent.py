"""The calibration of independent images."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..images.spool import MAX_IMAGES
from ..signals.family import Family, Shape
from ..stats import ks
from ..stats.sequential import Alarm
from ..table import Table
from . import groups
from .base import Arrangement, Calibration, T
from .cusum import RankCusum
from .exact import ExactTest
from .marginals import Marginals
from .regions import Region, changed_region
from .sampling import merge_samples
from .scenes import Scenes
from .split import MAX_FITTED, Fold, Split, choose_stratified, require_images

# The share of a new condition's images that give its centre. They are never tested against.
_CENTRING_SHARE = 0.2
# Faults are simulated on at least this many images, where the rows can spare them.
_MIN_SIMULATED = 300
_ROWS_PER_SPARED = 20  # At most one in this many rows is given up for that.
_FEW_GROUPS = 10  # Up to this many large groups in a batch are more often sites than lots.


@dataclass(frozen=True)
class Independent(Calibration[ExactTest]):
    """The images are exchangeable, once each held scene, stated group or set of copies counts as one.

    A part of them is held out from all that is fitted, and the tests against it are exact.
    """

    name = "independent"
    is_exchangeable = True
    cross_fits = False
    min_accepted = 30  # Against fewer, almost any batch would pass.

    @property
    def description(self) -> str:
        if self.ignores_groups:
            return "The images are independent of each other: those of one group are no more alike."
        return "The images are independent of each other."

    def with_groups_that_count(self, scaled: T) -> tuple[T, list[str]]:
        """Drop the groups if the reference's did not matter, or if the batch shows that its own do not."""
        if self.ignores_groups:
            return groups.ungrouped(scaled), []
        if not groups.can_be_tested(scaled["group"]):
            return scaled, []
        n_groups = len(np.unique(scaled["group"]))
        effect = "are alike, so each group counted once, and only a gross change can alarm"
        if groups.are_unrelated_in_batch(scaled):
            scaled = groups.ungrouped(scaled)
            effect = "are no more alike than others, so all counted"
        if n_groups > _FEW_GROUPS:
            return scaled, []
        return scaled, [
            f"The images within the {n_groups} groups {effect}. If the groups are sites or devices, test "
            "each with breakdown(x, by=...)."
        ]

    def split(
        self,
        arrangement: Arrangement,
        classes: np.ndarray,
        train_share: float,
        max_training: int,
        sampled: np.ndarray | None,
        seed: int,
    ) -> Split:
        """Fit everything to the images of some units, and keep one image of each other unit as a row."""
        training, rows = hold_out(arrangement, classes, train_share, max_training, seed)
        if not len(training):  # Then what is fitted serves only the explanations.
            return Split(training, [Fold(rows[:MAX_FITTED], rows, rows)], is_held_out=False)
        simulated_on = training
        if sampled is not None:
            simulated_on, rows = _with_enough_sampled(arrangement.block, sampled, training, rows)
        return Split(training, [Fold(training[:MAX_FITTED], simulated_on, rows)])

    def batch_test(
        self, rows: Table, marginals: Marginals, families: Sequence[Family], trained_here: bool
    ) -> ExactTest:
        return ExactTest(marginals, families, self.weights)

    def sequential_test(
        self, batch_test: ExactTest, ert: float, seed: int, alarm: Alarm | None
    ) -> RankCusum:
        return RankCusum(batch_test, ert, seed, alarm)

    def column_tests(
        self, marginals: Marginals, family: Family, batch: Table
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each column the p-value of its exact Kolmogorov-Smirnov test."""
        distances = marginals.distances(family, batch)
        p_values = ks.p_values(distances.ravel(), len(batch), len(marginals.rows))
        return distances, p_values.reshape(distances.shape)

    def locate_obstruction(
        self, marginals: Marginals, batch: Table, shape: Shape, p_val: float
    ) -> Region:
        """Take the place where the picture differs significantly from the reference's."""
        return changed_region(marginals, batch, shape, p_val)

    def select(self, signals: Table, scenes: Scenes, rng: np.random.Generator) -> np.ndarray:
        """Take one image of each unit, shuffled."""
        return rng.permutation(scenes.units(signals, copies=True).representatives)[:MAX_IMAGES]

    def distinct(self, signals: Table, scenes: Scenes) -> np.ndarray:
        """Take one image of each unit."""
        return np.sort(scenes.units(signals).representatives)

    def in_row_order(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Shuffle the images, so that if they came sorted by class, they do not leave class by class."""
        return rng.permutation(np.sort(indices))

    def merge_reservoir(self, rows: Table, n_seen: int, new: Table, size: int, seed: int) -> Table:
        return merge_samples(rows, n_seen, new, size, seed)

    def n_centring(self, n_images: int) -> int:
        return round(_CENTRING_SHARE * n_images)

    def rows_of_condition(
        self,
        original: Table,
        new: Table,
        add_scores: Callable[[Table], Table],
        rng: np.random.Generator,
    ) -> Table:
        """Keep the images that did not give the centre, so that the tests stay exact."""
        return new.take(slice(self.n_centring(len(new)), None))


def hold_out(
    arrangement: Arrangement, classes: np.ndarray, train_share: float, max_training: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of all the images of some units, and of one image of each other unit.

    Both are stratified by class, and shuffled.
    """
    rng = np.random.default_rng(seed)
    _, representatives, unit = arrangement
    n_units = len(representatives)
    n_training = 0
    if train_share > 0:
        n_training = min(max(round(train_share * n_units), 1), max_training)
    require_images(n_units - n_training, n_units, len(classes))
    is_training = choose_stratified(classes[representatives], n_training, rng)
    training = rng.permutation(np.flatnonzero(is_training[unit]))
    return training, rng.permutation(representatives[~is_training])


def _with_enough_sampled(
    unit: np.ndarray, sampled: np.ndarray, training: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the images to simulate on, and the rows that are left.

    The training part of a large reference holds few of the sampled images, so the rows give up a few.
    """
    lacking = _MIN_SIMULATED - np.count_nonzero(np.isin(sampled, training))
    n_spared = np.clip(lacking, 0, len(rows) // _ROWS_PER_SPARED)
    candidates = rows[np.isin(unit[rows], unit[sampled])]
    is_spared = np.isin(unit, unit[candidates[:n_spared]])
    return np.union1d(training, np.flatnonzero(is_spared)), rows[~is_spared[rows]]
