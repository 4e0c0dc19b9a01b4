"""The two layouts in which YOLO's exports give their boxes, turned into torchvision's."""

from __future__ import annotations

import numpy as np

# (images, 4 + classes, candidates): each one's centre, width and height in pixels, and its probabilities.
CANDIDATES = "yolo candidates"
# (images, boxes, 6): each one's left, top, right and bottom in pixels, its score and its class.
DETECTIONS = "yolo detections"

_MAX_BOXES = 300  # For each image, as in Ultralytics' own exports.
_LEAST_SCORE = 0.05  # As in torchvision's detectors.
_MAX_OVERLAP = (
    0.7  # Of two boxes of one class, as intersection over union. It is Ultralytics' default.
)


def layout_of(output: np.ndarray) -> str | None:
    """Return the layout that a detector's only output has, or None if it has neither."""
    if output.ndim != 3:
        return None
    if output.shape[2] == 6 and _are_scores(output[..., 4]) and not (output[..., 5] % 1).any():
        return DETECTIONS
    has_more_candidates_than_classes = 4 < output.shape[1] < output.shape[2]
    return CANDIDATES if has_more_candidates_than_classes and _are_scores(output[:, 4:]) else None


def as_corners(output: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the boxes, scores and labels that `detections.of_corners` takes."""
    if layout == CANDIDATES:
        output = np.stack([_detections(candidates) for candidates in output])
    scores = output[..., 4]
    return output[..., :4], np.where(scores >= _LEAST_SCORE, scores, 0), output[..., 5]


def _are_scores(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _detections(candidates: np.ndarray) -> np.ndarray:
    """Keep the best of each cluster of one image's candidates, by non-maximum suppression."""
    scores, labels = candidates[4:].max(0), candidates[4:].argmax(0)
    centres, sizes = candidates[:2].T, candidates[2:4].T
    starts, ends = centres - sizes / 2, centres + sizes / 2
    areas = sizes.prod(1)

    left = np.flatnonzero(scores >= _LEAST_SCORE)
    left = left[np.argsort(-scores[left], kind="stable")]
    detections = np.zeros((_MAX_BOXES, 6), np.float32)
    for detection in detections:
        if not len(left):
            break
        best, left = left[0], left[1:]
        detection[:] = *starts[best], *ends[best], scores[best], labels[best]
        sides = np.minimum(ends[left], ends[best]) - np.maximum(starts[left], starts[best])
        shared = sides.clip(min=0).prod(1)
        overlaps = shared > _MAX_OVERLAP * (areas[left] + areas[best] - shared)
        left = left[~(overlaps & (labels[left] == labels[best]))]
    return detections
