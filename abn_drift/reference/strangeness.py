"""How unlike a reference each single image is: in general, and in the way that its batch differs."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..diagnosis.classifier import CauseClassifier
from ..diagnosis.novelty import UsualScores
from ..signals.families import NOVELTY, OUTLIERS
from ..table import Table

_OUTLIER_WEIGHT = 3  # The log odds that one unit of the outlier score counts as.


def general_score(scaled: Table) -> np.ndarray:
    """Return each image's outlier score, or its novelty if that is greater."""
    return np.hstack([OUTLIERS.tested(scaled), *_novelty(scaled)]).max(1)


def _novelty(scaled: Table) -> list[np.ndarray]:
    """Return the novelty scores in a list, which is empty if novelty is not measured."""
    return [NOVELTY.of(scaled)] if NOVELTY.name in scaled else []


class Strangeness:
    """Scores images, given as scaled signals. Each score has the shape (n_images,), and higher is stranger.

    Parameters
    ----------
    sample : Table
        Some of the reference's held-out rows.
    classifier : CauseClassifier
    has_outlier_score : bool
        It is False if nothing was fitted for one, so that the model's doubt stands in its place.
    """

    def __init__(self, sample: Table, classifier: CauseClassifier, has_outlier_score: bool) -> None:
        self._sample = sample
        self._classifier = classifier
        self._has_outlier_score = has_outlier_score

    def fault_score(self, scaled: Table) -> np.ndarray:
        """Return the log odds of any known fault, plus the outlier score, which shows any other."""
        odds = self._classifier.unclean_odds(scaled)
        if not self._has_outlier_score:
            return odds
        return odds + _OUTLIER_WEIGHT * OUTLIERS.tested(scaled)[:, 0]

    @cached_property
    def usual_fault_scores(self) -> np.ndarray:
        """The `fault_score` of each row of the sample."""
        return self.fault_score(self._sample)

    def all_scores(self, scaled: Table) -> np.ndarray:
        """Return the `fault_score` and then each kind of novelty, with shape (n_images, n_scores)."""
        return np.column_stack([self.fault_score(scaled), *_novelty(scaled)])

    def rises(self, batch: Table) -> np.ndarray:
        """Return by how many standard errors a batch has more strange images, for each of `all_scores`."""
        return self._usual.rises(self.all_scores(batch), np.zeros(len(batch), int))

    def blended_score(self, rises: np.ndarray, scaled: Table) -> np.ndarray:
        """Return a mean of `all_scores` in which each counts as far as it `rises` in a batch."""
        return self._usual.blend(self.all_scores(scaled), rises)

    @cached_property
    def _usual(self) -> UsualScores:
        return UsualScores(self.all_scores(self._sample), np.zeros(len(self._sample), int))
