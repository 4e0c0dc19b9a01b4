"""Hierarchical clustering that chooses the number of clusters by itself."""

from __future__ import annotations

import math

import numpy as np

from .neighbours import squared_distances

_MAX_GROUPS = 6  # A report shows each group, so they must be few.
# At most this many points are clustered, since the cost is quadratic. The rest join the nearest group.
_MAX_LINKED = 1000
# Under this mean silhouette the points count as one group. In many dimensions, points of a single kind
# reach about half of it by chance.
_MIN_SILHOUETTE = 0.1


def cluster(points: np.ndarray) -> np.ndarray:
    """Return the group of each of n points, numbered from 0 and the largest first, with shape (n,).

    The groups are those of Ward's method, and their number is that with the best mean silhouette.
    """
    from scipy.cluster.hierarchy import cut_tree, linkage

    points = points.astype(float)
    step = max(math.ceil(len(points) / _MAX_LINKED), 1)
    linked = points[::step]
    group_counts = range(2, min(_MAX_GROUPS, len(linked) // 2) + 1)
    if not group_counts:
        return np.zeros(len(points), int)
    distances = np.sqrt(squared_distances(linked, linked).clip(0))
    partitions = cut_tree(linkage(linked, "ward"), group_counts).T
    best = max(partitions, key=lambda groups: silhouette(distances, groups))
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
    is_alone = is_member @ sizes == 1
    return float(np.where(is_alone, 0, widths).mean())
