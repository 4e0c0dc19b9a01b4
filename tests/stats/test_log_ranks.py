"""The exact test on squared log ranks."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import permutation_test
from support import assert_rate

from abn_drift.stats import log_ranks, tails


def p_value(reference, batch):
    return log_ranks.p_value(tails.at_least(np.sort(reference), batch), len(reference))


@pytest.mark.parametrize("n, m", [(1, 30), (3, 12), (12, 3)])
def test_each_p_value_is_the_share_of_orders_that_weigh_as_much(n, m):
    weights = log_ranks.rank_weights(n, m)
    orders = np.array(list(combinations(range(n + m), n)))
    totals = weights[orders].sum(1)
    found = [log_ranks.p_value(places - np.arange(n), m) for places in orders]
    np.testing.assert_allclose(found, (totals >= totals[:, None]).mean(1))


def test_it_agrees_with_scipys_permutation_test():
    rng = np.random.default_rng(0)
    reference, batch = rng.normal(size=200), rng.normal(0.2, 1.1, size=100)
    places = np.argsort(np.argsort(-np.concatenate([batch, reference])))
    weights = log_ranks.rank_weights(100, 200)[places]
    expected = permutation_test(
        (weights[:100], weights[100:]),
        lambda new, old, axis: new.sum(axis),
        alternative="greater",
        n_resamples=20_000,
        random_state=0,
    ).pvalue
    assert 0.002 < expected < 0.3
    assert p_value(reference, batch) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("n, m", [(10, 1000), (50, 200), (2000, 500)])
def test_it_keeps_its_level(n, m):
    rng = np.random.default_rng(0)
    assert_rate([p_value(rng.normal(size=m), rng.normal(size=n)) < 0.05 for _ in range(1000)])


def test_ties_count_against_an_alarm():
    assert p_value(np.zeros(100), np.zeros(20)) == 1


def test_it_finds_a_faint_minority_more_often_than_the_best_cut_off():
    rng = np.random.default_rng(0)
    ours = theirs = 0
    for _ in range(300):
        batch = rng.normal(size=50) + 2 * (np.arange(50) < 10)
        above = tails.at_least(np.sort(rng.normal(size=200)), batch)
        ours += log_ranks.p_value(above, 200) < 0.01
        theirs += tails.p_value(above, 200) < 0.01
    assert ours > 1.1 * theirs
