"""Groups of points, and points that cover others."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

from abn_drift.stats.clusters import cluster, silhouette
from abn_drift.stats.cover import farthest_points

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("sizes", [(5, 20, 10), (1500, 700)])
def test_plain_groups_are_found_and_numbered_by_size(sizes):
    kinds = np.arange(len(sizes)).repeat(sizes)
    points = RNG.normal(size=(len(kinds), 16)) + 10 * np.eye(16)[kinds]
    assert (cluster(points) == np.argsort(np.argsort(sizes)[::-1])[kinds]).all()


@pytest.mark.parametrize(
    "points", [RNG.normal(size=(60, 64)), np.ones((9, 4)), np.eye(3), np.eye(1)]
)
def test_points_of_one_kind_or_very_few_are_one_group(points):
    assert not cluster(points).any()


def test_the_silhouette_is_scikit_learns():
    points, groups = RNG.normal(size=(30, 3)), np.append(RNG.integers(3, size=29), 3)
    assert silhouette(cdist(points, points), groups) == pytest.approx(
        silhouette_score(points, groups)
    )


def test_farthest_points_include_the_rare_kinds():
    points = np.float32([[0]] * 50 + [[1]] * 50 + [[10]] + [[4]])
    picks = farthest_points(points, 10, np.arange(len(points)), 1)
    assert points[picks].ravel().tolist() == [0, 10, 4, 1]


def test_no_owner_gives_more_than_its_quota():
    owners = np.arange(100) // 20
    picks = farthest_points(RNG.normal(size=(100, 4)).astype("f"), 50, owners, 3)
    assert np.bincount(owners[picks]).tolist() == [3] * 5
