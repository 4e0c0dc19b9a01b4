"""Named arrays with one row for each image."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

Columns = dict[str, np.ndarray]
Self = TypeVar("Self", bound="Table")


class Table:
    """Named arrays whose first axes all have one length, the number of images.

    `table[name]` is a column, and `len(table)` the number of rows. No method changes a table. Each
    returns one of the same class, with the same other attributes, which may share its arrays.
    """

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def take(self: Self, rows: Any) -> Self:
        """Return the images that some indices, a slice or a boolean mask select."""
        return self._holding({name: column[rows] for name, column in self.columns.items()})

    def thinned(self: Self, most: int) -> Self:
        """Return at most `most` images, evenly spaced from the first on."""
        step = math.ceil(len(self) / most)
        return self.take(slice(None, None, step))

    def only(self: Self, names: Iterable[str]) -> Self:
        """Return the columns with these names, in that order."""
        return self._holding({name: self.columns[name] for name in names})

    def without(self: Self, names: Iterable[str]) -> Self:
        """Return all columns but those with these names, which need not exist."""
        dropped = set(names)
        return self.only(name for name in self.columns if name not in dropped)

    def with_columns(self: Self, columns: Columns) -> Self:
        """Return the table with these columns added, in place of any of the same name."""
        return self._holding({**self.columns, **columns})

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Return the images of all the parts, one after another, with the columns of the first."""
        first, *rest = parts
        if not rest:
            return first
        columns = {
            name: np.concatenate([part[name] for part in (first, *rest)]) for name in first.columns
        }
        return first._holding(columns)

    def _holding(self: Self, columns: Columns) -> Self:
        table = copy.copy(self)
        table.columns = columns
        return table
