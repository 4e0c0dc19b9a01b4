"""What the two batch tests take and give."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..table import Table
from .scenes import Scenes, Units


class ScaledBatch(NamedTuple):
    """The n images that are to be tested.

    Attributes
    ----------
    signals : Table
        On the reference's scale.
    scenes : Scenes
        The reference's limits, within which images repeat each other.
    units : Units
        The images' independent units.
    is_known : bool ndarray of shape (n,)
        Whether the detector was fitted on each image. Such an image is left out.
    """

    signals: Table
    scenes: Scenes
    units: Units
    is_known: np.ndarray

    @property
    def counted(self) -> np.ndarray:
        """The ascending indices of one image of each unit, less the known ones."""
        representatives = self.units.representatives
        return np.sort(representatives[~self.is_known[representatives]])


class BatchOutcome(NamedTuple):
    """The result of a batch test, before any decision.

    Attributes
    ----------
    p_values : dict
        Each family's p-value, adjusted for all the tests.
    evidence : ndarray
        The indices of the images that the p-values rest on.
    measured : ndarray
        The indices of the images on which an effect size is to be measured.
    can_alarm : bool
        Whether any batch of this size could have given an alarm.
    cautions : sequence of str
        What the user should know about the result.
    """

    p_values: dict[str, float]
    evidence: np.ndarray
    measured: np.ndarray
    can_alarm: bool
    cautions: Sequence[str] = ()


class BatchTest(ABC):
    """A test of batches against one reference's rows."""

    @abstractmethod
    def run(self, batch: ScaledBatch, p_val: float, seed: int) -> BatchOutcome:
        """Test a batch at the level `p_val`. `seed` is for any permutations."""
