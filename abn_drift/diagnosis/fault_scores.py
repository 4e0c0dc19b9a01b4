"""Fault scores: for each kind of fault, the direction in the pixel signals that shows it best."""

from __future__ import annotations

import numpy as np

from ..signals.families import DETAIL, FAULTS, LAYOUT, LEVELS, MARKS, SPECTRUM, TEXTURE, TONE, Shape
from ..stats.sorting import sorted_rows
from ..stats.whitening import Whitening, project
from ..table import Table

_PATCH_RADIUS = 0.7  # In cells of an 8x8 grid: a blob of about 5% of the frame.


def fault_features(scaled: Table, shape: Shape) -> np.ndarray:
    """Whitened pixel signals, those of format 1 first.

    Cells enter by their extremes, so a patch looks the same anywhere, and marks by how far they are out
    of place, which shows a moved camera.
    """
    layout, marks = LAYOUT.named(LAYOUT.of(scaled), shape), sorted_rows(np.abs(MARKS.of(scaled)))
    places = (np.array([0.25, 0.5, 0.75, 0.9, 0.98]) * marks.shape[1]).astype(int)
    parts = [
        *(family.of(scaled) for family in (SPECTRUM, TONE, DETAIL) if family.name in scaled),
        *(layout[part] for part in ("rows", "columns")),
        *(_extremes(layout[part]) for part in ("energies", "means")),
        2 * np.log(marks[:, places] + 0.05),
        *(family.of(scaled) for family in (TEXTURE, LEVELS) if family.name in scaled),
    ]
    return np.arcsinh(np.hstack(parts) / 2)


def _extremes(cells: np.ndarray) -> np.ndarray:
    ordered = sorted_rows(cells.reshape(len(cells), -1))
    return ordered[:, np.clip([0, 1, 3, -4, -2, -1], -ordered.shape[1], ordered.shape[1] - 1)]


def scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return project(features, weights[:-1]) + weights[-1]


def patch_filters(whitening: Whitening, shape: Shape) -> np.ndarray:
    """For the whitened layout: at each cell, matched filters for a smudge, blur, shade and glare."""
    means = LAYOUT.named(whitening.mean, shape)["means"]
    places = np.indices(means.shape).reshape(2, -1).T
    blobs = np.exp(-np.square(places[:, None] - places).sum(2) / (2 * _PATCH_RADIUS**2))
    filters = []
    for softer, darker in ((1, 0.15), (1, 0), (0, 1), (0, -1)):
        change = np.zeros((len(blobs), len(whitening.mean)), np.float32)
        parts = LAYOUT.named(np.arange(change.shape[1]), shape)
        change[:, parts["energies"].ravel()] = -softer * blobs
        change[:, parts["means"].ravel()] = -darker * blobs * (means.ravel() + 0.1)
        filters.append(whitening(whitening.mean + change))
    stacked = np.vstack(filters)
    return np.ascontiguousarray(stacked.T / (np.linalg.norm(stacked, axis=1) + 1e-9), np.float32)


def ceiling_of(rows: Table) -> np.ndarray:
    """For each score: as far above the reference's top hundredth as that lies above its median."""
    median, high = np.quantile(FAULTS.of(rows), [0.5, 0.99], axis=0)
    return 2 * high - median + 0.1


def is_plainly_faulty(scaled: Table, ceiling: np.ndarray) -> np.ndarray:
    return (FAULTS.of(scaled) > ceiling).any(1)
