"""Named arrays with one row for each image."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

Columns = dict[str, np.ndarray]
Self = TypeVar("Self", bound="Table")


class Table:
    """Every operation gives a new table of the same kind."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def take(self: Self, rows: Any) -> Self:
        """The images at some indices, or in a slice."""
        return self._of({name: column[rows] for name, column in self.columns.items()})

    def thinned(self: Self, most: int) -> Self:
        """At most so many images, evenly spaced."""
        return self.take(slice(None, None, -(-len(self) // most)))

    def only(self: Self, names: Iterable[str]) -> Self:
        return self._of({name: self.columns[name] for name in names})

    def without(self: Self, names: Iterable[str]) -> Self:
        dropped = set(names)
        return self.only(name for name in self.columns if name not in dropped)

    def with_columns(self: Self, columns: Columns) -> Self:
        return self._of({**self.columns, **columns})

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """One after another, with the columns of the first."""
        first, *rest = parts
        if not rest:
            return first
        return first._of(
            {k: np.concatenate([v, *(p[k] for p in rest)]) for k, v in first.columns.items()}
        )

    def _of(self: Self, columns: Columns) -> Self:
        table = copy.copy(self)
        table.columns = columns
        return table
