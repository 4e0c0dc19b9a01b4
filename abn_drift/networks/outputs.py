"""The records that a backend, and then a network, return for a batch of `n` images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Outputs(NamedTuple):
    """What a backend's `Runner` returns: the tensors of `architecture.Wired`, as arrays.

    Attributes
    ----------
    logits : list of ndarrays of shape (n, classes)
    map : ndarray of shape (n, height, width, channels)
    early : list of ndarrays of shape (n, 2, channels)
        For each early layer, every channel's mean and mean square over the frame.
    embedding : ndarray of shape (n, features)
    """

    logits: list[np.ndarray]
    map: np.ndarray
    early: list[np.ndarray]
    embedding: np.ndarray


class Response(NamedTuple):
    """What a network returns, whatever its task. A part that it does not give is None.

    Attributes
    ----------
    attention, perception : ndarray of shape (n, classes)
        The class logits of the attention branch, and of the classifier itself.
    map : ndarray of shape (n, height, width)
        The attention map, as log-odds.
    early : ndarray of shape (n, 2, channels)
        The mean and mean square of the early layers' channels, side by side.
    embedding : ndarray of shape (n, features)
    features : ndarray of shape (n, height, width, channels)
        The feature map of a user's model.
    values : ndarray of shape (n, outputs)
        A regression's outputs, or each label's log-odds.
    detections : ndarray of shape (n,)
        Each image's boxes or masks, as a `detections.Detections`.
    outputs : ndarray of shape (n,)
        Each image's part of what the model itself returned, as a dictionary of arrays.
    """

    attention: Any = None
    perception: Any = None
    map: Any = None
    early: Any = None
    embedding: Any = None
    features: Any = None
    values: Any = None
    detections: Any = None
    outputs: Any = None

    @classmethod
    def joined(cls, responses: Sequence[Response], n: int) -> Response:
        """Concatenate responses, and keep the first `n` images."""
        parts = []
        for arrays in zip(*responses):
            parts.append(None if arrays[0] is None else np.concatenate(arrays)[:n])
        return cls(*parts)
