from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_rate, scipy_ks

from abn_drift.stats import counts, dependence, ks, pooled, runs, sorting, tails
from abn_drift.stats.whitening import Whitening

samples = st.lists(st.integers(-6, 6), min_size=1, max_size=70).map(
    lambda v: np.array(v, np.float32)[:, None]
)


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=70))
def test_rows_sort_as_in_numpy(values):
    x = np.array([values, np.round(values[::-1]), np.zeros(len(values))], np.float32)
    np.testing.assert_array_equal(sorting.sorted_rows(x), np.sort(x))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_rows_of_any_number_and_length_sort(dtype):
    rng = np.random.default_rng(0)
    for length in (*range(1, 70), 255, 256, 257, 5000):
        x = rng.uniform(0, 255, (length, length % 19, 2)).astype(dtype).T
        np.testing.assert_array_equal(sorting.sorted_rows(x), np.sort(x))


@given(samples, samples)
def test_ks_equals_scipy_with_ties(a, b):
    (distance,) = ks.distances(ks.presort(a), b)
    expected = stats.ks_2samp(a[:, 0], b[:, 0], method="exact")
    assert distance == pytest.approx(expected.statistic, abs=1e-12)
    assert ks.p_value(distance, len(b), len(a)) == pytest.approx(expected.pvalue, rel=1e-9)


@pytest.mark.parametrize(
    "n, m, shift", [(1, 5000, 3), (700, 3000, 0), (700, 3000, 0.8), (3000, 50, 1)]
)
def test_ks_equals_scipy_on_large_samples(n, m, shift):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(m, 4)), rng.normal(shift, size=(n, 4))
    distances, (expected, p_values) = ks.distances(ks.presort(a), b), scipy_ks(a, b)
    np.testing.assert_allclose(distances, expected, atol=1e-12)
    np.testing.assert_allclose(ks.p_values(distances, n, m), p_values, rtol=1e-6)


@given(samples, samples)
def test_tolerance_never_adds_distance(a, b):
    assert ks.distances(ks.presort(a), b, 1.5) <= ks.distances(ks.presort(a), b)


@given(st.integers(0, 999), st.integers(1, 80), st.sampled_from([0, 0.3]))
def test_the_largest_distance_is_that_of_all_columns(seed, n, tolerance):
    rng = np.random.default_rng(seed)
    a, b = ks.presort(rng.normal(size=(200, 12)).round(1)), rng.normal(size=(n, 12)).round(1)
    assert ks.largest_distance(a, b, tolerance) == ks.distances(a, b, tolerance).max()


def test_a_hair_under_a_tie_is_no_distance():
    tied = ks.presort(np.ones((100, 1), np.float32))
    hair = np.full((100, 1), 1.00001, np.float32)
    assert (ks.distances(tied, hair), ks.distances(tied, hair, 1e-3)) == (1, 0)


def test_full_separation_has_a_p_value_above_zero():
    assert 0 < ks.p_value(1.0, 500, 500) < 1e-200
    assert ks.p_value(1.0, 100, 100) == pytest.approx(2 / 9.054851465610328e58)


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


@pytest.mark.parametrize("n, m", [(1, 100), (37, 600), (400, 120)])
def test_pooled_test_keeps_its_level_and_finds_a_spread_out_shift(n, m):
    rng = np.random.default_rng(n)
    statistics = [pooled.Statistic(0, 30, False, 1e-3), pooled.Statistic(10, 40, True, 1e-3)]

    def p(shift):
        rows = rng.standard_t(3, (n + m, 40)).astype(np.float32)
        return pooled.Pool(rows[n:], statistics).p_values(rows[:n] + np.float32(shift), 0).min()

    found = np.array([p(0) for _ in range(600)])
    assert_rate(found <= 0.05)
    assert_rate(found <= 0.5, 0.5)
    assert np.mean([p(5 / np.sqrt(min(n, m))) <= 0.05 for _ in range(20)]) >= 0.8


def test_whitening_decorrelates_and_can_be_undone():
    rows = np.random.default_rng(0).normal(size=(4000, 3)) @ [[1, 2, 0], [0, 1, 1], [0, 0, 3]]
    whitening = Whitening.fit(rows)
    np.testing.assert_allclose(np.cov(whitening(rows).T), np.eye(3), atol=0.02)
    np.testing.assert_allclose(whitening.undo(whitening(rows)), rows, atol=1e-4)


def test_independent_rows_are_seldom_called_dependent_and_faint_lots_always():
    rng, found = np.random.default_rng(0), {0: [], 0.35: []}
    for trial in range(300):
        n = (30, 150, 800)[trial % 3]
        rows = rng.standard_t(3, (n, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(n, 20))
        rows[:, :3] = rng.random((n, 3)) < 0.02
        strata = np.sort(rng.integers(3, size=n))
        for lot, each in found.items():
            if not lot or n == 800:
                lots = lot * rng.normal(size=(n // 10, 20)).repeat(10, 0) * rows.std(0)
                scores = dependence.normal_scores(rows + strata[:, None] + lots, strata, trial)
                each.append(dependence.dependent_columns(scores, strata, trial).any())
    assert sum(found[0]) <= 3 and all(found[0.35])


@pytest.mark.parametrize("length", [5, 40, 200])
def test_the_span_is_near_the_length_of_a_lot(length):
    rng = np.random.default_rng(length)
    rows = rng.normal(size=(40, 30)).repeat(length, 0) + 2 * rng.normal(size=(40 * length, 30))
    assert 0.7 * length <= dependence.span(rows - rows.mean(0)) <= 1.3 * length


def test_run_statistics_by_hand():
    rows = np.array([[1, 3, 0], [3, 1, 0], [9, 9, 9]], np.float32)
    (found,) = runs.statistics(rows, np.array([0]), 2, np.array([1, 3]), 1.0)
    np.testing.assert_allclose(found, [2, np.log(2) / 2, np.log(4 / 1.1) / 2], atol=1e-4)


@pytest.mark.parametrize("length", [3, 10, 40])
def test_runs_keep_their_level_on_batches_that_are_aligned_with_the_periods(length):
    rng, found = np.random.default_rng(length), []

    def feed(periods):
        rows = rng.normal(size=(periods, 1)).repeat(10, 0) + 0.3 * rng.normal(
            size=(10 * periods, 1)
        )
        return rows.astype("f")

    for _ in range(400):
        null = runs.Null.fit(feed(32), np.array([1]), length, 10, np.array([60]), np.zeros(1))
        values = runs.statistics(feed(20), np.arange(0, 200, 40), length, np.array([1]), 1.0)
        found += list(runs.upper_tail(null.studentised(values), null.degrees)[:, 0])
    assert 0.015 < np.mean(np.less(found, 0.05)) < 0.06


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
    assert tails.simes(np.array([0.5, 0.01, 0.012])) == pytest.approx(0.018)
