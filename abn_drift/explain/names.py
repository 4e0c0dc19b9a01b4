"""The names under which the images of a batch are shown."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np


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
