"""Distances from neighbours."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from abn_drift.stats.neighbours import Neighbours


@pytest.mark.parametrize("n_rows, neighbour", [(50, 5), (3, 2)])
def test_the_distance_is_that_from_a_neighbour_other_than_itself(n_rows, neighbour):
    old, new = np.split(np.random.default_rng(0).normal(size=(n_rows + 7, 4)), [n_rows])
    neighbours = Neighbours(old)
    np.testing.assert_allclose(
        neighbours.own_distances, np.sort(cdist(old, old))[:, neighbour] ** 2
    )
    np.testing.assert_allclose(
        neighbours.distances(new), np.sort(cdist(new, old))[:, neighbour - 1] ** 2
    )
