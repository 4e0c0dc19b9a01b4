"""Describes an image by patches, in up to three ways, for a `Memory` to compare with those it has seen.

Saved detectors remember these descriptors, so what they compute is fixed.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..images.resize import working_size
from ..networks.heads import narrowed
from ..overrides import one_blas_thread
from . import matrices
from .extremes import finite
from .inputs import Inputs

# The kinds of descriptor, in the order of the columns of `novelty`. An encoder has the first, the first two
# or all three, as its network allows.
PIXELS, IMAGE, FEATURES = KINDS = ("pixels", "image", "features")

# An image is shrunk to this longer side before it is cut into patches. At twice that, noise hides flaws.
_SIDE = 64
_PATCH_SIDE = 8
_MIN_PATCHES_ACROSS = 4  # A tiny image gets smaller patches, so that none of them shows much of it.
_FREQUENCIES = 6  # Each patch is described by so many of its lowest frequencies each way.
# The logarithm makes a crack count alike in a dark place and a bright one. These levels are added before
# it, so that the noise of the darkest places is not magnified.
_BLACK_LEVEL = 32
_MID_GREY = 128
# A patch's mean level varies with the light, so it counts less than its pattern.
_LEVEL_WEIGHT = 0.5
# It brings the distances of pixel patches to about those of vectors of length 1.
_PIXEL_SCALE = 0.3
# The most values that describe a whole image, and a patch of a feature map. Longer descriptors detect no
# more flaws.
_IMAGE_WIDTH = 512
_FEATURE_WIDTH = 192
_LENGTH_FLOOR = 1e-12  # It is added to a vector's length, so that none is divided by zero.


class Patches(NamedTuple):
    """The patches of one kind in n images. A whole image is described as a single patch.

    Attributes
    ----------
    descriptors : float32 ndarray of shape (n, n_patches, width)
    centres : ndarray of shape (n_patches, 2)
        How far down and right each patch lies, in fractions of the frame.
    """

    descriptors: np.ndarray
    centres: np.ndarray


@one_blas_thread
def describe(inputs: Inputs) -> dict[str, Patches]:
    """Return the patches of each of the `KINDS` that the network allows."""
    patches = {PIXELS: _of_pixels(inputs.planes[:, 0])}
    features, embedding = inputs.response.features, inputs.response.embedding
    if features is not None:
        features = finite(features)
        # A classifier's embedding is its attention branch's, which keeps only what tells its classes apart.
        embedding = features.mean((1, 2))
    if embedding is not None:
        whole = _direction(finite(embedding), _IMAGE_WIDTH)
        patches[IMAGE] = Patches(whole[:, None], np.array([[0.5, 0.5]]))
    if features is not None:
        patches[FEATURES] = _of_features(features, inputs)
    return patches


def _of_pixels(luminance: np.ndarray) -> Patches:
    """Describe overlapping patches of the log luminance, of shape (n, height, width), by their cosines."""
    n, height, width = luminance.shape
    rows, columns = working_size(height, width, _SIDE)
    small = luminance
    if (rows, columns) != (height, width):
        small = matrices.cell_means(luminance, (rows, columns))
    logs = np.log((np.maximum(small, 0) + np.float32(_BLACK_LEVEL)) / np.float32(_MID_GREY))

    side = int(np.clip(max(rows, columns) // _MIN_PATCHES_ACROSS, 1, _PATCH_SIDE))
    down, centres_down = _sliding_cosines(rows, side)
    across, centres_across = _sliding_cosines(columns, side)
    n_down, n_across = len(centres_down), len(centres_across)
    # The axes are the image, the patch's row, the frequency down, its column and the frequency across.
    cosines = (down @ logs @ across.T).reshape(n, n_down, -1, n_across, len(across) // n_across)
    descriptors = np.float32(_PIXEL_SCALE) * cosines.transpose(0, 1, 3, 2, 4)
    descriptors = descriptors.reshape(n, n_down * n_across, -1)
    descriptors[..., 0] *= _LEVEL_WEIGHT
    return Patches(descriptors, _grid(centres_down, centres_across))


@lru_cache(maxsize=16)
def _sliding_cosines(size: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the low frequencies of windows that overlap by about half, along an axis of this size.

    Returns
    -------
    matrix : ndarray of shape (n_windows * n_frequencies, size)
    centres : ndarray of shape (n_windows,)
        In fractions of the axis.
    """
    side = min(side, size)
    n_windows = (size - side) // max(side // 2, 1) + 1
    starts = np.linspace(0, size - side, n_windows).round().astype(int)
    cosines = matrices.dct(side)[:_FREQUENCIES]
    matrix = np.vstack(
        [np.pad(cosines, [(0, 0), (start, size - side - start)]) for start in starts]
    )
    return matrix, (starts + side / 2) / size


def _of_features(features: np.ndarray, inputs: Inputs) -> Patches:
    """Describe each cell of a feature map, of shape (n, height, width, channels), by its direction."""
    n, height, width, channels = features.shape
    descriptors = _direction(features.reshape(-1, channels), _FEATURE_WIDTH)
    # The map covers only the part of the frame that the model's preprocessing keeps.
    centres = [
        (seen.start + (seen.stop - seen.start) * (np.arange(cells) + 0.5) / cells) / side
        for seen, cells, side in zip(inputs.spec.seen, (height, width), inputs.spec.size)
    ]
    return Patches(descriptors.reshape(n, height * width, -1), _grid(*centres))


def _direction(vectors: np.ndarray, max_width: int) -> np.ndarray:
    """Return vectors of shape (n, width) with at most `max_width` columns and a length of 1."""
    vectors = narrowed(vectors, max_width)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / (lengths[:, None] + np.float32(_LENGTH_FLOOR))


def _grid(down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return every pair of two coordinates, row by row, with shape (n_pairs, 2)."""
    return np.stack(np.meshgrid(down, right, indexing="ij"), -1).reshape(-1, 2)
