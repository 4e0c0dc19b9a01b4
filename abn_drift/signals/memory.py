"""Scores images by how far their patches lie from the nearest that the reference showed.

The method is that of PatchCore (Roth et al. 2022). Saved detectors hold these scores of their reference, so
what `nearest` and `summarise` compute is fixed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..networks.heads import narrowed
from ..overrides import one_blas_thread
from ..table import Columns
from .families import NOVELTY, STANDOUT
from .patches import IMAGE, PIXELS, Patches

# The names of three columns that serve explanations, and are never tested.
# The centre of an image's strangest patch, for each kind of descriptor, with shape (n, n_kinds, 2).
STRANGE_PLACES = "strange_places"
# A short descriptor of that patch, with shape (n, n_kinds, 64).
STRANGE_PATCHES = "strange_patches"
# A short descriptor of the whole image, by which its look-alikes are found, with shape (n, 64).
GIST = "gist"

_SHORT_WIDTH = 64
# An image's score is that of so many of its patches, which is about one small flaw.
_N_STRANGEST = 4
_LEAST_DISTANCE = 1e-3  # It is added to a squared distance, so that rounding is not magnified.
_BLOCK_VALUES = 2**17  # So many distances are held at a time, which fit a core's own cache.


@dataclass(frozen=True)
class Memory:
    """A bounded set of patches from the reference. It never changes.

    Attributes
    ----------
    banks : mapping of str to float16 ndarray of shape (n_remembered, width)
        For each kind of descriptor, those that are remembered. They are shuffled, and nothing says from
        which image or which place any of them came.
    """

    banks: Mapping[str, np.ndarray]

    def compare(self, patches: Mapping[str, Patches]) -> Columns:
        """Return the novelty of some images, and the columns that say what is strange in each."""
        distances = {
            kind: nearest(patches[kind].descriptors, bank) for kind, bank in self._searched.items()
        }
        return summarise(patches, distances)

    @cached_property
    def _searched(self) -> dict[str, np.ndarray]:
        return {kind: for_search(bank) for kind, bank in self.banks.items()}


def for_search(bank: np.ndarray) -> np.ndarray:
    """Return a matrix whose product with [x, 1] is each descriptor's squared distance from x, less |x|^2."""
    bank = bank.astype(np.float32)
    return np.vstack([-2 * bank.T, np.square(bank).sum(1)])


@one_blas_thread
def nearest(descriptors: np.ndarray, searched: np.ndarray) -> np.ndarray:
    """Return the squared distance of each descriptor from the nearest in a bank.

    Parameters
    ----------
    descriptors : float32 ndarray of shape (n, n_patches, width)
    searched : ndarray
        The bank, as `for_search` gives it.

    Returns
    -------
    ndarray of shape (n, n_patches)
    """
    flat = descriptors.reshape(-1, descriptors.shape[2])
    extended = np.hstack([flat, np.ones((len(flat), 1), np.float32)])
    squared = np.einsum("ij,ij->i", flat, flat)
    step = max(_BLOCK_VALUES // searched.shape[1], 1)
    for start in range(0, len(flat), step):
        block = slice(start, start + step)
        squared[block] += (extended[block] @ searched).min(1)
    return np.maximum(squared, 0).reshape(descriptors.shape[:2])


def summarise(patches: Mapping[str, Patches], distances: Mapping[str, np.ndarray]) -> Columns:
    """Turn the distances that `nearest` gave, for each kind of descriptor, into each image's columns."""
    scores, standouts, places, strangest = [], [], [], []
    for kind, squared in distances.items():
        descriptors, centres = patches[kind]
        ascending = np.sort(squared, axis=1)
        scores.append(_log_distance(ascending[:, -_N_STRANGEST:].mean(1)))
        if kind != IMAGE:
            standouts.append(scores[-1] - _log_distance(ascending[:, len(centres) // 2]))
        which = squared.argmax(1)
        places.append(centres[which])
        strangest.append(_shortened(descriptors[np.arange(len(which)), which]))
    whole = patches[IMAGE if IMAGE in patches else PIXELS].descriptors
    return {
        NOVELTY.column: np.column_stack(scores),
        STANDOUT.column: np.column_stack(standouts),
        STRANGE_PLACES: np.stack(places, 1, dtype=np.float16),
        STRANGE_PATCHES: np.stack(strangest, 1),
        GIST: _shortened(whole.reshape(len(whole), -1)),
    }


def _log_distance(squared: np.ndarray) -> np.ndarray:
    return np.float32(0.5) * np.log(squared + np.float32(_LEAST_DISTANCE))


def _shortened(descriptors: np.ndarray) -> np.ndarray:
    """Narrow or pad descriptors of shape (n, width) to float16 of shape (n, _SHORT_WIDTH)."""
    short = narrowed(descriptors, _SHORT_WIDTH).astype(np.float16)
    return np.pad(short, [(0, 0), (0, _SHORT_WIDTH - short.shape[1])])
