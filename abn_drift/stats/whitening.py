"""Whitening that keeps each column's meaning (ZCA), and knows how much it magnifies rounding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

TOLERANCE = 1e-3
ROUNDING = 2e-5  # What another backend, device or batch size may do to a raw signal.
_MAX_COLUMNS = 512


@dataclass(frozen=True)
class Whitening:
    """`matrix` is square, or holds one factor per column where columns are only standardised."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        decorrelate: bool = True,
        floor: float = 0.01,
        noise: Any = 0.0,
        count: int = 0,
    ) -> Whitening:
        """`floor` is the least spread of a column. Few rows shrink the correlations toward none.

        The rows are taken to vary by `noise` too, in each column on its own, and to be worth
        `count` if that is given.
        """
        rows = rows.astype(np.float64)
        n, d = rows.shape
        mean, spread = rows.mean(0), np.sqrt(rows.var(0) + floor**2 + noise**2)
        matrix = 1 / spread
        if decorrelate and d <= _MAX_COLUMNS:
            standard = (rows - mean) / spread
            values, vectors = np.linalg.eigh(
                standard.T @ standard / n + np.diag((noise / spread) ** 2)
            )
            shrinkage = 1e-3 + min(0.3 * (d / (count or n)) ** 2, 1.0)
            matrix = matrix[:, None] * (vectors / np.sqrt(values.clip(0) + shrinkage)) @ vectors.T
        return cls(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        centred = np.subtract(rows, self.mean, dtype=np.float32, order="C")
        return centred * self.matrix if self.matrix.ndim == 1 else project(centred, self.matrix)

    def undo(self, rows: np.ndarray) -> np.ndarray:
        square = np.diag(self.matrix) if self.matrix.ndim == 1 else self.matrix
        return rows @ np.linalg.inv(square.astype(np.float64)) + self.mean

    @property
    def tolerance(self) -> float:
        """Whitened values this close count as tied."""
        gain = np.linalg.norm(np.atleast_2d(self.matrix), axis=0)
        rounding = ROUNDING * max(1.0, float(np.abs(self.mean).max()) / 10)
        return max(TOLERANCE, rounding * float(gain.max()))


@njit(cache=True, nogil=True, fastmath={"contract"})
def project(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix` in one thread: BLAS's threads would spin against the framework's."""
    out = np.zeros((len(rows), matrix.shape[1]), np.float32)
    for k in range(len(rows)):
        total = out[k]
        for i in range(len(matrix)):
            value, line = rows[k, i], matrix[i]
            for j in range(len(total)):
                total[j] += value * line[j]
    return out
