"""Holds an object detector's boxes and a segmenter's masks in one form.

Each `of_` function returns an array of shape (n,) that holds one `Detections` for each image.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from .scales import LABELS, LOGITS, adds_up_to_1

# Positions are given on a grid of 3x3 cells, which have everyday names such as "top left".
THIRDS = 3
# The score from which a box counts, as by default in `transformers`.
FOUND = 0.5
# Higher labels are merged into the last, which bounds the arrays that count by label.
MAX_LABELS = 4096
# Larger masks are sampled down to this side. Only their areas and centres are needed.
_MAX_MASK_SIDE = 128
# A pixel belongs to a separate mask where that is more likely than not.
_MASK_THRESHOLD = 0.5


@dataclass(frozen=True)
class Detections:
    """One image's boxes, or the parts of its masks that lie in each ninth of the frame.

    Every attribute has the shape (k,), for k boxes or parts.

    Attributes
    ----------
    label : ndarray of int
    score : ndarray
        A box's probability, or the mean probability of a part's pixels.
    amount : ndarray
        It is 1 for a box, or 0 if its score is under `FOUND`. For a part it is its share of the frame.
    x, y : ndarray
        The centre, as shares of the frame's width and height.
    size : ndarray
        The square root of a box's share of the frame. It is 0 for a part.
    """

    label: np.ndarray
    score: np.ndarray
    amount: np.ndarray
    x: np.ndarray
    y: np.ndarray
    size: np.ndarray

    @property
    def cell(self) -> np.ndarray:
        """The ninth of the frame that holds each centre, counted row by row from 0."""
        return _cell(self.x, self.y)


def of_queries(logits: np.ndarray, boxes: np.ndarray, has_no_object: bool) -> np.ndarray:
    """Read boxes in the form that `transformers` gives them.

    Parameters
    ----------
    logits : ndarray of shape (n, queries, classes)
    boxes : ndarray of shape (n, queries, 4)
        Each box's centre, width and height, as shares of the frame.
    has_no_object : bool
        If True, the classes compete and the last means "no object". If not, each is independent.
    """
    probabilities = softmax(logits, axis=2)[..., :-1] if has_no_object else expit(logits)
    return _as_array(map(_of_boxes, probabilities.argmax(2), probabilities.max(2), boxes))


def of_corners(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Read boxes in the form that torchvision gives them.

    Parameters
    ----------
    boxes : ndarray of shape (n, k, 4)
        Each box's left, top, right and bottom, in pixels.
    scores, labels : ndarray of shape (n, k)
        A score of 0 marks padding.
    size : (height, width)
        Those of the input, in pixels.
    """
    height, width = size
    corners = boxes[..., :4] / np.array([width, height, width, height])
    top_left, bottom_right = np.split(corners, 2, axis=2)
    centred = np.dstack([(top_left + bottom_right) / 2, bottom_right - top_left])
    return _as_array(map(_of_boxes, labels, scores, centred))


def of_masks(masks: np.ndarray, scale: str) -> np.ndarray:
    """Read a segmenter's masks.

    Parameters
    ----------
    masks : ndarray of shape (n, height, width, channels)
        A single channel of logits or probabilities is a foreground.
    scale : {"logits", "probabilities", "labels"}
        Probabilities that do not add up to 1 are separate masks, which may overlap.
    """
    step = math.ceil(max(masks.shape[1:3]) / _MAX_MASK_SIDE)
    sampled = masks[:, step // 2 :: step, step // 2 :: step]
    return _as_array(_of_mask(mask, scale) for mask in sampled)


def masks_of_queries(class_logits: np.ndarray, mask_logits: np.ndarray) -> np.ndarray:
    """Combine MaskFormer's queries into each pixel's class probabilities.

    Parameters
    ----------
    class_logits : ndarray of shape (n, queries, classes + 1)
        The last class means "no object".
    mask_logits : ndarray of shape (n, queries, height, width)

    Returns
    -------
    probabilities : ndarray of shape (n, height, width, classes)
    """
    classes = softmax(class_logits, axis=2)[..., :-1]
    votes = np.einsum("nqhw,nqc->nhwc", expit(mask_logits), classes, optimize=True) + 1e-9
    return votes / votes.sum(3, keepdims=True)


def _as_array(detections: Iterable[Detections]) -> np.ndarray:
    return np.fromiter(detections, object)


def _cell(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    column = (THIRDS * x).astype(int).clip(0, THIRDS - 1)
    row = (THIRDS * y).astype(int).clip(0, THIRDS - 1)
    return THIRDS * row + column


def _of_boxes(labels: np.ndarray, scores: np.ndarray, boxes: np.ndarray) -> Detections:
    """Read one image's boxes, each a centre, width and height within 0-1, and drop the padding."""
    is_box = (scores > 0) & (labels >= 0) & np.isfinite(boxes).all(1)
    x, y, width, height = boxes[is_box].clip(0, 1).T
    scores = scores[is_box].clip(max=1)
    return Detections(
        label=labels[is_box].clip(max=MAX_LABELS - 1).astype(int),
        score=scores,
        amount=np.where(scores >= FOUND, 1.0, 0.0),
        x=x,
        y=y,
        size=np.sqrt(width * height),
    )


def _of_mask(mask: np.ndarray, scale: str) -> Detections:
    """Group one image's pixels by their label and their ninth of the frame."""
    height, width, _ = mask.shape
    if scale == LABELS:
        rows, columns = np.indices((height, width)).reshape(2, -1)
        labels = mask.ravel().astype(int).clip(0, MAX_LABELS - 1)
        scores = np.ones(mask.size)
    else:
        probabilities = _mask_probabilities(mask, scale)
        is_member = _membership(probabilities)
        rows, columns, labels = np.nonzero(is_member)
        scores = probabilities[is_member]
    x = (columns + 0.5) / width
    y = (rows + 0.5) / height
    _, first_pixel, part, pixels = np.unique(
        THIRDS**2 * labels + _cell(x, y), return_index=True, return_inverse=True, return_counts=True
    )
    return Detections(
        label=labels[first_pixel],
        score=np.bincount(part, scores) / pixels,
        amount=pixels / (height * width),
        x=np.bincount(part, x) / pixels,
        y=np.bincount(part, y) / pixels,
        size=np.zeros(len(pixels)),
    )


def _mask_probabilities(mask: np.ndarray, scale: str) -> np.ndarray:
    """Return probabilities of shape (height, width, classes), with a background for a single mask."""
    is_single = mask.shape[2] == 1
    probabilities = np.nan_to_num(mask)
    if scale == LOGITS:
        probabilities = expit(probabilities) if is_single else softmax(probabilities, axis=2)
    if is_single:
        return np.dstack([1 - probabilities, probabilities])
    return probabilities


def _membership(probabilities: np.ndarray) -> np.ndarray:
    """Mark each pixel's classes: the likeliest if they compete, and else all that are likely."""
    if adds_up_to_1(probabilities):
        return probabilities.argmax(2)[..., None] == np.arange(probabilities.shape[2])
    return probabilities > _MASK_THRESHOLD
