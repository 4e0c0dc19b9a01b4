"""Turns a model's outputs into each image's signals, for every task.

Saved detectors hold these signals of their reference, so what they compute is fixed.

Where a model has too many classes to test them all, an argument `kept` lists those that are tested,
in ascending order. Otherwise it is None.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..networks import heads
from ..networks.detections import MAX_LABELS, THIRDS, Detections
from ..networks.heads import Head
from ..networks.outputs import Response
from ..table import Columns
from . import families
from .extremes import finite

# Of a classifier with more than `MAX_CLASSES` classes, only the commonest `KEPT_CLASSES` are tested.
MAX_CLASSES = 256
KEPT_CLASSES = 64
# The most classes of boxes or masks that are told apart. It is enough for COCO's.
KEPT_DETECTION_CLASSES = 100

# The names of two columns that serve explanations, and are never tested.
# This holds a regression's outputs, with shape (n, outputs). Or it holds the number of boxes, or the
# masks' share of the frame, by class and by ninth of the frame, with shape (n, kept classes + 1, 9).
AMOUNTS = "amounts"
# This holds the mean side of each image's boxes, as a share of the frame's, with shape (n,).
SIZE = "size"

# Scores, places and sizes run from 0 to 1, as does the root of a mask's area. They are multiplied by
# these, so that a change by 1 is a large one in every column.
_SHARE_SCALE = 4
_AREA_SCALE = 8
# A box under the threshold weighs this much times its squared score. So it counts only in an image
# that has no box over the threshold.
_FAINT_BOX_WEIGHT = 1e-3
# Probabilities stay this far from 0 and 1, so that their log-odds are finite.
_CERTAINTY_MARGIN = 1e-6


def needs_choice(head: Head) -> bool:
    """Return whether the model has too many classes to test them all, or does not say how many."""
    if _has_detections(head):
        return not 0 < head.width <= KEPT_DETECTION_CLASSES
    return head.task != heads.REGRESSION and head.width > MAX_CLASSES


def prevalence(head: Head, response: Response) -> np.ndarray:
    """Return how much of each class each image shows, with shape (n, n_classes).

    That is the number of boxes or the area of masks, or else the class's odds, up to 1.
    """
    if _has_detections(head):
        return np.stack(
            [
                np.bincount(detections.label, _weights(detections), MAX_LABELS)
                for detections in response.detections
            ]
        )
    log_odds = response.values if head.task == heads.MULTILABEL else _log_odds(response.perception)
    return np.exp(np.minimum(log_odds, 0))


def choose_classes(head: Head, prevalences: np.ndarray, named: int) -> np.ndarray:
    """Return the commonest classes, to serve as `kept`.

    Parameters
    ----------
    prevalences : ndarray of shape (n, n_classes)
        The `prevalence` in some reference images.
    named : int
        The number of classes that the model has names for. Of boxes and masks, those that were never
        seen fill any places that are left.
    """
    mean = prevalences.mean(0)
    count = KEPT_CLASSES
    if _has_detections(head):
        unnamed_but_seen = np.count_nonzero(mean[named:])
        count = min(KEPT_DETECTION_CLASSES, named + unnamed_but_seen)
    return np.sort(np.argsort(-mean, kind="stable")[:count])


def summarise(head: Head, response: Response, kept: np.ndarray | None) -> Columns:
    """Compute the columns that a model's answers give for n images.

    Returns
    -------
    dict of ndarrays
        The families of the model's task, and three columns of shape (n,). "predicted" is the class,
        "class" is its place by `class_places`, and "confidence" is in log-odds. Only a classifier
        sorts images into classes: for any other model, they are all of class 0.
    """
    if head.task == heads.CLASSIFICATION:
        return _of_classifier(response, kept)
    if head.task == heads.MULTILABEL:
        columns = _of_multilabel(response.values, kept)
    elif head.task == heads.REGRESSION:
        columns = _of_regression(response.values, head)
    elif _has_detections(head):
        columns = _of_detections(response.detections, head, kept)
    else:
        columns = {}
    n = len(next(part for part in response if part is not None))
    confidence = columns.pop("confidence", np.zeros(n)).astype(np.float32)
    class_zero = np.zeros(n, np.int64)
    return {**columns, "predicted": class_zero, "class": class_zero, "confidence": confidence}


def class_places(predicted: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    """Return each class's index in `kept`. All other classes share the index `len(kept)`."""
    if kept is None:
        return predicted
    return np.where(np.isin(predicted, kept), np.searchsorted(kept, predicted), len(kept))


def _has_detections(head: Head) -> bool:
    return head.task in (heads.DETECTION, heads.SEGMENTATION)


def _of_classifier(response: Response, kept: np.ndarray | None) -> Columns:
    def tested(log_odds: np.ndarray) -> np.ndarray:
        if kept is not None and log_odds.shape[1] > MAX_CLASSES:
            return log_odds[:, kept]
        return log_odds

    columns = {}
    if response.attention is not None:
        columns[families.ATTENTION.name] = tested(_log_odds(response.attention))
    perception = _log_odds(response.perception)
    predicted = perception.argmax(1)
    return {
        **columns,
        families.PERCEPTION.name: tested(perception),
        "predicted": predicted,
        "class": class_places(predicted, kept),
        "confidence": perception.max(1),
    }


