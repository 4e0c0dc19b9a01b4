"""How a fit keeps what it learns from apart from the rows that calibrate it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# Beyond this many independent images, a whitening gains too little to be worth its time.
MAX_FITTED = 2000
# Cross-fitting has this many folds, so that each is fitted on nearly as much as the final scaler is.
FOLDS = 10


class Fold(NamedTuple):
    """One fit of a scaler. All three are indices of the reference's images.

    Attributes
    ----------
    whitened_on : ndarray
        The images that its whitening is fitted to.
    simulated_on : ndarray
        The images whose simulated faults its scores may learn from.
    scaled : ndarray
        The images that it turns into rows of the reference.
    """

    whitened_on: np.ndarray
    simulated_on: np.ndarray
    scaled: np.ndarray


class Split(NamedTuple):
    """The part that each of a reference's images plays in a fit.

    Attributes
    ----------
    training : ndarray
        The indices of the images that the network may train on, shuffled.
    folds : list of Fold
        Their `scaled` images, one fold after another, are the reference's rows. The last fold's scaler
        is the one that new images get.
    is_held_out : bool
        Whether no fold scales an image that it was fitted to. If one does, no test may use its fit.
    n_effective : int, optional
        For images in time order, the sample size by which every fold shrinks its whitening.
    """

    training: np.ndarray
    folds: list[Fold]
    is_held_out: bool = True
    n_effective: int | None = None

    @property
    def rows(self) -> np.ndarray:
        """The indices of the images that become the reference's rows, in order."""
        return np.concatenate([fold.scaled for fold in self.folds])

    @property
    def measured(self) -> np.ndarray:
        """The indices of the images whose signals a fit needs: the `rows`, and then all the others."""
        indices = np.concatenate([self.rows, *(fold.whitened_on for fold in self.folds)])
        _, firsts = np.unique(indices, return_index=True)
        return indices[np.sort(firsts)]


def require_images(n_left: int, n_units: int, n_images: int) -> None:
    """Refuse a split that leaves fewer than 2 of the `n_units` in `n_images` for the reference."""
    if n_left < 2:
        raise ValueError(
            f"Expected enough separate images to leave 2 or more for the reference, got {n_units} "
            f"(of {n_images}; a group or a held scene counts once). Pass more, or a lower train_size."
        )


def choose_stratified(classes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose `count` items at random, in proportion to their classes, and return a mask of them.

    The items are sorted by class and taken at even steps from a random start, so that every item is
    equally likely. scikit-learn's stratified splits round each class's share instead. With many small
    classes, the rows that they leave are unlike new images, and clean batches alarm.
    """
    shuffled = rng.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    places = (np.arange(count) + rng.random()) * len(classes) / max(count, 1)
    is_chosen = np.zeros(len(classes), bool)
    is_chosen[by_class[places.astype(int)]] = True
    return is_chosen
