"""Checks that a user's model and functions survived a save.

The save's digest does not cover them. So a save records their answer to one made-up image, the canary, and
a load checks that they still give it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..images.reading import read
from ..signals.encoder import Encoder
from ..signals.families import TONE, VECTORS, answer_of
from ..table import Table

# Answers need only agree roughly, since another processor or device rounds differently.
_RELATIVE_TOLERANCE = 0.01
_ABSOLUTE_TOLERANCE = 0.02


def record(encoder: Encoder) -> np.ndarray | None:
    """Return the encoder's answer to the canary, or None if it raises or does not give one answer twice."""
    try:
        first, second = _answer(encoder), _answer(encoder)
    except Exception:  # The user's code may raise anything.
        return None
    return first if _agree(first, second) else None


def check(encoder: Encoder, expected: np.ndarray) -> None:
    """Raise a `ValueError` unless a loaded encoder gives the answer that `record` returned."""
    try:
        answer = _answer(encoder)
    except Exception as error:
        raise ValueError(
            f"Expected the saved model and preprocess_fn to run, but they raised {error!r}. Define "
            "them in a module that can be imported here, or save with abn_drift.save_detector."
        ) from error
    if not _agree(answer, expected):
        raise ValueError(
            "Expected the model and preprocess_fn that the detector was saved with, but they answer "
            "differently: the save is mixed, or they did not survive it. Restore the folder, or "
            "fit and save again."
        )


def _answer(encoder: Encoder) -> np.ndarray:
    """Return the model's outputs, the tone and any vectors for the canary, of shape (1, n_values)."""
    if encoder.classifies:  # The outputs of all classes count, and not only the tested ones.
        encoder = replace(encoder, kept=None)
    (batch,) = read(encoder.spec.made_up_image(), encoder.spec, 1)
    signals = Table(encoder.measure(encoder.run(batch.views)))
    families = (answer_of(signals), TONE, VECTORS)
    return np.hstack([family.of(signals) for family in families if family.name in signals])


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        return False
    return np.allclose(first, second, rtol=_RELATIVE_TOLERANCE, atol=_ABSOLUTE_TOLERANCE)
