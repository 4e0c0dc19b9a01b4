"""Turns files of images into a Ray data set."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np
import ray.data

from ..images.folders import SUBFOLDERS
from ..images.sources import get_source_adapter
from ..validation import require
from .cluster import connect

_BLOCK_SIZE = 512  # Images in a block, which is what Ray schedules and retries.


def from_files(x: str | os.PathLike[str], subfolders: str = "auto") -> ray.data.Dataset:
    """Return a Ray data set of the images at a path, in the order in which `predict` reads them.

    Parameters
    ----------
    x : path
        A folder, a video, or a .npy or .npz file.
    subfolders : str, default "auto"
        As for `ABNDrift`.

    Returns
    -------
    ray.data.Dataset
        For image files and videos it holds paths, which every worker must be able to open.
    """
    require(subfolders in SUBFOLDERS, f"subfolders among {SUBFOLDERS}", subfolders)
    source = get_source_adapter(os.path.abspath(x), subfolders=subfolders)
    connect()
    if source.videos:  # Each video is a block, so one worker decodes it.
        rows = [{"image": str(path)} for path in source.videos]
        return ray.data.from_items(rows, override_num_blocks=len(rows))
    if source.pictures is None:
        arrays = [np.asarray(chunk.images) for chunk in source.chunks(_BLOCK_SIZE)]
        return _dataset_of_arrays(arrays, source.labels)
    return _dataset_of_columns(
        image=[str(path) for path in source.pictures],
        name=source.names,
        label=source.labels,
        group=source.folders if subfolders == "groups" else None,
    )


def _dataset_of_arrays(blocks: list[np.ndarray], labels: Any) -> ray.data.Dataset:
    images = ray.data.from_numpy(blocks).rename_columns({"data": "image"})
    if labels is None:
        return images
    images.context.execution_options.preserve_order = True
    return images.zip(ray.data.from_items([{"label": label} for label in labels]))


def _dataset_of_columns(**columns: Any) -> ray.data.Dataset:
    """Return a data set of those columns that are not None."""
    given = {name: values for name, values in columns.items() if values is not None}
    rows = [dict(zip(given, row)) for row in zip(*given.values())]
    return ray.data.from_items(rows, override_num_blocks=math.ceil(len(rows) / _BLOCK_SIZE))
