"""The model's accuracy on a batch, estimated without the batch's labels.

A model that fails either loses confidence, or stays sure and drives images into the wrong classes. Both
signs are measured, each as a share of the batch. The constants are empirical, and
`examples/benchmarks/harm.py` measures the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from ..calibration.base import Calibration
from ..diagnosis.novelty import novelty_of
from ..signals.families import NOVELTY, content_of
from ..stats import counts
from ..stats.neighbours import Neighbours
from ..stats.tails import affected_share
from ..table import Table

HarmLevel = Literal["harmless", "harmful", "unclear"]
Pair = tuple[np.ndarray, np.ndarray]  # Values in the reference, and then in the batch.

MIN_LABELLED = 10  # With fewer labelled images in the reference, nothing is estimated.
MIN_HARMFUL_LOSS = 0.02  # No smaller loss of accuracy is called harmful.

# The soft step in confidence is as wide as this share of the interquartile range, plus a least width
# for a model whose confidence never varies.
_STEP_WIDTH = 0.3
_MIN_STEP_WIDTH = 0.01
# Chance alone moves the mix of classes. These multiples of the standard errors' sum and of their norm
# give the mean of that total variation distance, and 1.5 of its standard deviations.
_CHANCE_MEAN = 0.4
_CHANCE_MARGIN = 0.45
# This share of the smaller sign's loss falls on other images than the larger's.
_DISJOINT_SHARE = 0.6

_MIN_IN_CLASS = 10  # With fewer, a class's images are ranked among all the reference's.
# An outlier scores above these quantiles of its own class, and of the whole reference.
_OUTLIER_IN_CLASS = 0.9
_OUTLIER_OVERALL = 0.995
_MIN_OUTLIERS = 3  # Fewer are not judged on their own.
_OTHER_MIX_P = 0.05  # Under this p-value of their counts, some images have another mix of classes.

# Each end of the interval allows for this many standard errors, which covers about 95%.
_STANDARD_ERRORS = 2
_ERRORS_BETWEEN_PERIODS = 3  # A reference's few periods show their spread only roughly.
_HIDDEN_LOSS = 1.1  # The lower end multiplies the worst loss by this plus that loss itself.
_SPURIOUS_SHARE = 0.5  # The upper end takes this share of the loss to be none.

_MAX_HARMLESS_LOSS = 0.03  # In a harmless batch, lost confidence and its error stay under this.
_NEGLIGIBLE = 0.01  # A loss under this counts as none.
_SAME_MIX_P = 0.2  # The mix of classes is the same if the p-value of their counts is above this.
_NEGLIGIBLE_MIX_CHANGE = 0.005  # The mix is also the same within this total variation distance.
# Where most images look changed, each class with this share of the reference must be seen to survive.
_MIN_CLASS_SHARE = 0.005
_MOST_IMAGES = 0.5


class Harm(NamedTuple):
    """What a change costs the model.

    Attributes
    ----------
    accuracy : float
        The estimate for the batch, within 0-1.
    interval : (float, float)
    reference_accuracy : float or None
    level : "harmless", "harmful" or "unclear"
    """

    accuracy: float
    interval: tuple[float, float]
    reference_accuracy: float | None
    level: HarmLevel


def level_of(harm: Harm | None) -> HarmLevel:
    """Return the level of an estimate. Where there is none, it is unclear."""
    return harm.level if harm else "unclear"


class _Signs(NamedTuple):
    """The signs of failure in a batch. All but the counts are shares of the batch.

    Attributes
    ----------
    lost_confidence, confidence_error : float
        The fall in the mean probability of being right, and its standard error.
    moved : float
        The images that went to other classes, beyond chance.
    changed : float
        The images that look changed.
    outlier_loss : float
        The loss that the outliers alone account for.
    old_counts, new_counts : ndarray of shape (n_classes,)
        The images of each predicted class, in the reference and in the batch.
    """

    lost_confidence: float
    confidence_error: float
    moved: float
    changed: float
    outlier_loss: float
    old_counts: np.ndarray
    new_counts: np.ndarray

    @property
    def loss(self) -> float:
        """The estimate. Classes can move because the world did, so only changed images count as wrong."""
        wrongly_moved = min(self.moved, self.changed)
        return max(_joint_loss(self.lost_confidence, wrongly_moved), self.outlier_loss)

    @property
    def worst_loss(self) -> float:
        """The loss if every move to another class is a mistake."""
        return max(_joint_loss(self.lost_confidence, self.moved), self.outlier_loss)


class HarmEstimator:
    """Estimates the model's accuracy on batches of scaled signals.

    Parameters
    ----------
    sample : Table
        Some of the reference's held-out rows.
    labelled : Table
        The reference's `labelled`, of which there must be `MIN_LABELLED`.
    strangeness : callable
        From scaled signals to how unlike the reference each image is.
    calibration : Calibration
    """

    def __init__(
        self,
        sample: Table,
        labelled: Table,
        strangeness: Callable[[Table], np.ndarray],
        calibration: Calibration,
    ) -> None:
        self._sample = sample
        self._labelled = labelled
        self._strangeness = strangeness
        self._calibration = calibration
        self._is_right = labelled["predicted"] == labelled["label"]
        self._accuracy = float(self._is_right.mean())
        self._usual_probabilities = self.probability_correct(labelled)
        self._neighbours = Neighbours(content_of(sample))

    def estimate(self, batch: Table, have_images_changed: bool, are_new_things: bool) -> Harm:
        """Return the accuracy on a batch.

        Parameters
        ----------
        batch : Table
        have_images_changed : bool
            Whether an alarm showed more than another mix of classes. If not, a move to other classes is
            taken for one of the world, and widens only the interval.
        are_new_things : bool
            Whether the images show other things. Of those, the model may get any wrong and stay sure.
        """
        reference_accuracy = self._accuracy
        signs = self._measure_signs(batch, have_images_changed)
        accuracy = max(reference_accuracy - signs.loss, 0)
        unfamiliar = self._unfamiliar_share(batch) if are_new_things else 0.0

        margin = self._sampling_margin(accuracy, len(batch))
        # A model in deep trouble hides much of it, so the allowance grows faster than the loss.
        worst_loss = signs.worst_loss * (_HIDDEN_LOSS + signs.worst_loss)
        low = reference_accuracy - max(worst_loss, unfamiliar * reference_accuracy) - margin
        high = accuracy + _SPURIOUS_SHARE * signs.loss + margin

        level: HarmLevel = "unclear"
        if high < reference_accuracy and signs.loss > MIN_HARMFUL_LOSS:
            level = "harmful"
        elif _is_harmless(signs) and unfamiliar < _NEGLIGIBLE:
            level = "harmless"
        interval = float(max(low, 0)), float(min(high, 1))
        return Harm(float(accuracy), interval, reference_accuracy, level)

    def probability_correct(self, scaled: Table) -> np.ndarray:
        """Turn the log odds of each image's top class into the mean of two estimates that it is right.

        One is the model's own (Guillory et al. 2021). The other needs no calibrated model: a soft step at
        the confidence that gives the reference its true accuracy (Garg et al. 2022).
        """
        threshold, width = self._step
        log_odds = scaled["confidence"]
        return (expit(log_odds) + expit((log_odds - threshold) / width)) / 2

    def error_of_estimate(self, n_images: int) -> float:
        """Return the standard error of the estimate, on batches of this size that are like the reference."""
        return self._standard_error(self._usual_probabilities, n_images)

    @cached_property
    def _usual_strangeness(self) -> np.ndarray:
        return self._strangeness(self._sample)

    @cached_property
    def _step(self) -> tuple[float, float]:
        """The threshold and the width of the soft step in confidence."""
        threshold, first_quartile, third_quartile = np.quantile(
            self._labelled["confidence"], [1 - self._accuracy, 0.25, 0.75]
        )
        return threshold, _STEP_WIDTH * (third_quartile - first_quartile) + _MIN_STEP_WIDTH

    def _sampling_margin(self, accuracy: float, n_images: int) -> float:
        """Return how far chance alone can set a batch's accuracy apart from the reference's."""
        of_reference = _variance(self._accuracy, len(self._labelled))
        margin = _STANDARD_ERRORS * np.sqrt(_variance(accuracy, n_images) + of_reference)
        if self._calibration.is_exchangeable:
            return margin
        between_periods = self._standard_error(self._is_right.astype(float), n_images)
        return max(margin, _ERRORS_BETWEEN_PERIODS * between_periods)

    def _standard_error(self, values: np.ndarray, n_images: int) -> float:
        return float(self._calibration.standard_error(values, np.resize(values, n_images)))

    def _unfamiliar_share(self, batch: Table) -> float:
        """Estimate the share of a batch that is novel. It is 0 if novelty is not measured."""
        if NOVELTY.name not in batch:
            return 0.0
        return affected_share(novelty_of(batch), novelty_of(self._sample))

    def _measure_signs(self, batch: Table, have_images_changed: bool) -> _Signs:
        before, after = self._usual_probabilities, self.probability_correct(batch)
        n_old, n_new = len(before), len(after)
        variance = before.var() / n_old + max(before.var(), after.var()) / n_new + 1 / n_new**2
        old_counts, new_counts = counts.per_class(self._sample["predicted"], batch["predicted"])
        changed, is_outlier = 0.0, np.zeros(len(batch), bool)
        if have_images_changed:
            strangeness = self._usual_strangeness, self._strangeness(batch)
            remoteness = (
                self._neighbours.own_distances,
                self._neighbours.distances(content_of(batch)),
            )
            changed, is_outlier = _find_changed(self._sample, batch, [strangeness, remoteness])

        # A few ruined images are lost in the noise of the whole batch, so they are also judged alone.
        outlier_loss = 0.0
        if is_outlier.sum() >= _MIN_OUTLIERS:
            outlier_counts = np.bincount(batch["predicted"][is_outlier], minlength=len(old_counts))
            lost_confidence = max(before.mean() - after[is_outlier].mean(), 0)
            moved = 0.0
            if not _only_stand_out(old_counts, new_counts, outlier_counts):
                moved = _moved_share(old_counts, outlier_counts)
            outlier_loss = is_outlier.mean() * _joint_loss(lost_confidence, moved)

        return _Signs(
            lost_confidence=max(before.mean() - after.mean(), 0),
            confidence_error=np.sqrt(variance),
            moved=_moved_share(old_counts, new_counts),
            changed=changed,
            outlier_loss=outlier_loss,
            old_counts=old_counts,
            new_counts=new_counts,
        )


def _only_stand_out(old_counts: np.ndarray, new_counts: np.ndarray, outliers: np.ndarray) -> bool:
    """Return whether the outliers' classes are only those in which a change shows most.

    If outliers were driven into other classes, the rest of the batch keeps the reference's mix. If they
    were always of those classes, the rest lacks them, and it is the whole batch that keeps the mix.
    """
    rest = new_counts - outliers
    if not rest.any():
        return False
    _, of_rest = counts.p_values(old_counts, rest)
    _, of_whole = counts.p_values(old_counts, new_counts)
    return of_rest < _OTHER_MIX_P < of_whole


def _is_harmless(signs: _Signs) -> bool:
    """Return whether the batch is large enough to show a small loss, and no sign shows one."""
    error = signs.confidence_error
    rules_out_loss = signs.lost_confidence < _MAX_HARMLESS_LOSS - error
    is_within_noise = signs.lost_confidence < max(error, _NEGLIGIBLE)
    if not (rules_out_loss and is_within_noise):
        return False
    if signs.outlier_loss >= _NEGLIGIBLE:
        return False

    old, new = signs.old_counts, signs.new_counts
    is_missing = (new == 0) & (old >= _MIN_CLASS_SHARE * old.sum())
    if is_missing.any() and signs.changed > _MOST_IMAGES:
        return False
    if np.any(counts.flooded_and_vanished(old, new, old.sum(), new.sum(), are_exclusive=True)):
        return False
    _, p_value = counts.p_values(old, new)
    return p_value > _SAME_MIX_P or counts.distance(old, new) < _NEGLIGIBLE_MIX_CHANGE


def _variance(accuracy: float, n_images: int) -> float:
    """Return the sampling variance of an accuracy, with a term that keeps it positive at 0 and 1."""
    return (accuracy * (1 - accuracy) + 1 / n_images) / n_images


def _moved_share(old_counts: np.ndarray, new_counts: np.ndarray) -> float:
    """Return the share of images that must change class to restore the old mix, less what chance moves."""
    n_old, n_new = old_counts.sum(), new_counts.sum()
    pooled = (old_counts + new_counts) / (n_old + n_new)
    errors = np.sqrt(pooled * (1 - pooled) * (1 / n_new + 1 / n_old))
    by_chance = _CHANCE_MEAN * errors.sum() + _CHANCE_MARGIN * np.linalg.norm(errors)
    distance = counts.distance(old_counts, new_counts)
    return float(np.sqrt(max(distance**2 - by_chance**2, 0)))


def _joint_loss(lost_confidence: float, moved: float) -> float:
    """Return the loss that the two signs show together. They fall partly on the same images."""
    return max(lost_confidence, moved) + _DISJOINT_SHARE * min(lost_confidence, moved)


def _find_changed(sample: Table, batch: Table, scores: Sequence[Pair]) -> tuple[float, np.ndarray]:
    """Find the images that look changed for their predicted class, by any of several scores.

    Returns
    -------
    share : float
        The estimated share of the batch that has changed.
    is_outlier : bool ndarray of shape (n_images,)
        The images that plainly have.
    """
    share = 0.0
    is_outlier = np.zeros(len(batch), bool)
    for old, new in scores:
        ranks = _ranks_within_classes((old, new), (sample["predicted"], batch["predicted"]))
        uniform_ranks = np.linspace(0, 1, len(old))
        share = max(share, affected_share(ranks, uniform_ranks))
        is_outlier |= (ranks > _OUTLIER_IN_CLASS) & (new > np.quantile(old, _OUTLIER_OVERALL))
    return share, is_outlier


def _ranks_within_classes(scores: Pair, classes: Pair) -> np.ndarray:
    """Return each new score's rank, from 0 to 1, among the old scores of the same predicted class."""
    old, new = scores
    old_classes, new_classes = classes
    ranks = np.searchsorted(np.sort(old), new) / len(old)
    for each in np.unique(new_classes):
        old_in_class = np.sort(old[old_classes == each])
        if len(old_in_class) >= _MIN_IN_CLASS:
            is_member = new_classes == each
            n_below = np.searchsorted(old_in_class, new[is_member])
            ranks[is_member] = (n_below + 0.5) / (len(old_in_class) + 1)
    return ranks
