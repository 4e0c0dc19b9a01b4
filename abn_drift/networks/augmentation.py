"""Random changes to a batch of training images, of shape (n, height, width, channels)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Augment = Callable[[np.ndarray, np.random.Generator], np.ndarray]

ORIENTATIONS = 4  # The classes that a network learns when there are no labels.


def crop_and_flip(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each image by up to an eighth of its size, and mirror half of them.

    It is the usual augmentation for CIFAR-10, to be passed as `augment=`.

    Parameters
    ----------
    x : ndarray of shape (n, height, width, channels)
    rng : numpy.random.Generator

    Returns
    -------
    ndarray of the same shape
    """
    n, height, width, _ = x.shape
    rows, columns = height // 8, width // 8
    padded = np.pad(x, ((0, 0), (rows, rows), (columns, columns), (0, 0)), mode="reflect")
    tops = rng.integers(0, 2 * rows + 1, n)
    lefts = rng.integers(0, 2 * columns + 1, n)
    directions = rng.choice([1, -1], n)
    crops = [
        image[top : top + height, left : left + width][:, ::direction]
        for image, top, left, direction in zip(padded, tops, lefts, directions)
    ]
    return np.stack(crops)


def reoriented(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Give each image one of four quarter turns, or of four mirrorings if it is not square.

    Return the images and the number of each one's orientation, which is the class to be learnt.
    """
    ways = rng.integers(ORIENTATIONS, size=len(x))
    if x.shape[1] == x.shape[2]:
        return np.stack([np.rot90(image, way) for image, way in zip(x, ways)]), ways
    axes = [(), (0,), (1,), (0, 1)]
    return np.stack([np.flip(image, axes[way]) for image, way in zip(x, ways)]), ways
