import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import scipy_ks

from abn_drift.stats import ks

# One column of small whole numbers, so that ties are common.
samples = st.lists(st.integers(-6, 6), min_size=1, max_size=70).map(
    lambda values: np.array(values, np.float32)[:, None]
)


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


def test_full_separation_has_a_p_value_above_zero():
    assert 0 < ks.p_value(1.0, 500, 500) < 1e-200
    assert ks.p_value(1.0, 100, 100) == pytest.approx(2 / 9.054851465610328e58)


@pytest.mark.parametrize("tolerance, distance", [(0, 1), (1e-3, 0)])
def test_a_rounding_error_is_no_distance_within_the_tolerance(tolerance, distance):
    reference = ks.presort(np.ones((100, 1), np.float32))
    batch = np.full((100, 1), 1.00001, np.float32)
    assert ks.distances(reference, batch, tolerance) == distance
