"""Phase correlation (Kuglin and Hines 1975), which finds how far a camera's view has moved.

To move a picture turns the phase of each of its Fourier coefficients in proportion to the frequency.
So the move that best lines up an image's phases with a *template*, the mean phases of the reference,
is the camera's. Only a few hundred coefficients of the edges are kept, which are too few to rebuild
the picture. Saved detectors hold templates, so what `phases` computes is fixed.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..overrides import one_blas_thread
from .matrices import curvature

# A side has one frequency for so many pixels, up to a number at which unrelated pictures match by
# about 0.15 at their best move.
_PIXELS_PER_FREQUENCY = 6
_MOST_FREQUENCIES = 12
# In cycles a pixel: above those of the lighting, and below those of the noise.
_LOWEST_FREQUENCY = 0.03
_HIGHEST_FREQUENCY = 0.27
# Frequencies are spaced unevenly, by the golden ratio, and the negative ones are offset from the
# positive, so that no other move matches as well as the true one.
_GOLDEN_RATIO = 0.618
_NEGATIVE_OFFSET = 0.01
# In levels of 255. A weaker edge counts less, and all stronger ones count about alike.
_FAINT_EDGE = 2
# Added to a coefficient's magnitude before dividing by it, so that a blank image has phases of 0.
_MAGNITUDE_FLOOR = 0.1

# Moves are tried in half pixels, up to a quarter of the frame each way.
_STEPS_PER_PIXEL = 2
_REACH_DIVISOR = 4
# So many images are registered at once, which bounds the memory for their matches at every move.
_CHUNK = 64
# An unrelated picture matches by up to this many standard errors, at the best of all the moves.
_BEST_BY_CHANCE = 4
# In pixels. A smaller move is no evidence, since a mount may sag that far with the seasons.
LEAST_MOVE = 1.0

# The columns of the result of `register`.
MATCH_IN_PLACE = 0
BEST_MATCH = 1
MOVE = slice(2, 4)  # Down, and to the right.


def phases(luminance: np.ndarray) -> np.ndarray:
    """Return the phases of each image's edges.

    Parameters
    ----------
    luminance : float32 ndarray of shape (n, height, width)
        On a scale of 0 to 255.

    Returns
    -------
    float32 ndarray of shape (n, 2 * n_coefficients)
        The real and the imaginary part of each coefficient in turn, at a magnitude of nearly 1.
    """
    n, height, width = luminance.shape
    edges = curvature(height) @ luminance + luminance @ curvature(width).T
    edges /= np.abs(edges) + _FAINT_EDGE
    # The edges are real, so the transform of their rows is a real product with interleaved parts.
    waves_across = _waves(width, signed=False).view(np.float32)
    of_rows = (edges.reshape(-1, width) @ waves_across).view(np.complex64).reshape(n, height, -1)
    coefficients = _waves(height, signed=True).T @ of_rows
    normalised = coefficients / (np.abs(coefficients) + _MAGNITUDE_FLOOR)
    return normalised.reshape(n, -1).view(np.float32)


@one_blas_thread
def register(rows: np.ndarray, template: np.ndarray, height: int, width: int) -> np.ndarray:
    """Find the move at which each image best matches a template.

    Parameters
    ----------
    rows : float32 ndarray of shape (n, 2 * n_coefficients)
        The images' `phases`.
    template : float32 ndarray of shape (2 * n_coefficients,)
        A mean of `phases`.
    height, width : int
        The size of the images that both were computed from.

    Returns
    -------
    float32 ndarray of shape (n, 4)
        The match with no move, the best match, and the move that gives it, in pixels down and to the
        right. A match is a correlation: near 1 for the same picture, and near 0 for an unrelated one.
    """
    weights = template.view(np.complex64).conj() / (np.linalg.norm(template) + 1e-6)
    coefficients = np.ascontiguousarray(rows).view(np.complex64)
    cross_power = coefficients * weights / np.float32(len(weights) ** 0.5)
    down = _phase_turns(height, signed=True)
    across = _phase_turns(width, signed=False)
    chunks = [
        _best_moves(cross_power[start : start + _CHUNK], down, across)
        for start in range(0, len(rows), _CHUNK)
    ]
    return np.concatenate(chunks, dtype=np.float32)


def _best_moves(cross_power: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return `register`'s columns from the images' cross-power spectra and two `_phase_turns`."""
    n = len(cross_power)
    moved_down = down @ cross_power.reshape(n, down.shape[1], across.shape[1])
    # Only the real part of the second product is needed, which interleaved parts give directly.
    interleaved = moved_down.view(np.float32).reshape(n * len(down), -1)
    matches = (interleaved @ across.conj().view(np.float32).T).reshape(n, -1)

    best_down, best_across = np.divmod(matches.argmax(1), len(across))
    return np.column_stack(
        [
            matches[:, matches.shape[1] // 2],  # The middle of the grid is no move.
            matches.max(1),
            (best_down - len(down) // 2) / _STEPS_PER_PIXEL,
            (best_across - len(across) // 2) / _STEPS_PER_PIXEL,
        ]
    )


def chance_error(template: np.ndarray) -> float:
    """Return the standard error of the match between this template and an unrelated picture."""
    return len(template) ** -0.5


def is_registered(registered: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return whether each image matches the template at any move better than chance would have it."""
    return registered[:, BEST_MATCH] > _BEST_BY_CHANCE * chance_error(template)


def displacement(registered: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Score the evidence that each image has moved, from the result of `register`.

    Returns
    -------
    ndarray of shape (n, 1)
        By how many standard errors the best match exceeds both the match in place and the best that
        chance gives. It is 0 if it does not, or if the move is under `LEAST_MOVE`.
    """
    error = np.float32(chance_error(template))
    in_place = registered[:, MATCH_IN_PLACE] / error
    best = registered[:, BEST_MATCH] / error
    gain = np.maximum(best - np.maximum(in_place, _BEST_BY_CHANCE), 0)
    distance = np.hypot(*registered[:, MOVE].T)
    gain[distance < LEAST_MOVE] = 0
    return gain[:, None]


def _frequencies(size: int, signed: bool) -> np.ndarray:
    """Return the frequencies along a side of `size` pixels, in cycles a pixel.

    The spectrum of a real image is symmetric, so only one side needs to be `signed`.
    """
    count = int(np.clip(size // _PIXELS_PER_FREQUENCY, 1, _MOST_FREQUENCIES))
    index = np.arange(count)
    jitter = index**2 * _GOLDEN_RATIO % 1
    band = _HIGHEST_FREQUENCY - _LOWEST_FREQUENCY
    positive = _LOWEST_FREQUENCY + (index + jitter) / count * band
    if signed:
        return np.concatenate([positive, -positive - _NEGATIVE_OFFSET])
    return positive


@lru_cache(maxsize=16)
def _waves(size: int, signed: bool) -> np.ndarray:
    """Return the Fourier transform along one side, with shape (size, n_frequencies)."""
    cycles = np.outer(np.arange(size), _frequencies(size, signed))
    return np.exp(-2j * np.pi * cycles).astype(np.complex64)


@lru_cache(maxsize=16)
def _phase_turns(size: int, signed: bool) -> np.ndarray:
    """Return the factors that undo each move along one side, with shape (n_moves, n_frequencies)."""
    most_steps = _STEPS_PER_PIXEL * size // _REACH_DIVISOR
    moves = np.arange(-most_steps, most_steps + 1) / _STEPS_PER_PIXEL
    cycles = np.outer(moves, _frequencies(size, signed))
    return np.exp(2j * np.pi * cycles).astype(np.complex64)
