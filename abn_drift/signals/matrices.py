"""Small linear operators on one side of an image, as float32 matrices.

`matrix @ image` applies one down the columns, and `image @ matrix.T` along the rows. The results are
cached and shared, so they must not be changed. Saved detectors rely on their exact values.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

Size = tuple[int, int]  # A height and a width.


@lru_cache(maxsize=16)
def dct(size: int) -> np.ndarray:
    """Return the orthonormal discrete cosine transform, with shape (size, size)."""
    return fft.dct(np.eye(size), axis=0, norm="ortho").astype(np.float32)


@lru_cache(maxsize=16)
def curvature(size: int) -> np.ndarray:
    """Return the second difference, with the ends mirrored, with shape (size, size)."""
    mirrored = np.pad(np.eye(size, dtype=np.float32), ((1, 1), (0, 0)), mode="reflect")
    return np.diff(mirrored, 2, axis=0)


@lru_cache(maxsize=64)
def averaging(size: int, bins: int) -> np.ndarray:
    """Return the means over `bins` equal spans, with shape (bins, size).

    A value that lies across two spans counts in each by its overlap.
    """
    return np.eye(size, dtype=np.float32).repeat(bins, 0).reshape(bins, size, size).mean(1)


@lru_cache(maxsize=64)
def folding(size: int, piece: int, bins: int) -> np.ndarray:
    """Return the mean of all pieces of length `piece`, in `bins` spans, with shape (bins, size)."""
    n_pieces = size // piece
    return np.tile(averaging(piece, bins), n_pieces) / np.float32(n_pieces)


@lru_cache(maxsize=64)
def grid_averaging(height: int, width: int, bins: Size) -> np.ndarray:
    """Return `averaging` on both sides of a flattened image, with shape (n_pixels, n_cells)."""
    return np.kron(averaging(height, bins[0]), averaging(width, bins[1])).T


def cell_means(x: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    """Average `x`, of shape (..., height, width), over the cells of a grid, to shape (..., *grid)."""
    down, across = map(averaging, x.shape[-2:], grid)
    return down @ x @ across.T
