"""Fault scores: for each faint fault, the direction in the pixel signals that shows it best.

`fit.simulated` learns their weights.
"""

from __future__ import annotations

import numpy as np

from ..signals.families import DETAIL, FAULTS, LAYOUT, LEVELS, MARKS, SPECTRUM, TEXTURE, TONE
from ..signals.family import Shape
from ..stats.sorting import sorted_rows
from ..stats.whitening import Whitening, project
from ..table import Table

# Saved weights rest on these two, and on the order of the features.
_MARK_QUANTILES = np.array([0.25, 0.5, 0.75, 0.9, 0.98])
_EXTREME_RANKS = [0, 1, 3, -4, -2, -1]

_PATCH_RADIUS = 0.7  # In cells of an 8x8 grid, which makes a blob of about 5% of the frame.
# How much softer and how much darker each kind of patch makes its place.
_PATCHES = {"smudge": (1, 0.15), "blur": (1, 0), "shade": (0, 1), "glare": (0, -1)}
_CEILING_MARGIN = 0.1  # It keeps the ceiling of a constant score above that score.


def fault_features(scaled: Table, shape: Shape) -> np.ndarray:
    """Return the features that faults are recognised by, with shape (n_images, n_features).

    They are the whitened pixel signals, squashed so that no one of them outweighs the rest. Cells enter
    by their extremes, so that a patch looks the same anywhere. Marks enter by how far they are out of
    place, which shows a moved camera.
    """
    layout = LAYOUT.named(LAYOUT.of(scaled), shape)
    marks = sorted_rows(np.abs(MARKS.of(scaled)))
    mark_quantiles = marks[:, (_MARK_QUANTILES * marks.shape[1]).astype(int)]
    parts = [
        *(family.of(scaled) for family in (SPECTRUM, TONE, DETAIL) if family.name in scaled),
        layout["rows"],
        layout["columns"],
        _extremes(layout["energies"]),
        _extremes(layout["means"]),
        2 * np.log(mark_quantiles + 0.05),
        *(family.of(scaled) for family in (TEXTURE, LEVELS) if family.name in scaled),
    ]
    return np.arcsinh(np.hstack(parts) / 2)


def _extremes(cells: np.ndarray) -> np.ndarray:
    """Return a few of the lowest and the highest cells of each image, with shape (n_images, 6)."""
    ascending = sorted_rows(cells.reshape(len(cells), -1))
    n_cells = ascending.shape[1]
    return ascending[:, np.clip(_EXTREME_RANKS, -n_cells, n_cells - 1)]


def scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each image's scores, of shape (n_images, n_scores). The last weights are the intercepts."""
    return project(features, weights[:-1]) + weights[-1]


def patch_filters(whitening: Whitening, shape: Shape) -> np.ndarray:
    """Return matched filters of the whitened layout, for each kind of patch at each cell.

    The result has shape (n_columns, n_kinds * n_cells), and each filter has unit length.
    """
    brightness = LAYOUT.named(whitening.mean, shape)["means"]
    cells = np.indices(brightness.shape).reshape(2, -1).T
    blobs = np.exp(-np.square(cells[:, None] - cells).sum(2) / (2 * _PATCH_RADIUS**2))
    columns = LAYOUT.named(np.arange(len(whitening.mean)), shape)

    filters = []
    for softer, darker in _PATCHES.values():
        change = np.zeros((len(blobs), len(whitening.mean)), np.float32)
        change[:, columns["energies"].ravel()] = -softer * blobs
        # A shade takes a share of the light. The addition gives a black cell a filter too.
        change[:, columns["means"].ravel()] = -darker * blobs * (brightness.ravel() + 0.1)
        filters.append(whitening(whitening.mean + change))
    stacked = np.vstack(filters)
    return np.ascontiguousarray(stacked.T / (np.linalg.norm(stacked, axis=1) + 1e-9), np.float32)


def ceiling_of(rows: Table) -> np.ndarray:
    """Return the value of each score beyond which an image is plainly faulty.

    It lies as far above the rows' 99th percentile as that lies above their median.
    """
    median, high = np.quantile(FAULTS.of(rows), [0.5, 0.99], axis=0)
    return 2 * high - median + _CEILING_MARGIN


def is_plainly_faulty(scaled: Table, ceiling: np.ndarray) -> np.ndarray:
    """Return whether any score of each image lies over its ceiling."""
    return (FAULTS.of(scaled) > ceiling).any(1)
