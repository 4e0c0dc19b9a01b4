import numpy as np
import pytest
from scipy import stats
from support import assert_rate

from abn_drift.stats import counts


def test_class_counts_match_fisher():
    each, _ = counts.p_values(np.array([100, 300, 0]), np.array([1, 39, 0]))
    assert each[0] == pytest.approx(stats.fisher_exact([[1, 39], [100, 300]], "less").pvalue)
    assert each[2] == 1


@pytest.mark.parametrize("classes", [2, 200])
def test_class_counts_keep_their_level(classes):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(classes))
    assert_rate(
        [
            counts.p_values(rng.multinomial(300, shares), rng.multinomial(40, shares))[1] < 0.05
            for _ in range(200)
        ]
    )


def test_both_sides_are_counted_over_the_same_classes():
    reference, batch = counts.per_class(np.array([0, 0, 1]), np.array([3]))
    assert reference.tolist() == [2, 1, 0, 0]
    assert batch.tolist() == [0, 0, 0, 1]


def test_the_distance_is_the_share_that_must_change_class():
    assert counts.distance(np.array([50, 50]), np.array([8, 2])) == pytest.approx(0.3)
