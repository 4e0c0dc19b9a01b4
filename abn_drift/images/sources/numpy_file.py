"""NumPy's .npy and .npz files as a source."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..labels import per_image
from .items import split_mapping

NUMPY_SUFFIXES = (".npy", ".npz")


def load_numpy_file(path: Path) -> tuple[np.ndarray, list[Any] | None]:
    """Return the images in a NumPy file, and their labels if it has any.

    A .npy file is mapped into memory, not read. Pickled objects are refused.
    """
    try:
        loaded = np.load(path, mmap_mode="r")
    except Exception as error:
        raise ValueError(
            f"Expected a NumPy file of numbers, but could not read {path}: {error}"
        ) from error
    if isinstance(loaded, np.ndarray):
        return loaded, None
    with loaded:
        images, labels = split_mapping(loaded, str(path))
    if labels is None:
        return images, None
    return images, per_image(labels, len(images), f"{path}'s y").tolist()
