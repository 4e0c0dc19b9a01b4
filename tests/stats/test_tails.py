from itertools import combinations

import numpy as np
import pytest

from abn_drift.stats import tails


@pytest.mark.parametrize("n, m", [(1, 12), (3, 11), (5, 8)])
def test_tail_p_values_are_exact_over_every_order(n, m):
    found = np.array(
        [
            tails.p_value(np.array(places) - np.arange(n), m)
            for places in combinations(range(n + m), n)
        ]
    )
    for p in np.unique(found):
        assert (found <= p * (1 + 1e-9)).mean() == pytest.approx(p)


def test_extrapolated_p_values_are_valid_beyond_the_reference():
    rng = np.random.default_rng(0)
    found = np.array(
        [
            tails.extrapolated(np.sort(rng.exponential(size=100)), rng.exponential(size=2000))
            for _ in range(300)
        ]
    )
    for level in (0.05, 1e-3, 1e-4):
        assert 0.3 * level < (found < level).mean() < 1.5 * level


def test_a_conformal_p_value_is_the_rank_from_the_top_and_ties_raise_it():
    p_values = tails.conformal(np.array([1.0, 2.0, 3.0]), np.array([0.0, 2.0, 2.5, 9.0]))
    assert p_values.tolist() == [1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_the_affected_share_is_that_of_the_plainly_shifted_scores(share):
    reference, batch = np.random.default_rng(0).normal(size=(2, 2000))
    batch[: int(share * len(batch))] += 10
    assert tails.affected_share(batch, reference) == pytest.approx(share, rel=0.1)
