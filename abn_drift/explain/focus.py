"""Whether a change lies where the model looks, on the object, or on its background."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..images.resize import resize
from ..images.spec import ImageSpec
from ..reference.reference import Reference
from ..signals import attended
from ..signals.families import ATTENDED, ATTENTION_MAP, CLASSES, answer_of
from ..table import Table
from .mean_shift import MeanShiftTest, Pair

Part = Literal["object", "background", "both"]

# A coarse map lets each side's change show through on the other. So only the object changed if the
# outside moved by under this share of the inside,
_ONLY_OBJECT = 0.3
# or by under this share, where the outside's move may be noise.
_ONLY_OBJECT_WITHIN_NOISE = 0.6
# Only the background changed if the inside moved by under this share of the outside. It is the larger,
# because the inside holds more background than the outside holds object.
_ONLY_BACKGROUND = 0.7
# The sides are compared in the signals whose z-score is at least this share of the largest.
_INFORMATIVE_SHARE = 0.5

# A region's share of the attention, over its share of the frame, is above this if the model looks there,
_ATTENDED_RATIO = 0.5
# and above this if the region lies on the object.
_OBJECT_RATIO = 2

_WORDS = {
    "object": "mostly the object, where the model looks",
    "background": "mostly the background, around where the model looks",
    "both": "both the object, where the model looks, and its background",
}


class Focus(NamedTuple):
    """The part of the images that changed, and the same in words. Both are None if it cannot be told."""

    part: Part | None = None
    words: str | None = None


def focus_of_change(reference: Reference, batch: Table, fired: Sequence[str]) -> Focus:
    """Compare how far the pixels moved inside and outside each image's own attended area.

    `batch` holds scaled signals, and `fired` names the families that alarmed on them.
    """
    test = MeanShiftTest(reference.calibration)
    undo = reference.scaler.whitenings[ATTENDED.name].undo
    old, new = ATTENDED.of(reference.rows), ATTENDED.of(batch)
    raw = undo(reference.calibration.without_extremes(old)), undo(new)

    z_scores = _z_scores_by_side(test, raw, (old, new))
    inside_z, outside_z = z_scores.max(1)
    has_outside_moved = test.is_significant(outside_z, n_tests=z_scores.shape[1])
    inside, outside = _shifts_by_side(raw, z_scores)
    part = _changed_part(inside, outside, has_outside_moved)

    support = {"object": inside_z, "background": outside_z, "both": min(inside_z, outside_z)}
    if test.is_significant(support[part]):
        return Focus(part, _WORDS[part])
    # Another class, or a turned object, has much the same pixels, but gets other answers.
    have_answers_changed = answer_of(batch).name in fired or CLASSES.name in fired
    if have_answers_changed and not has_outside_moved:
        return Focus("object", _WORDS["object"])
    return Focus()


def focus_of_region(spec: ImageSpec, sample: Table, region: np.ndarray, on_object: bool) -> Focus:
    """Judge a fixed part of the frame by the attention that it gets in the reference.

    Parameters
    ----------
    spec : ImageSpec
    sample : Table
        Some of the reference's rows.
    region : bool ndarray of shape (height, width)
        A mask of the whole frame, at any resolution.
    on_object : bool
        Whether the change is already known to lie on the object. If not, a region that gets about its
        share of the attention is "both".
    """
    attention = _usual_attention_on(region, spec, sample)
    area = float(region.mean())
    amounts = f"with {attention:.0%} of its usual attention on {area:.0%} of the frame"
    if attention <= _ATTENDED_RATIO * area:
        return Focus("background", f"a place that the model hardly looks at, {amounts}")
    is_object = on_object or attention > _OBJECT_RATIO * area
    return Focus("object" if is_object else "both", f"a place where the model looks, {amounts}")


def _z_scores_by_side(test: MeanShiftTest, raw: Pair, whitened: Pair) -> np.ndarray:
    """Return absolute z-scores of shape (2, n_signals): the inside's, and then the outside's."""
    z_scores = np.abs(test.z_scores(raw)).reshape(2, -1)
    if not test.is_significant(z_scores.max(), n_tests=z_scores.size):
        # Whitening takes out what the background explains of the inside, and shows a fainter change there.
        whitened_inside, _ = np.abs(test.z_scores(whitened)).reshape(2, -1)
        z_scores[0] = np.maximum(z_scores[0], whitened_inside)
    return z_scores


def _shifts_by_side(raw: Pair, z_scores: np.ndarray) -> np.ndarray:
    """Return how far the inside and the outside moved, in standard deviations that the two share."""
    old, new = raw
    spread = old.std(0).reshape(2, -1).mean(0) + ATTENDED.min_spread
    shifts = (new.mean(0) - old.mean(0)).reshape(2, -1) / spread
    is_informative = z_scores.max(0) >= _INFORMATIVE_SHARE * z_scores.max()
    return np.linalg.norm(shifts[:, is_informative], axis=1)


def _changed_part(inside: float, outside: float, has_outside_moved: bool) -> Part:
    only_object = _ONLY_OBJECT if has_outside_moved else _ONLY_OBJECT_WITHIN_NOISE
    if outside < only_object * inside:
        return "object"
    if inside < _ONLY_BACKGROUND * outside:
        return "background"
    return "both"


def _usual_attention_on(region: np.ndarray, spec: ImageSpec, sample: Table) -> float:
    """Return the share of the reference's attention that falls on a mask of the whole frame."""
    usual = attended.weights(ATTENTION_MAP.of(sample))[:, 0].mean(0)
    # The map covers only the part of the frame that the network sees.
    seen = _resized(region.astype(np.float32), spec.size)[spec.seen]
    return float((usual * _resized(seen, usual.shape)).sum())


def _resized(plane: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return resize(plane[None, ..., None], *size)[0, ..., 0]
