"""The pixels inside and outside the area that a network attends to."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..networks.user_model import standardised
from .pixels import cell_summaries

_SHARPNESS = 3  # For each standard deviation of an image's map.


def weights(maps: np.ndarray) -> np.ndarray:
    """For (n, h, w) log-odds, the weights of the inside and the outside, as (n, 2, h, w). Each adds up to 1.

    The inside gathers round the peak, and the outside keeps a cell away from it, since a map is coarse.
    Both change smoothly with the map, so rounding moves no cell across.
    """
    z = _SHARPNESS * standardised(maps)
    near = ndimage.maximum_filter(z, (1, 3, 3))
    both = np.stack([np.exp(z - z.max((1, 2), keepdims=True)), expit(-near) + 1e-6], 1)
    return both / both.sum((2, 3), keepdims=True)


def inside_and_outside(planes: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """`planes` show what the map covers."""
    cells = cell_summaries(planes, (maps.shape[1], maps.shape[2]))
    found = np.einsum("nshw,nkhw->nsk", weights(maps.astype(np.float64)), cells)
    return found.reshape(len(maps), -1).astype(np.float32)
