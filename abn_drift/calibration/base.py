"""The one interface behind which independent images and periods differ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from ..signals.family import Family, Shape
from ..stats import tails
from ..stats.sequential import Alarm
from ..table import Table
from .batch import BatchTest
from .marginals import Marginals
from .regions import Region
from .scenes import Scenes
from .sequential import SequentialTest
from .split import Split
from .weights import DEFAULT_WEIGHTS, Weights

T = TypeVar("T", bound=Table)
OwnTest = TypeVar("OwnTest", bound=BatchTest)


class Arrangement(NamedTuple):
    """How some images depend on each other, as `infer.arrange` found it.

    Attributes
    ----------
    calibration : Calibration
    order : ndarray
        The indices of the images that can be rows of a reference: with periods all of them in their
        real order, and otherwise one of each unit.
    block : ndarray of shape (n_images,)
        The period or the unit of each image, numbered from 0. A split never divides a block.
    """

    calibration: Calibration
    order: np.ndarray
    block: np.ndarray

    def period_of(self, indices: np.ndarray) -> np.ndarray | None:
        """Return the period of each of some images, or None if there are no periods."""
        return self.block[indices] if self.calibration.cross_fits else None


@dataclass(frozen=True)
class Calibration(ABC, Generic[OwnTest]):
    """What a reference assumes about its images, and all that follows from it.

    There are two: `Independent` images have exact tests, and `Periodic` ones are compared with the
    reference's own runs. Other code asks a calibration to do things, and not which one it is. It holds
    no rows, and never changes.

    Attributes
    ----------
    weights : mapping of str to Weights
        Each family's shares of the false-alarm rate.
    ignores_groups : bool
        Whether the reference was stated to come in groups whose images were no more alike than others.
        Those of later images then do not count either.
    name : "independent" or "periods"
    is_exchangeable : bool
        Whether any order and any subset of the rows is as good a reference as another.
    cross_fits : bool
        Whether the scaler is cross-fitted, so that every image becomes a row, scaled by a fold that left
        it out. If not, the rows are a hold-out.
    extra_families : sequence of Family
        Scores that only this calibration computes and tests.
    min_accepted : int
        The fewest images from which a new condition can be learnt.
    """

    weights: Mapping[str, Weights] = field(default_factory=lambda: DEFAULT_WEIGHTS, kw_only=True)
    ignores_groups: bool = field(default=False, kw_only=True)

    name: ClassVar[str]
    is_exchangeable: ClassVar[bool]
    cross_fits: ClassVar[bool]
    extra_families: ClassVar[Sequence[Family]] = ()
    min_accepted: ClassVar[int]

    # What it says of the reference

    @property
    @abstractmethod
    def description(self) -> str:
        """A sentence on how the images depend on each other."""

    @property
    def shortfall(self) -> str | None:
        """What the reference lacks, in sentences, if it is too short to show its own variation."""
        return None

    @property
    def n_stated_groups(self) -> float | None:
        """The number of periods, if they are the user's own groups."""
        return None

    @property
    def is_too_short(self) -> bool:
        """Whether the reference is so short that a result without an alarm is unknown."""
        return False

    @property
    def span(self) -> float:
        """For about how many frames of the feed the images resemble each other."""
        return 1

    @property
    def spacing(self) -> int:
        """The step, in frames of the feed, from one of the reference's rows to the next."""
        return 1

    # Fitting

    @abstractmethod
    def split(
        self,
        arrangement: Arrangement,
        classes: np.ndarray,
        train_share: float,
        max_training: int,
        sampled: np.ndarray | None,
        seed: int,
    ) -> Split:
        """Divide a reference's images between what is fitted and the rows that calibrate it.

        Parameters
        ----------
        arrangement : Arrangement
        classes : ndarray of shape (n_images,)
            Each part gets about the same share of each class.
        train_share : float
            The share of the blocks to train on. It may be 0.
        max_training : int
            About the most images to train on.
        sampled : ndarray, optional
            The indices of the images on which faults can be simulated, if those are not all.
        seed : int
        """

    # Testing

    def with_groups_that_count(self, scaled: T) -> tuple[T, list[str]]:
        """Return a batch's scaled signals without stated groups that do not matter, and any cautions."""
        return scaled, []

    @abstractmethod
    def batch_test(
        self, rows: Table, marginals: Marginals, families: Sequence[Family], trained_here: bool
    ) -> OwnTest:
        """Return the test of batches against these rows.

        `marginals` are those of the held-out rows. The other rows were used for training: of the whole
        network if `trained_here`, and otherwise at most of an attention branch.
        """

    @abstractmethod
    def sequential_test(
        self, batch_test: OwnTest, ert: float, seed: int, alarm: Alarm | None
    ) -> SequentialTest:
        """Return the test of a stream against the same rows. `alarm` holds its tables, if it has any yet."""

    # Explaining

    @abstractmethod
    def column_tests(
        self, marginals: Marginals, family: Family, batch: Table
    ) -> tuple[np.ndarray, np.ndarray]:
        """Test each of a family's columns on its own, in a batch of scaled signals in their order.

        Returns
        -------
        distances, p_values : ndarray
            Each column's Kolmogorov-Smirnov distance, and its two-sided p-value with no adjustment
            for the number of columns. Both have the shape of one image's signals.
        """

    def instance_p_values(self, old: np.ndarray, new: np.ndarray, tolerance: float) -> np.ndarray:
        """Return the conformal p-value of each image's score, with shape (n_images,).

        `old` holds the scores of the reference's rows in their order, and `new` those of the images.
        Scores within `tolerance` of each other are tied.
        """
        return tails.conformal(np.sort(old), new, tolerance)

    def standard_error(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return the standard error of the difference between a batch's means and the reference's.

        `old` and `new` hold values of the reference's rows and of the batch, each in order and with a
        row for each image. The result has the shape of one row.
        """
        return np.concatenate([old, new]).std(0) * np.sqrt(1 / len(old) + 1 / len(new))

    def without_extremes(self, whitened: np.ndarray) -> np.ndarray:
        """Return whitened values of the reference's rows, clipped as undoing the whitening requires."""
        return whitened

    @abstractmethod
    def locate_obstruction(
        self, marginals: Marginals, batch: Table, shape: Shape, p_val: float
    ) -> Region:
        """Return where something obstructs the view in a batch of scaled signals."""

    # Changing the rows

    @abstractmethod
    def select(self, signals: Table, scenes: Scenes, rng: np.random.Generator) -> np.ndarray:
        """Return the indices of the images that a new condition is made of, in the order for its rows."""

    @abstractmethod
    def distinct(self, signals: Table, scenes: Scenes) -> np.ndarray:
        """Return the ascending indices of the images in a batch that may each become a row."""

    @abstractmethod
    def in_row_order(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Put the indices of images, which come in their real order, in the order for a reference's rows."""

    @abstractmethod
    def merge_reservoir(self, rows: Table, n_seen: int, new: Table, size: int, seed: int) -> Table:
        """Return a sample of up to `size` rows: of `new`, and of the `n_seen` that `rows` stand for."""

    def resized(self, old_size: int, new_size: int) -> Calibration:
        """Return the calibration for a reference that has gained or lost whole stretches of rows."""
        return self

    def thinned(self, step: int) -> Calibration:
        """Return the calibration for a reference that keeps only every `step`-th row."""
        return self

    # Accepting a condition

    def cut_into_periods(self, n_images: int) -> list[np.ndarray]:
        """Cut consecutive images into periods, and return the indices of each. By default there is one."""
        return [np.arange(n_images)]

    def caution_for_condition(self, n_images: int) -> str | None:
        """Return a warning, if `n_images` show too little of how a new condition varies."""
        return None

    @abstractmethod
    def n_centring(self, n_images: int) -> int:
        """Return how many of a new condition's images, from the first on, give its centre."""

    @abstractmethod
    def rows_of_condition(
        self,
        original: Table,
        new: Table,
        add_scores: Callable[[Table], Table],
        rng: np.random.Generator,
    ) -> Table:
        """Return the rows that a new condition is tested against.

        `original` are the first condition's rows, and `new` the new images on their own scale.
        `add_scores` computes the scores of whitened rows.
        """
