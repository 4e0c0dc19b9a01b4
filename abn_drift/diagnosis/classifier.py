"""A small classifier that tells faults, and changes that are none, apart by an image's pixel signals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from ..signals.families import REGISTRATION
from ..signals.family import Shape
from ..table import Table
from .fault_scores import fault_features

# Images resemble a kind if their median distance from its simulations is under this. The scale is such
# that 99% of the simulations themselves lie within 1.
_MAX_DISTANCE = 1.25
# Matches of phase correlation lie within 0 to 1. These bring them to the scale of the other features.
_MATCH_CENTRE, _MATCH_GAIN = 0.3, 10


@dataclass(frozen=True)
class CauseClassifier:
    """A perceptron with one hidden layer, which gives each image a probability of each cause.

    It is trained during the fit, while the reference's images are at hand, since none is kept. No
    p-value rests on it. In each matrix of weights, the last row holds the intercepts.

    Attributes
    ----------
    shape : tuple
        The working height, width and channels.
    kinds : list of str
        The classes. The first is "clean", and the others are names of fault kinds.
    hidden : ndarray of shape (n_features + 1, n_units)
    output : ndarray of shape (n_units + 1, n_kinds)
    sizes : ndarray of shape (n_kinds, n_features + 1)
        For each kind, a linear estimate of the logarithm of its strength.
    extents : ndarray of shape (n_kinds, 2, n_features)
        For each kind, the centre and the spread of its simulations.
    """

    shape: Shape
    kinds: list[str]
    hidden: np.ndarray
    output: np.ndarray
    sizes: np.ndarray
    extents: np.ndarray

    def log_probabilities(self, scaled: Table) -> np.ndarray:
        """Return each image's log probability of each kind, of shape (n_images, n_kinds)."""
        units = np.maximum(_affine(cause_features(scaled, self.shape), self.hidden), 0)
        logits = _affine(units, self.output)
        return logits - logsumexp(logits, 1, keepdims=True)

    def unclean_odds(self, scaled: Table) -> np.ndarray:
        """Return each image's log odds of not being clean, of shape (n_images,)."""
        logs = self.log_probabilities(scaled)
        return logsumexp(logs[:, 1:], 1) - logs[:, 0]

    def strength(self, scaled: Table, kind: str) -> float:
        """Estimate the median strength of a fault in these images, in the units of its simulations."""
        weights = self.sizes[self.kinds.index(kind)]
        log_strengths = _affine(cause_features(scaled, self.shape), weights)
        return float(np.exp(np.median(log_strengths)))

    def resembles(self, scaled: Table, kind: str) -> bool:
        """Return whether these images lie anywhere near the simulations of a kind."""
        centre, spread = self.extents[self.kinds.index(kind)]
        features = cause_features(scaled, self.shape)
        squared_distances = np.square((features - centre) / spread).mean(1)
        return bool(np.median(squared_distances) < _MAX_DISTANCE**2)


def cause_features(scaled: Table, shape: Shape) -> np.ndarray:
    """Return the classifier's inputs, of shape (n_images, n_features).

    They are the fault scores' features, and how well each image matches the reference's view. Saved
    weights rest on their order.
    """
    parts = [fault_features(scaled, shape)]
    if REGISTRATION.name in scaled:
        in_place, best = REGISTRATION.of(scaled)[:, :2].T
        matches = [in_place - _MATCH_CENTRE, best - _MATCH_CENTRE, best - in_place]
        parts.append(_MATCH_GAIN * np.column_stack(matches))
    return np.hstack(parts, dtype=np.float32)


def _affine(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x @ weights[:-1] + weights[-1]
