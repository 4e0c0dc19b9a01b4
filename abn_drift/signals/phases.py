"""Phase correlation (Kuglin and Hines 1975), which finds how far a view has moved.

It uses a few hundred of the edges' Fourier coefficients, which are too few to rebuild the picture.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..overrides import one_blas_thread
from .pixels import curvature

_MOST_FREQUENCIES = 12  # Along a side. They give a chance match of about 0.15.
_BAND = 0.03, 0.27  # Cycles a pixel: above the lighting, and below the noise.
_FAINT = 2  # In 255 levels: a weaker edge counts less, and all stronger ones alike.
# Standard errors: the best of all the moves that are tried, on an unrelated picture.
_BY_CHANCE = 4
LEAST_MOVE = 1.0  # In pixels. A mount sags by less as the seasons turn.
_STEPS = 2  # Moves are tried in half pixels, up to a quarter of the frame.


def phases(luminance: np.ndarray) -> np.ndarray:
    """For (n, h, w) on a 0-255 scale: the real and imaginary parts, in turn, at a length of 1."""
    n, height, width = luminance.shape
    edges = curvature(height) @ luminance + luminance @ curvature(width).T
    edges /= np.abs(edges) + _FAINT
    across = _waves(width, False).view(np.float32)
    lines = (edges.reshape(-1, width) @ across).view(np.complex64).reshape(n, height, -1)
    coefficients = _waves(height, True).T @ lines
    return (coefficients / (np.abs(coefficients) + 0.1)).reshape(n, -1).view(np.float32)


@one_blas_thread
def register(rows: np.ndarray, template: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each row's match with a mean of phases where it lies, its best match, and that move down and right."""
    down, across = _moves(height, True), _moves(width, False)
    weights = template.view(np.complex64).conj() / (np.linalg.norm(template) + 1e-6)
    products = (
        np.ascontiguousarray(rows).view(np.complex64) * weights / np.float32(len(weights) ** 0.5)
    )
    found = []
    for start in range(0, len(rows), 64):
        block = products[start : start + 64].reshape(-1, down.shape[1], across.shape[1])
        lines = (down @ block).view(np.float32)
        matches = lines.reshape(-1, lines.shape[2]) @ across.conj().view(np.float32).T
        matches = matches.reshape(len(block), -1)
        moves = np.transpose(np.divmod(matches.argmax(1), len(across))) - [
            len(down) // 2,
            len(across) // 2,
        ]
        found.append(
            np.column_stack([matches[:, matches.shape[1] // 2], matches.max(1), moves / _STEPS])
        )
    return np.concatenate(found, dtype=np.float32)


def chance_error(template: np.ndarray) -> float:
    """The standard error of a match between unrelated pictures."""
    return len(template) ** -0.5


def displacement(registered: np.ndarray, template: np.ndarray) -> np.ndarray:
    """By how many such errors each image matches better at a distance than in place or by chance."""
    in_place, best = registered[:, :2].T / np.float32(chance_error(template))
    is_far = np.hypot(*registered[:, 2:].T) >= LEAST_MOVE
    return (is_far * np.maximum(best - np.maximum(in_place, _BY_CHANCE), 0))[:, None]


def _frequencies(size: int, signed: bool) -> np.ndarray:
    """Unevenly spaced, so that no other move matches as well as the true one."""
    count = int(np.clip(size // 6, 1, _MOST_FREQUENCIES))
    places = (np.arange(count) + np.arange(count) ** 2 * 0.618 % 1) / count
    each = _BAND[0] + places * (_BAND[1] - _BAND[0])
    return np.concatenate([each, -each - 0.01]) if signed else each


@lru_cache(maxsize=16)
def _waves(size: int, signed: bool) -> np.ndarray:
    return np.exp(-2j * np.pi * np.outer(np.arange(size), _frequencies(size, signed))).astype("F")


@lru_cache(maxsize=16)
def _moves(size: int, signed: bool) -> np.ndarray:
    reach = _STEPS * size // 4
    moves = np.arange(-reach, reach + 1) / _STEPS
    return np.exp(2j * np.pi * np.outer(moves, _frequencies(size, signed))).astype("F")
