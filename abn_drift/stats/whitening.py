"""ZCA whitening, which decorrelates columns and leaves each as close as it can to its old meaning."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

# Values this close count as tied, on a logarithmic, log-odds or whitened scale.
TOLERANCE = 1e-3
# How much another backend, device or batch size may change a raw signal by rounding. That holds for
# signals up to the magnitude below, and grows in proportion for larger ones.
ROUNDING = 2e-5
_ROUNDING_MAGNITUDE = 10
# More columns than this are only standardised, which bounds the size of the matrix.
_MAX_COLUMNS = 512
# Added to each eigenvalue of the correlation matrix, so that no direction is magnified without limit:
# a floor, and this factor times (columns / rows) ** 2, since few rows give too small eigenvalues.
_LEAST_SHRINKAGE = 1e-3
_SHRINKAGE_FACTOR = 0.3


@dataclass(frozen=True)
class Whitening:
    """An affine map that gives the rows that it was fitted on a mean of 0 and a covariance near I.

    Attributes
    ----------
    mean : float32 ndarray of shape (d,)
    matrix : float32 ndarray of shape (d, d) or (d,)
        It has one factor for each column where the columns are only standardised.
    """

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        decorrelate: bool = True,
        floor: float = 0.01,
        noise: float | np.ndarray = 0.0,
        count: int = 0,
    ) -> Whitening:
        """Fit to some rows. The fewer they are, the less their correlations are trusted.

        Parameters
        ----------
        rows : ndarray of shape (n, d)
        decorrelate : bool
            If False, the columns are only standardised.
        floor : float
            The least standard deviation that a column is taken to have.
        noise : float or ndarray of shape (d,)
            The standard deviation of independent noise that each column is taken to have as well.
        count : int
            The effective sample size, if it is not n.
        """
        rows = rows.astype(np.float64)
        n, d = rows.shape
        mean = rows.mean(0)
        spread = np.sqrt(rows.var(0) + floor**2 + noise**2)
        matrix = 1 / spread
        if decorrelate and d <= _MAX_COLUMNS:
            standardised = (rows - mean) / spread
            correlations = standardised.T @ standardised / n + np.diag((noise / spread) ** 2)
            eigenvalues, eigenvectors = np.linalg.eigh(correlations)
            effective_size = count or n
            shrinkage = _LEAST_SHRINKAGE + min(_SHRINKAGE_FACTOR * (d / effective_size) ** 2, 1.0)
            scaled_vectors = eigenvectors / np.sqrt(eigenvalues.clip(0) + shrinkage)
            matrix = matrix[:, None] * scaled_vectors @ eigenvectors.T
        return cls(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Whiten rows of shape (n, d). The result is float32."""
        centred = np.subtract(rows, self.mean, dtype=np.float32, order="C")
        if self.matrix.ndim == 1:
            return centred * self.matrix
        return project(centred, self.matrix)

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Take whitened rows of shape (n, d) back to their raw units."""
        square = np.diag(self.matrix) if self.matrix.ndim == 1 else self.matrix
        return rows @ np.linalg.inv(square.astype(np.float64)) + self.mean

    @property
    def tolerance(self) -> float:
        """The difference within which whitened values count as tied. It covers magnified rounding."""
        magnitude = float(np.abs(self.mean).max())
        rounding = ROUNDING * max(1.0, magnitude / _ROUNDING_MAGNITUDE)
        gains = np.linalg.norm(np.atleast_2d(self.matrix), axis=0)
        return max(TOLERANCE, rounding * float(gains.max()))


@njit(cache=True, nogil=True, fastmath={"contract"})
def project(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `rows @ matrix` as float32, for shapes (n, d) and (d, k).

    It runs in one thread, because BLAS's threads would spin against the framework's.
    """
    out = np.zeros((len(rows), matrix.shape[1]), np.float32)
    n_in_fours = len(matrix) // 4 * 4
    for row in range(len(rows)):
        total = out[row]
        for i in range(0, n_in_fours, 4):  # Four terms at once spare most of the loads and stores.
            a, b, c, d = rows[row, i], rows[row, i + 1], rows[row, i + 2], rows[row, i + 3]
            p, q, r, s = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
            for j in range(len(total)):
                total[j] = total[j] + a * p[j] + b * q[j] + c * r[j] + d * s[j]
        for i in range(n_in_fours, len(matrix)):
            value = rows[row, i]
            weights = matrix[i]
            for j in range(len(total)):
                total[j] += value * weights[j]
    return out
