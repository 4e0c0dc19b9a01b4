"""For each class, what the model misses and what it wrongly flags, estimated without the batch's labels.

Each image gets a probability of each true class, from its confidence and from the reference's confusions.
Those are corrected for the batch's own mix of classes (Saerens et al. 2002), and add up to a table of
expected confusions. `examples/benchmarks/content.py` measures the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..reference.harm import HarmEstimator
from ..table import Table

_MAX_IMAGES = 2000  # A larger batch is thinned to this size, which bounds the memory.
# The correction for the mix is iterated this often. More rounds magnify an uncalibrated model's errors.
_ROUNDS = 3
_FEWEST_IMAGES = 0.5  # A share of fewer expected images than this is unknown.
_TINY = 1e-9

Shares = dict[str, tuple[float, float]]


class Mistakes(NamedTuple):
    """For each class by its name, a share in the reference and in the batch. The highest now comes first.

    Attributes
    ----------
    missed : dict
        The share of the class's images that the model takes for another, which is one less its recall.
    wrongly_flagged : dict
        The share of the images that the model takes for it that are of another: one less its precision.
    """

    missed: Shares
    wrongly_flagged: Shares


def estimate_mistakes(
    names: Sequence[str], estimator: HarmEstimator, labelled: Table, batch: Table, accuracy: float
) -> Mistakes:
    """Divide a batch's estimated errors among the classes, given its estimated `accuracy` in all."""
    batch = batch.only(["predicted", "confidence"]).thinned(_MAX_IMAGES)
    columns = [labelled["label"], labelled["predicted"], batch["predicted"]]
    present = np.unique(np.concatenate(columns))
    true, predicted, now_predicted = (np.searchsorted(present, column) for column in columns)
    # These tables of confusions have a row for each predicted class, and a column for each true one.
    before = np.zeros((len(present), len(present)))
    np.add.at(before, (predicted, true), 1)

    old_doubt, new_doubt = (1 - estimator.probability_correct(table) for table in (labelled, batch))
    expected_errors = np.bincount(predicted, old_doubt, len(present))
    probabilities = _of_true_classes(before, expected_errors, now_predicted, new_doubt)
    after = np.zeros_like(before)
    np.add.at(after, now_predicted, probabilities)
    after = _with_further_errors(after, before, (1 - accuracy) * len(batch))

    own_names = [names[i] for i in present]
    return Mistakes(
        missed=_shares(own_names, before, after, axis=0),
        wrongly_flagged=_shares(own_names, before, after, axis=1),
    )


def _of_true_classes(
    confusions: np.ndarray, expected_errors: np.ndarray, predicted: np.ndarray, doubt: np.ndarray
) -> np.ndarray:
    """Return each image's probability of each true class, with shape (n_images, n_classes).

    Parameters
    ----------
    confusions : ndarray of shape (n_classes, n_classes)
        The reference's counts, by predicted and then by true class.
    expected_errors : ndarray of shape (n_classes,)
        How many errors the model's confidence led one to expect there, for each predicted class.
    predicted, doubt : ndarray of shape (n_images,)
        Each image's predicted class, and the estimated probability that it is wrong.
    """
    n_classes = len(confusions)
    mix = (confusions.sum(0) + 1 / n_classes) / (confusions.sum() + 1)
    # One more error, in proportion to the classes, steadies those with few.
    errors = (confusions + mix) * (1 - np.eye(n_classes)) + _TINY
    expected_errors = expected_errors + 1 - mix + _TINY

    # Each doubt is scaled by how far its class's real errors exceeded the expected ones. It is then spread
    # over the other classes as those errors were.
    doubt = (doubt * (errors.sum(1) / expected_errors)[predicted]).clip(_TINY, 1 - _TINY)
    usual = doubt[:, None] * (errors / errors.sum(1, keepdims=True))[predicted]
    usual[np.arange(len(predicted)), predicted] = 1 - doubt

    # That holds for the reference's mix of classes. Expectation-maximisation adapts it to the batch's.
    probabilities = usual
    for _ in range(_ROUNDS):
        probabilities = usual * (probabilities.mean(0) / mix)
        probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities


def _with_further_errors(after: np.ndarray, before: np.ndarray, n_errors: float) -> np.ndarray:
    """Add the errors that confidence does not show. They drove images from the classes that have shrunk."""
    lacking = n_errors - (after.sum() - np.trace(after))
    growth = after.sum(1) - before.sum(1) * after.sum() / before.sum()
    gains, losses = growth.clip(0), (-growth).clip(0)
    if lacking <= 0 or not gains.any():
        return after
    driven = np.minimum(gains * min(lacking / gains.sum(), 1), after.diagonal())
    return after - np.diag(driven) + np.outer(driven, losses / losses.sum())


def _shares(names: Sequence[str], before: np.ndarray, after: np.ndarray, axis: int) -> Shares:
    """Return the share of errors in each column or row of two tables of confusions, where both have any."""
    is_known = (before.sum(axis) >= _FEWEST_IMAGES) & (after.sum(axis) >= _FEWEST_IMAGES)
    old, new = (1 - table.diagonal() / table.sum(axis).clip(_TINY) for table in (before, after))
    highest_first = np.argsort(-new, kind="stable")
    return {names[i]: (float(old[i]), float(new[i])) for i in highest_first if is_known[i]}
