"""Attention maps for a user's model, made from its feature map with no backward pass.

Saved references hold these maps, so the arithmetic must not change.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..images.resize import resize, working_size
from .architecture import MAX_MAP

# These keep the rounding errors on a blank image from being magnified into a map.
_DISTANCE_FLOOR = 0.01  # As a share of the features' mean length.
_VARIANCE_FLOOR = 0.01
_SMOOTHING_KERNEL = (0.25, 0.5, 0.25)


def shrunk(maps: np.ndarray) -> np.ndarray:
    """Shrink maps of shape (n, height, width, channels) until no side is over `MAX_MAP`."""
    return resize(maps, *working_size(maps.shape[1], maps.shape[2], MAX_MAP))


def salience(features: np.ndarray) -> np.ndarray:
    """Measure how far each position's features lie from the mean of those along the frame's edge.

    Parameters
    ----------
    features : ndarray of shape (n, height, width, channels)

    Returns
    -------
    maps : ndarray of shape (n, height, width)
        The distances, standardised.
    """
    n, height, width, channels = features.shape
    is_edge = np.ones((height, width), bool)
    is_edge[1:-1, 1:-1] = False
    vectors = features.reshape(n, -1, channels).astype(np.float64)
    background = vectors[:, is_edge.ravel()].mean(1, keepdims=True)
    distances = np.linalg.norm(vectors - background, axis=2)
    floor = _DISTANCE_FLOOR * np.linalg.norm(vectors, axis=2).mean(1, keepdims=True)
    distances /= distances.mean(1, keepdims=True) + floor + 1e-30
    return standardised(distances.reshape(n, height, width).astype(np.float32))


def class_activation(activation: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Sum the classes' activations, each weighted by its probability less the mean probability.

    Taking only the predicted class would let a rounding error flip the whole map.

    Parameters
    ----------
    activation : ndarray of shape (n, height, width, classes)
    logits : ndarray of shape (n, classes)

    Returns
    -------
    maps : ndarray of shape (n, height, width)
    """
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    weights = exponentials / exponentials.sum(1, keepdims=True) - 1 / logits.shape[1]
    return np.einsum("nhwc,nc->nhw", activation, weights)


def smoothed(maps: np.ndarray) -> np.ndarray:
    """Blur and standardise maps of shape (n, height, width), since a transformer's tokens are noisy."""
    for axis in (1, 2):
        maps = ndimage.correlate1d(maps, _SMOOTHING_KERNEL, axis)
    return standardised(maps)


def standardised(maps: np.ndarray) -> np.ndarray:
    """Give each map of shape (height, width) a mean of 0 and, unless it is flat, a variance near 1."""
    maps = maps - maps.mean((1, 2), keepdims=True)
    return maps / np.sqrt(np.square(maps).mean((1, 2), keepdims=True) + _VARIANCE_FLOOR)
