"""The score by which the images of a batch are ranked, and the names under which they are shown."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from ..reference.reference import Reference
from ..signals.families import OUTLIERS
from ..table import Table

_OUTLIER_WEIGHT = 3  # The log odds that one unit of the outlier score counts as.


def strangeness_of(reference: Reference, scaled: Table) -> np.ndarray:
    """Return how unlike the reference each image is, with shape (n_images,).

    It is the log odds of any known fault, plus the outlier score, which shows any other change.
    """
    odds = reference.cause_classifier.unclean_odds(scaled)
    if not reference.scaler.score_scale:
        return odds
    return odds + _OUTLIER_WEIGHT * OUTLIERS.tested(scaled)[:, 0]


def shared_folder(names: np.ndarray) -> str:
    """Return the folder that holds all those names that are absolute paths, or "" if none is."""
    paths = [name for name in names if isinstance(name, str) and os.path.isabs(name)]
    return os.path.dirname(os.path.commonprefix(paths))


def short_names(names: np.ndarray, indices: Sequence[int]) -> list[str]:
    """Return the names of some of a batch's images, relative to the folder that the batch shares.

    An image with no name is called by its index.
    """
    folder = shared_folder(names)
    shortened = []
    for index in indices:
        name = names[index]
        if not isinstance(name, str):
            name = f"image {index}"
        elif folder and os.path.isabs(name):
            name = os.path.relpath(name, folder)
        shortened.append(name)
    return shortened
