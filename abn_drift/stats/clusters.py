"""Divides points into a few groups, as many as they plainly form."""

from __future__ import annotations

import math

import numpy as np

from .neighbours import squared_distances

_MAX_GROUPS = 6  # A person looks at each.
# So many points are clustered, since that costs their square. The rest join the nearest group.
_MAX_LINKED = 1000
# Points of a single kind, in many dimensions, reach about half of this by chance.
_MIN_SILHOUETTE = 0.1


def cluster(points: np.ndarray) -> np.ndarray:
    """Return the group of each of n points, numbered from 0 and the largest first, with shape (n,).

    The groups are those of Ward's method, and their number is that with the best mean silhouette.
    """
    from scipy.cluster.hierarchy import cut_tree, linkage

    points = points.astype(float)
    linked = points[:: math.ceil(len(points) / _MAX_LINKED) or 1]
    numbers = range(2, min(_MAX_GROUPS, len(linked) // 2) + 1)
    if not numbers:
        return np.zeros(len(points), int)
    distances = np.sqrt(squared_distances(linked, linked).clip(0))
    divisions = cut_tree(linkage(linked, "ward"), numbers).T
    best = max(divisions, key=lambda groups: silhouette(distances, groups))
    if silhouette(distances, best) < _MIN_SILHOUETTE:
        return np.zeros(len(points), int)

    centres = np.array([linked[best == group].mean(0) for group in np.unique(best)])
    groups = squared_distances(points, centres).argmin(1)
    largest_first = np.argsort(-np.bincount(groups, minlength=len(centres)), kind="stable")
    return np.argsort(largest_first)[groups]


def silhouette(distances: np.ndarray, groups: np.ndarray) -> float:
    """Return the mean silhouette (Rousseeuw 1987), given the distances between all the points.

    scikit-learn has this, but importing it would add most of a second to `abn-drift check`.
    """
    is_member = groups[:, None] == np.unique(groups)
    sizes = is_member.sum(0)
    mean_distances = distances @ is_member / np.maximum(sizes - is_member, 1)
    within = mean_distances[is_member]
    between = np.where(is_member, np.inf, mean_distances).min(1)
    widths = (between - within) / np.maximum(np.maximum(within, between), 1e-12)
    return float(np.where(is_member @ sizes > 1, widths, 0).mean())
