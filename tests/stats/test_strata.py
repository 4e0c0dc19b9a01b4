import pytest

from abn_drift.stats.strata import Sample, estimate, interval


def test_the_estimate_weighs_each_stratum_by_its_size():
    assert estimate((Sample(100, 10, 5), Sample(300, 10, 1))) == pytest.approx((50 + 30) / 400)


def test_a_census_leaves_no_doubt():
    assert interval((Sample(10, 10, 4), Sample(30, 30, 6))) == pytest.approx((0.25, 0.25))


def test_a_stratum_that_was_not_sampled_may_hold_anything():
    assert interval((Sample(10, 0, 0), Sample(30, 30, 6))) == pytest.approx((6 / 40, 16 / 40))
