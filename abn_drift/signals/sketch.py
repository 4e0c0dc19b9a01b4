"""A coarse sketch of an image's edges, by which a fixed view is recognised in any light.

Saved detectors hold means of sketches, so what `sketch` computes is fixed.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import ndimage

from ..images.resize import working_size
from . import matrices

_SIDE = 64  # The longer side, in pixels.
_BLACK_LEVEL = 8  # It is added before the logarithm, so that the noise of a night is not magnified.
_EDGE_WIDTH = 3  # An edge is a pixel's difference from the mean of a square with this side.
_NEIGHBOURHOOD = 7  # The side of the square over which the edges' strength is measured.
_FAINT_EDGE = 0.02  # In log units. A weaker edge counts less, and all stronger ones count alike.
UNIT = 32  # An edge of full strength has about this value.


def sketch(luminance: np.ndarray) -> np.ndarray:
    """Return the edges of each image's log luminance, divided by their strength nearby.

    Parameters
    ----------
    luminance : float32 ndarray of shape (n, height, width)
        On a scale of 0 to 255.

    Returns
    -------
    int8 ndarray of shape (n, rows, columns)
        Neither side is over 64.
    """
    height, width = luminance.shape[1:]
    small = matrices.cell_means(luminance, working_size(height, width, _SIDE))
    logs = np.log(np.maximum(small, 0) + np.float32(_BLACK_LEVEL))
    edges = logs - _smoothed(logs, _EDGE_WIDTH)
    strength = np.sqrt(_smoothed(edges * edges, _NEIGHBOURHOOD) + np.float32(_FAINT_EDGE**2))
    return np.rint(UNIT * edges / strength).clip(-127, 127).astype(np.int8)


def _smoothed(x: np.ndarray, width: int) -> np.ndarray:
    return _moving_mean(x.shape[1], width) @ x @ _moving_mean(x.shape[2], width).T


@lru_cache(maxsize=16)
def _moving_mean(size: int, width: int) -> np.ndarray:
    """Return the matrix that averages each `width` neighbours along an axis of this size."""
    return ndimage.uniform_filter1d(np.eye(size, dtype=np.float32), width, axis=0)
