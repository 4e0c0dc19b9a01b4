"""Converts the two layouts in which YOLO's exports give their boxes into torchvision's."""

from __future__ import annotations

import numpy as np

# The shape is (n, 4 + classes, candidates). A candidate holds its centre, width and height in pixels,
# and then each class's probability.
CANDIDATES = "yolo candidates"
# The shape is (n, boxes, 6). A box holds its left, top, right and bottom in pixels, its score and its
# class.
DETECTIONS = "yolo detections"

# Non-maximum suppression has Ultralytics' defaults, so that the boxes that are tested are those that the
# user's own pipeline keeps. A box is dropped if its intersection over union (IoU) with a better box of
# its class is over the first number, and an image keeps at most the second number of boxes.
_IOU_THRESHOLD = 0.7
_MAX_BOXES = 300
_MIN_SCORE = 0.05  # As in torchvision's detectors.


def layout_of(output: np.ndarray) -> str | None:
    """Return the layout that a detector's only output has, or None if it has neither."""
    if output.ndim != 3:
        return None
    _, rows, columns = output.shape
    if columns == 6:
        are_labels_whole = not (output[..., 5] % 1).any()
        if are_labels_whole and _are_scores(output[..., 4]):
            return DETECTIONS
    has_more_candidates_than_classes = 4 < rows < columns
    if has_more_candidates_than_classes and _are_scores(output[:, 4:]):
        return CANDIDATES
    return None


def as_corners(output: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the boxes, scores and labels that `detections.of_corners` takes."""
    if layout == CANDIDATES:
        output = np.stack([_non_maximum_suppression(candidates) for candidates in output])
    scores = output[..., 4]
    return output[..., :4], np.where(scores >= _MIN_SCORE, scores, 0), output[..., 5]


def _are_scores(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _non_maximum_suppression(candidates: np.ndarray) -> np.ndarray:
    """Turn one image's `CANDIDATES` into its `DETECTIONS`, padded with zeros to `_MAX_BOXES` rows."""
    scores, labels = candidates[4:].max(0), candidates[4:].argmax(0)
    centres, sizes = candidates[:2].T, candidates[2:4].T
    starts, ends = centres - sizes / 2, centres + sizes / 2
    areas = sizes.prod(1)

    rest = np.flatnonzero(scores >= _MIN_SCORE)
    rest = rest[np.argsort(-scores[rest], kind="stable")]
    detections = np.zeros((_MAX_BOXES, 6), np.float32)
    for detection in detections:
        if not len(rest):
            break
        best, rest = rest[0], rest[1:]
        detection[:] = *starts[best], *ends[best], scores[best], labels[best]
        sides = np.minimum(ends[rest], ends[best]) - np.maximum(starts[rest], starts[best])
        intersections = sides.clip(min=0).prod(1)
        unions = areas[rest] + areas[best] - intersections
        is_duplicate = (intersections > _IOU_THRESHOLD * unions) & (labels[rest] == labels[best])
        rest = rest[~is_duplicate]
    return detections
