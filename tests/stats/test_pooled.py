import numpy as np
import pytest
from support import assert_rate

from abn_drift.stats import pooled

STATISTICS = [pooled.Statistic(0, 30, False, 1e-3), pooled.Statistic(10, 40, True, 1e-3)]
SIZES = [(1, 100), (37, 600), (400, 120)]


def p_value(n, m, shift, rng):
    rows = rng.standard_t(3, (n + m, 40)).astype(np.float32)
    return pooled.Pool(rows[n:], STATISTICS).p_values(rows[:n] + np.float32(shift), 0).min()


@pytest.mark.parametrize("n, m", SIZES)
def test_it_keeps_its_level(n, m):
    rng = np.random.default_rng(n)
    p_values = np.array([p_value(n, m, 0, rng) for _ in range(600)])
    assert_rate(p_values <= 0.05)
    assert_rate(p_values <= 0.5, 0.5)


@pytest.mark.parametrize("n, m", SIZES)
def test_it_finds_a_shift_that_is_spread_over_the_columns(n, m):
    rng = np.random.default_rng(n)
    shift = 5 / np.sqrt(min(n, m))
    assert np.mean([p_value(n, m, shift, rng) <= 0.05 for _ in range(20)]) >= 0.8


def test_a_huge_shift_reaches_the_smallest_p_value():
    rows = np.random.default_rng(0).normal(size=(600, 40)).astype(np.float32)
    (found,) = pooled.Pool(rows[100:], STATISTICS[:1]).p_values(rows[:100] + 5, 0)
    assert found == pooled.smallest_p(100, 500)


def test_an_earlier_batch_of_another_size_leaves_no_trace():
    rows = np.random.default_rng(0).normal(size=(700, 40)).astype(np.float32)
    used, fresh = pooled.Pool(rows[100:], STATISTICS), pooled.Pool(rows[100:], STATISTICS)
    used.p_values(rows[:97], 0)
    np.testing.assert_array_equal(used.p_values(rows[:33], 0), fresh.p_values(rows[:33], 0))
