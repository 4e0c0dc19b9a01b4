"""Statistics of the pixels inside and outside the area that a network attends to.

Saved detectors hold these signals of their reference, so what they compute is fixed.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..networks.maps import standardised
from .pixels import cell_summaries

# How much a cell's log weight rises for each standard deviation of its image's attention map.
_SHARPNESS = 3
# Added to each weight of the outside, so that there is one even if every cell is near the peak.
_OUTSIDE_FLOOR = 1e-6


def weights(maps: np.ndarray) -> np.ndarray:
    """Turn attention maps into soft masks of the attended area and of the background.

    The inside gathers round the map's peak. The outside keeps one cell away from it, since a map is
    coarse. Both change smoothly with the map, so rounding cannot move a cell from one to the other.

    Parameters
    ----------
    maps : ndarray of shape (n, height, width)
        Log-odds.

    Returns
    -------
    ndarray of shape (n, 2, height, width)
        The weights of the inside and of the outside. Each adds up to 1 over the cells.
    """
    logits = _SHARPNESS * standardised(maps)
    inside = np.exp(logits - logits.max((1, 2), keepdims=True))
    highest_nearby = ndimage.maximum_filter(logits, (1, 3, 3))
    outside = expit(-highest_nearby) + _OUTSIDE_FLOOR
    both = np.stack([inside, outside], 1)
    return both / both.sum((2, 3), keepdims=True)


def inside_and_outside(planes: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Average `pixels.cell_summaries` over the attended area, and then over the background.

    Parameters
    ----------
    planes : ndarray of shape (n, n_planes, height, width)
        The part of each image that its map covers, from `pixels.planes`.
    maps : ndarray of shape (n, map_height, map_width)
        Log-odds.

    Returns
    -------
    float32 ndarray of shape (n, 2 * (n_planes + 3))
    """
    n, map_height, map_width = maps.shape
    summaries = cell_summaries(planes, (map_height, map_width))
    means = np.einsum("nshw,nkhw->nsk", weights(maps.astype(np.float64)), summaries)
    return means.reshape(n, -1).astype(np.float32)
