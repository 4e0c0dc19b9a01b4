"""Whether a change lies where the model looks: on the object, or on its background."""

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
from .yardstick import Yardstick, usual_values

Part = Literal["object", "background", "both"]

# One side's change over the other's, below which it is only what shows through a coarse map. The inside
# holds more background than the outside holds object. Chosen on the design set of `attention.py`.
_ONLY_OBJECT, _ONLY_BACKGROUND = 0.3, 0.7
_WORDS = {
    "object": "mostly the object, where the model looks",
    "background": "mostly the background, around where the model looks",
    "both": "both the object, where the model looks, and its background",
}


class Focus(NamedTuple):
    part: Part | None = None
    words: str | None = None


def of_change(baseline: Reference, batch: Table, fired: Sequence[str]) -> Focus:
    """From the pixels inside and outside each image's own attended area, and the families that `fired`."""
    undo = baseline.scaler.whitenings[ATTENDED.name].undo
    old, new = undo(usual_values(baseline, ATTENDED, baseline.rows)), undo(ATTENDED.of(batch))
    yardstick = Yardstick(True, baseline.calibration)
    scores = np.abs(yardstick.scores((old, new))).reshape(2, -1)
    if not yardstick.is_clear(scores.max(), scores.size):
        # Whitening takes out what the background explains of the inside, and shows a fainter change there.
        whitened = ATTENDED.of(baseline.rows), ATTENDED.of(batch)
        scores[0] = np.maximum(scores[0], np.abs(yardstick.scores(whitened))[: scores.shape[1]])
    unit = old.std(0).reshape(2, -1).mean(0) + ATTENDED.min_spread
    shifts = (new.mean(0) - old.mean(0)).reshape(2, -1) / unit
    inside, outside = np.linalg.norm(shifts[:, scores.max(0) >= scores.max() / 2], axis=1)
    has_outside_moved = yardstick.is_clear(scores[1].max(), len(unit))
    part: Part = "both"
    # An outside that may not have changed at all is given the benefit of its noise.
    if outside < _ONLY_OBJECT * inside * (1 if has_outside_moved else 2):
        part = "object"
    elif inside < _ONLY_BACKGROUND * outside:
        part = "background"
    claimed = scores[[part != "background", part != "object"]]
    if not yardstick.is_clear(claimed.max(1).min()):
        # Another class, or a turned object, has much the same pixels, but gets other answers.
        is_answered = {answer_of(batch).name, CLASSES.name} & set(fired)
        if not is_answered or has_outside_moved:
            return Focus()
        part = "object"
    return Focus(part, _WORDS[part])


def of_region(spec: ImageSpec, reference: Table, region: np.ndarray, on_object: bool) -> Focus:
    """From the attention that the reference's images pay to that part of the frame.

    A place that gets about its share is "both", unless the change is known to lie `on_object`.
    """
    usual = attended.weights(ATTENTION_MAP.of(reference))[:, 0].mean(0)
    mask = resize(region[None, ..., None].astype(np.float32), *spec.size)[..., 0]
    seen = resize(mask[(0, *spec.seen)][None, ..., None], *usual.shape)[0, ..., 0]
    share, area = float((usual * seen).sum()), float(region.mean())
    is_attended = share > area / 2
    words = (
        f"a place {'where the model looks' if is_attended else 'that the model hardly looks at'}, with "
        f"{share:.0%} of its usual attention on {area:.0%} of the frame"
    )
    if not is_attended:
        return Focus("background", words)
    return Focus("object" if on_object or share > 2 * area else "both", words)
