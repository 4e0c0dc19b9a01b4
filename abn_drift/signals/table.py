"""The per-image outputs that every test works on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np


class Signals:
    """Named arrays with one row for each image. `predict` takes them in place of images."""

    def __init__(self, columns: dict[str, np.ndarray]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def take(self, rows: Any) -> Signals:
        """The images at some indices, or in a slice."""
        return Signals({name: column[rows] for name, column in self.columns.items()})

    def only(self, names: Iterable[str]) -> Signals:
        return Signals({name: self.columns[name] for name in names})

    @classmethod
    def concatenate(cls, parts: Iterable[Signals]) -> Signals:
        """One after another, with the columns of the first."""
        first, *rest = parts
        if not rest:
            return first
        return cls(
            {k: np.concatenate([v, *(p[k] for p in rest)]) for k, v in first.columns.items()}
        )
