"""The context of an image: its name, time, group and label.

A context is a `Table` with one row for each image, and these columns:

name : object
    A path, or else the image's index in its source.
time : float
    Seconds since 1970 on the camera's clock, or NaN.
group : int64
    The `group_id` of the image's group, or `UNKNOWN`.
label : object
    The label as the source or the user gave it, or None.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from ..table import Columns, Table
from . import times as clock
from .labels import UNKNOWN, encode, per_image
from .names import most_exact_time, time_in

CONTEXT = ("name", "time", "group", "label")
# A batch that is read has this column too: the height and width of each image that does not come in the
# reference's size, and zeros for the others.
OTHER_SIZE = "other_size"


def from_source(
    names: Sequence[Any], labels: Sequence[Any], exif: np.ndarray | None = None
) -> Table:
    """Build the context that a source gives by itself, in which no image has a group.

    Parameters
    ----------
    names : sequence of length n_images
        Paths or indices. Times are read from the paths.
    labels : sequence of length n_images
    exif : ndarray of shape (n_images,), optional
        The times in the images' metadata, in seconds since 1970. NaN is unknown.
    """
    if exif is None:
        exif = np.full(len(names), np.nan)
    times = np.array(
        [most_exact_time(time_in(name), embedded) for name, embedded in zip(names, exif)]
    )
    return Table(
        {
            "name": np.fromiter(names, object, len(names)),
            "time": times,
            "group": np.full(len(names), UNKNOWN, np.int64),
            "label": np.fromiter(labels, object, len(names)),
        }
    )


def with_sizes(table: Table, sizes: Sequence[Sequence[int]], usual: Sequence[int]) -> Table:
    """Add the column `OTHER_SIZE` to a context, given each image's height and width, and the usual ones."""
    column = np.array(sizes, np.int32)
    column[(column == usual).all(1)] = 0
    return table.with_columns({OTHER_SIZE: column})


def stated(n: int, groups: Any = None, times: Any = None, labels: Any = None) -> Columns:
    """Check what a user states about `n` images, and return it as columns of a context.

    There is a column for each argument that is not None. It replaces the one that `from_source` gave.
    """
    columns = {}
    if groups is not None:
        distinct, codes = encode(per_image(groups, n, "groups"))
        # The code UNKNOWN is -1, so it picks the last entry.
        ids = np.array([*map(group_id, distinct), UNKNOWN], np.int64)
        columns["group"] = ids[codes]
    if times is not None:
        columns["time"] = clock.stated(times, n)
    if labels is not None:
        columns["label"] = per_image(labels, n, "y_ref")
    return columns


def group_id(group: Any) -> int:
    """Hash a group's name to a non-negative int64.

    The hash is the same in every batch and process, so that no name need be kept.
    """
    return xxhash.xxh3_64_intdigest(str(group).encode(errors="backslashreplace")) >> 1


def in_order(context: Table) -> np.ndarray:
    """Return the indices that sort images by time and keep each group together.

    If any image lacks a time, the source's order stands in for time. Groups come in the order of
    their first images.
    """
    times = context["time"]
    all_have_times = np.isfinite(times).all()
    order = np.argsort(times, kind="stable") if all_have_times else np.arange(len(times))
    _, starts, groups = np.unique(context["group"][order], return_index=True, return_inverse=True)
    return order[np.argsort(starts[groups], kind="stable")]
