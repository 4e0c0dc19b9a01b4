"""What is known of each image beside its pixels: its name, time, group and label."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from ..table import Columns, Table
from . import times as clock
from .labels import UNKNOWN, encode, per_image

CONTEXT = ("name", "time", "group", "label")


def found(names: Sequence[Any], labels: Sequence[Any], exif: np.ndarray | None = None) -> Table:
    """The context that a source gives by itself. A name is a path, or else an index."""
    times = np.array([clock.from_path(name) for name in names])
    return Table(
        {
            "name": np.fromiter(names, object, len(names)),
            "time": times if exif is None else clock.finest(times, exif),
            "group": np.full(len(names), UNKNOWN, np.int64),
            "label": np.fromiter(labels, object, len(names)),
        }
    )


def stated(n: int, groups: Any = None, times: Any = None, labels: Any = None) -> Columns:
    """The columns that a user states for `n` images. They replace those that were found."""
    columns = {}
    if groups is not None:
        values, codes = encode(per_image(groups, n, "groups"))
        columns["group"] = np.array([*map(group_id, values), UNKNOWN], np.int64)[codes]
    if times is not None:
        columns["time"] = clock.stated(times, n)
    if labels is not None:
        columns["label"] = per_image(labels, n, "y_ref")
    return columns


def group_id(group: Any) -> int:
    """The same in every batch and process, so that no group's name need be kept."""
    return xxhash.xxh3_64_intdigest(str(group).encode(errors="backslashreplace")) >> 1


def in_order(context: Table) -> np.ndarray:
    """The images' indices by time where all have one, and with each group's images together."""
    times = context["time"]
    order = np.argsort(times, kind="stable") if np.isfinite(times).all() else np.arange(len(times))
    _, first, group = np.unique(context["group"][order], return_index=True, return_inverse=True)
    return order[np.argsort(first[group], kind="stable")]
