import numpy as np
import pytest
from scipy import stats

from abn_drift.stats import dependence


def is_called_dependent(n, lot_effect, seed):
    """On heavy-tailed, correlated and sparse columns, sorted into three strata, in lots of 10."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(3, (n, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(n, 20))
    rows[:, :3] = rng.random((n, 3)) < 0.02
    strata = np.sort(rng.integers(3, size=n))
    lots = lot_effect * rng.normal(size=(n // 10, 20)).repeat(10, 0) * rows.std(0)
    scores = dependence.normal_scores(rows + strata[:, None] + lots, strata, seed)
    return dependence.dependent_columns(scores, strata, seed).any()


def test_independent_rows_are_seldom_called_dependent():
    sizes = [30, 150, 800] * 100
    assert sum(is_called_dependent(n, 0, seed) for seed, n in enumerate(sizes)) <= 3


def test_faint_lots_are_always_called_dependent():
    assert all(is_called_dependent(800, 0.35, seed) for seed in range(100))


def test_normal_scores_are_the_quantiles_of_the_ranks_within_each_stratum():
    rows = np.random.default_rng(0).exponential(size=(30, 2))
    strata = np.arange(30) % 2
    quantiles = stats.norm.ppf((stats.rankdata(rows[::2], axis=0) - 0.5) / 15)
    scores = dependence.normal_scores(rows, strata, seed=0)
    np.testing.assert_allclose(scores[::2], quantiles / quantiles.std(0), atol=1e-6)


@pytest.mark.parametrize("length", [5, 40, 200])
def test_the_span_is_near_the_length_of_a_lot(length):
    rng = np.random.default_rng(length)
    rows = rng.normal(size=(40, 30)).repeat(length, 0) + 2 * rng.normal(size=(40 * length, 30))
    assert 0.7 * length <= dependence.span(rows - rows.mean(0)) <= 1.3 * length


def test_the_span_of_a_cycle_is_its_length():
    angles = 2 * np.pi * np.arange(600) / 24
    rows = np.column_stack([np.sin(angles), np.cos(angles)])
    assert dependence.span(rows) == pytest.approx(24, abs=2)


def test_boundaries_fall_where_the_lots_change():
    lot = np.repeat([0, 1, 2, 3], [9, 12, 8, 11])
    np.testing.assert_array_equal(dependence.boundaries(lot[:, None] * 1.0, 10), lot)


def test_sorted_kinds_are_found_despite_wrong_guesses():
    kinds = np.repeat([0, 1, 2], 30)
    guesses = kinds.copy()
    guesses[[5, 6, 44, 80]] = [2, 2, 0, 1]
    np.testing.assert_array_equal(dependence.sorted_kinds(guesses), kinds)


@pytest.mark.parametrize(
    "guesses",
    [np.zeros(60, int), np.arange(60) % 3, np.repeat([0, 1, 0, 1], 20)],
    ids=["one kind", "shuffled", "in turns"],
)
def test_other_orders_are_not_sorted_by_kind(guesses):
    assert dependence.sorted_kinds(guesses) is None
