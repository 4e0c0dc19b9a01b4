import numpy as np
import pytest
from scipy.stats import hypergeom

from abn_drift.stats.strata import Sample, estimate, interval


def test_the_estimate_weighs_each_stratum_by_its_size():
    assert estimate((Sample(100, 10, 5), Sample(300, 10, 1))) == pytest.approx((50 + 30) / 400)


def test_a_census_leaves_no_doubt():
    assert interval((Sample(10, 10, 4), Sample(30, 30, 6))) == pytest.approx((0.25, 0.25))


def test_a_stratum_that_was_not_sampled_may_hold_anything():
    assert interval((Sample(10, 0, 0), Sample(30, 30, 6))) == pytest.approx((6 / 40, 16 / 40))


@pytest.mark.parametrize("sizes, drawn", [((12, 28), (4, 6)), ((3, 7), (1, 1)), ((0, 9), (0, 4))])
def test_the_stratified_interval_is_exact_wherever_the_hits_lie(sizes, drawn):
    outcomes = list(np.ndindex(drawn[0] + 1, drawn[1] + 1))
    low, high = np.transpose(
        [interval(tuple(map(Sample, sizes, drawn, hits))) for hits in outcomes]
    )
    for counts in np.ndindex(sizes[0] + 1, sizes[1] + 1):
        probabilities = np.ones(len(outcomes))
        for hits, size, count, n in zip(np.transpose(outcomes), sizes, counts, drawn):
            if n > 0:
                probabilities *= hypergeom.pmf(hits, size, count, n)
        truth = sum(counts) / sum(sizes)
        is_covered = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
        assert probabilities[is_covered].sum() >= 0.95, counts


def test_one_stratum_gives_the_hypergeometric_interval():
    low, high = interval((Sample(0, 0, 0), Sample(400, 50, 10)))
    counts = np.arange(401)
    at_most, at_least = hypergeom.cdf(10, 400, counts, 50), hypergeom.sf(9, 400, counts, 50)
    plausible = counts[(at_most > 0.025) & (at_least > 0.025)]
    assert (400 * low, 400 * high) == pytest.approx((plausible.min(), plausible.max()))
