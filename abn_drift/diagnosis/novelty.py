"""Which images of a batch are unlike the reference, by measures that know of no fault."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..calibration.base import Calibration
from ..signals.families import NOVELTY, OUTLIERS, STANDOUT
from ..simulate.kinds import BLUR, COLOUR, COMPRESSION, CONTRAST, HAZE, NO_FAULT, NOISE
from ..stats.contrasts import ByClass
from ..table import Table

# An image is unfamiliar if its novelty is above this quantile of the reference's own.
_UNFAMILIAR = 0.98
# A score's excess is how far it lies over this quantile of the reference's, in units of that quantile's
# distance from the median.
_HIGH_QUANTILE = 0.9
# The excess is capped, so that one wild image is no more evidence than one that is plainly strange.
_MAX_EXCESS = 2
_TIED = 0.01  # Scores of novelty that are this close differ only by rounding.
_MIN_SPREAD = 1e-3  # It keeps a score that never varies from dividing by zero.

_OF_ONE_FAULT = 0.6  # A fault accounts for novel images if it has this probability in them.
_OF_ALL_FAULTS = 0.9  # So do all the faults together, with this one.
# Novel images are few under this share of the batch. It lies between the values that are measured when a
# fifth of the images are new, and when half are.
_FEW = 0.27
_STANDS_OUT = 2.5  # Their patches stand out beyond this many standard deviations of `standout`.
# These faults act on every patch alike, so none stands out. With a wrong exposure one can, if the rest clip.
_EVEN_FAULTS = (BLUR, NOISE, CONTRAST, HAZE, COLOUR, COMPRESSION)


def novelty_of(scaled: Table) -> np.ndarray:
    """Return each image's greatest novelty of any kind. In the reference it is mostly under 1."""
    return NOVELTY.of(scaled).max(1)


def is_unfamiliar(scaled: Table, rows: Table, quantile: float = _UNFAMILIAR) -> np.ndarray:
    """Return whether each image is more novel than that share of a reference's rows."""
    return novelty_of(scaled) > np.quantile(novelty_of(rows), quantile) + _TIED


def novelty_p_values(scaled: Table, rows: Table, calibration: Calibration) -> np.ndarray:
    """Return each image's conformal p-value, which is the rank of its novelty among a reference's rows."""
    return calibration.instance_p_values(novelty_of(rows), novelty_of(scaled), _TIED)


class UsualScores:
    """The reference's distribution of several scores of strangeness, with which a batch's are compared.

    Parameters
    ----------
    scores : ndarray of shape (n_rows, n_scores)
    classes : ndarray of shape (n_rows,)
        Images are compared within their class, so that more of a class that is always strange is no news.
    """

    def __init__(self, scores: np.ndarray, classes: np.ndarray) -> None:
        self._median, high = np.quantile(scores, [0.5, _HIGH_QUANTILE], axis=0)
        self._spread = high - self._median + _MIN_SPREAD
        self._by_class = ByClass.fit(self._excess(scores), classes)

    def rises(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return by how many standard errors the upper tail of each score has grown in a batch."""
        _, errors = self._by_class.excess(self._excess(scores), classes)
        return errors

    def blend(self, scores: np.ndarray, rises: np.ndarray) -> np.ndarray:
        """Return one score for each image, in which each of the scores counts as far as it has risen."""
        return np.average(self._standardised(scores), axis=1, weights=_weights(rises))

    def blame(self, scores: np.ndarray, rises: np.ndarray) -> np.ndarray:
        """Return how much of the rise each image accounts for. They add up to 1, and most are 0."""
        blame = np.square(self._excess(scores) @ _weights(rises)) + 1e-12
        return blame / blame.sum()

    def _standardised(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self._median) / self._spread

    def _excess(self, scores: np.ndarray) -> np.ndarray:
        return (self._standardised(scores) - 1).clip(0, _MAX_EXCESS)


class Novelty(NamedTuple):
    """What the images of a batch that are unlike the reference have in common.

    Attributes
    ----------
    rise : float
        By how many standard errors novel images have become commoner within their classes.
    is_in_few : bool
        Whether they are a small part of the batch.
    stands_out : bool
        Whether a few patches of each are far stranger than the rest of it.
    is_due_to_fault : bool
        Whether the classifier of causes finds a fault in most of them.
    """

    rise: float
    is_in_few: bool
    stands_out: bool
    is_due_to_fault: bool


class UsualNovelty:
    """The novelty of some of a reference's rows, and the `kinds` that its classifier of causes knows."""

    def __init__(self, sample: Table, kinds: list[str]) -> None:
        self._kinds = kinds
        self._scores = UsualScores(_general_scores(sample), sample["class"])
        of_pixels = STANDOUT.of(sample)[:, 0]
        self._standing_out = np.median(of_pixels) + _STANDS_OUT * of_pixels.std()

    def weigh(self, batch: Table, probabilities: np.ndarray) -> Novelty:
        """Describe a batch, given each image's probability of each kind of cause."""
        scores = _general_scores(batch)
        rises = self._scores.rises(scores, batch["class"])
        blame = self._scores.blame(scores, rises)
        stands_out = bool(blame @ STANDOUT.of(batch)[:, 0] > self._standing_out)

        of_kinds = blame @ probabilities
        is_suspect = ~np.isin(self._kinds, NO_FAULT)
        if stands_out:
            is_suspect &= ~np.isin(self._kinds, _EVEN_FAULTS) | (of_kinds >= _OF_ALL_FAULTS)
        of_faults = of_kinds[is_suspect]
        # The effective number of images that share the blame.
        n_blamed = 1 / np.square(blame).sum()
        is_due_to_fault = of_faults.max() >= _OF_ONE_FAULT or of_faults.sum() >= _OF_ALL_FAULTS
        return Novelty(
            rise=float(rises[: NOVELTY.of(batch).shape[1]].max()),
            is_in_few=bool(n_blamed < _FEW * len(batch)),
            stands_out=stands_out,
            is_due_to_fault=bool(is_due_to_fault),
        )


def _general_scores(scaled: Table) -> np.ndarray:
    """Return each image's kinds of novelty, and then its distances that make the outlier score."""
    return np.hstack([NOVELTY.of(scaled), OUTLIERS.of(scaled)])


def _weights(rises: np.ndarray) -> np.ndarray:
    """Return each score's weight, which grows with its rise. If none has risen, all count alike."""
    return np.square(rises.clip(0)) + 1e-3
