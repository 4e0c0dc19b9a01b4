"""The scales that a model's output may be on, and checks by which to tell them apart."""

from __future__ import annotations

import numpy as np

# Saves hold these strings.
LOGITS = "logits"
PROBABILITIES = "probabilities"
LABELS = "labels"  # Whole numbers, each the index of a class.
LOGITS_WITH_NO_OBJECT = "no object"  # A detector's logits, whose last class means "no object".

_SUM_TOLERANCE = 0.01  # How far a sum of probabilities may be from 1 through rounding.


def adds_up_to_1(scores: np.ndarray) -> bool:
    """Tell whether the scores add up to 1 along their last axis, as those of competing classes do."""
    return np.allclose(scores.sum(-1), 1, atol=_SUM_TOLERANCE)


def is_within_0_1(*outputs: np.ndarray) -> bool:
    """Tell whether no value lies outside 0-1. A NaN is passed over."""
    return not any(((output < 0) | (output > 1)).any() for output in outputs)


def is_whole(*outputs: np.ndarray) -> bool:
    """Tell whether every value is a whole number."""
    return not any((output % 1).any() for output in outputs)