def _of_multilabel(values: np.ndarray, kept: np.ndarray | None) -> Columns:
    """Return each label's log-odds. The confidence is the mean probability of the likelier answers."""
    log_odds = finite(values)
    probability = expit(np.abs(log_odds.astype(float))).mean(1)
    return {
        families.PERCEPTION.name: log_odds if kept is None else log_odds[:, kept],
        "confidence": logit(probability.clip(max=1 - _CERTAINTY_MARGIN)),
    }


def _of_regression(values: np.ndarray, head: Head) -> Columns:
    # Beyond their usual magnitude the tested values grow as a logarithm, so that none is clipped.
    tested = np.arcsinh(values / np.array(head.units))
    return {families.OUTPUTS.name: finite(tested.astype(np.float32)), AMOUNTS: values}


class _DetectionsSummary(NamedTuple):
    """One image's tested columns, its `AMOUNTS`, and its confidence in log-odds."""

    tested: np.ndarray
    amounts: np.ndarray
    confidence: float


def _of_detections(each_image: np.ndarray, head: Head, kept: np.ndarray | None) -> Columns:
    """Summarise the boxes or masks of a batch, which come as one `Detections` for each image."""
    if kept is None:
        kept = np.arange(head.width)
    summaries = [_summarise_detections(detections, head, kept) for detections in each_image]
    tested, amounts, confidence = (np.array(field, np.float32) for field in zip(*summaries))
    if head.task == heads.SEGMENTATION:
        return {families.MASKS.name: tested, AMOUNTS: amounts, "confidence": confidence}
    size = tested[:, -1] / _SHARE_SCALE
    return {families.BOXES.name: tested, AMOUNTS: amounts, SIZE: size, "confidence": confidence}


def _summarise_detections(
    detections: Detections, head: Head, kept: np.ndarray
) -> _DetectionsSummary:
    classes = class_places(detections.label, kept)
    weights = _weights(detections)
    amounts = np.zeros((len(kept) + 1, THIRDS**2))
    np.add.at(amounts, (classes, detections.cell), detections.amount)
    if head.task == heads.SEGMENTATION:
        tested = _mask_columns(detections, weights, amounts, classes)
    else:
        tested = _box_columns(detections, weights, amounts)
    mean_score = weights @ detections.score / (weights.sum() + 1e-9)
    confidence = logit(np.clip(mean_score, _CERTAINTY_MARGIN, 1 - _CERTAINTY_MARGIN))
    return _DetectionsSummary(tested, amounts, confidence)


def _mask_columns(
    detections: Detections, weights: np.ndarray, amounts: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Return the root of each class's area, and then each class's mean score, x and y."""
    means = [
        _SHARE_SCALE * _weighted_means(values, weights, classes, len(amounts))
        for values in (detections.score, detections.x - 0.5, detections.y - 0.5)
    ]
    return np.hstack([_AREA_SCALE * np.sqrt(amounts.sum(1)), *means])


def _box_columns(detections: Detections, weights: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return the log counts of boxes, their highest score, and their mean score, x, y and size.

    Boxes are counted in all, by class, by ninth of the frame, and softly, by their squared scores.
    """
    counts = [amounts.sum(), *amounts.sum(1), *amounts.sum(0), np.square(detections.score).sum()]
    highest_score = _SHARE_SCALE * detections.score.max(initial=0)
    one_group = np.zeros(len(weights), int)
    means = [
        _SHARE_SCALE * _weighted_means(values, weights, one_group, 1)
        for values in (detections.score, detections.x - 0.5, detections.y - 0.5, detections.size)
    ]
    return np.hstack([np.log1p(counts), [highest_score], *means])


def _weighted_means(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int
) -> np.ndarray:
    """Return the weighted mean in each group, or 0 for a group with no members."""
    sums = np.bincount(groups, weights * values, n_groups)
    return sums / (np.bincount(groups, weights, n_groups) + 1e-6)


def _weights(detections: Detections) -> np.ndarray:
    """Return the weight of each box, or of each part of a mask, in its image's means."""
    return np.where(
        detections.amount > 0, detections.amount, _FAINT_BOX_WEIGHT * detections.score**2
    )


def _log_odds(logits: np.ndarray) -> np.ndarray:
    """Turn logits of shape (n, classes) into each class's log-odds against all the others.

    Unlike a probability, that does not saturate when the model is sure.
    """
    logits = finite(logits).astype(np.float64)
    rows = np.arange(len(logits))
    top = logits.argmax(1)
    logits -= logits[rows, top][:, None]
    # The top class now has a weight of 1. It is kept out of the sum, where it would drown the rest.
    weights = np.exp(logits)
    weights[rows, top] = 0
    rest = weights.sum(1, keepdims=True)
    log_odds = logits - np.log1p(rest - weights)
    log_odds[rows, top] = -np.log(rest[:, 0] + 1e-300)
    return log_odds.astype(np.float32)
