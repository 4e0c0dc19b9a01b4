import numpy as np
import pytest

from abn_drift.calibration.independent import Independent
from abn_drift.explain.mean_shift import MeanShiftTest

TEST = MeanShiftTest(Independent())


def test_a_z_score_is_the_shift_over_its_pooled_standard_error():
    # The pooled standard deviation is 1, and the standard error is sqrt(1/8 + 1/8).
    assert TEST.z_scores((np.zeros(8), np.full(8, 2.0))) == pytest.approx(4)


def test_rounding_is_no_shift():
    assert not TEST.has_moved((np.ones(100), np.ones(100) + 1e-7))


@pytest.mark.parametrize(
    "z_score, n_tests, expected",
    [(2.5, 1, False), (2.7, 1, True), (-2.7, 1, True), (2.7, 2, False)],
)
def test_significance_is_two_sided_at_one_percent_over_all_tests(z_score, n_tests, expected):
    assert TEST.is_significant(z_score, n_tests) == expected


def test_nothing_is_significant_without_drift():
    assert not MeanShiftTest(Independent(), drift_detected=False).is_significant(50)
