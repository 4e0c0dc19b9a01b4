import numpy as np
import pytest
from scipy.stats import false_discovery_control

from abn_drift.stats.significance import holm, simes


def test_simes_by_hand():
    assert simes(np.array([0.5, 0.01, 0.012])) == pytest.approx(0.018)


def test_simes_is_the_least_of_benjamini_and_hochberg_in_each_column():
    p_values = np.random.default_rng(0).random((7, 3))
    np.testing.assert_allclose(simes(p_values), false_discovery_control(p_values).min(0))


def test_simes_takes_adjusted_p_values_over_one():
    assert simes(np.array([3.0, 0.01])) == pytest.approx(0.02)


def test_holm_multiplies_each_p_value_by_the_number_still_standing():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])
