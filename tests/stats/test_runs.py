import numpy as np
import pytest

from abn_drift.stats import runs


def test_run_statistics_by_hand():
    rows = np.array([[1, 3, 0], [3, 1, 0], [9, 9, 9]], np.float32)
    (found,) = runs.statistics(rows, np.array([0]), 2, np.array([1, 3]), 1.0)
    np.testing.assert_allclose(found, [2, np.log(2) / 2, np.log(4 / 1.1) / 2], atol=1e-4)


@pytest.mark.parametrize("length", [3, 10, 40])
def test_runs_keep_their_level_on_batches_that_are_aligned_with_the_periods(length):
    rng = np.random.default_rng(length)
    found = []

    def feed(periods):
        levels = rng.normal(size=(periods, 1)).repeat(10, 0)
        return (levels + 0.3 * rng.normal(size=levels.shape)).astype("f")

    for _ in range(400):
        null = runs.Null.fit(feed(32), np.array([1]), length, 10, np.array([60]), np.zeros(1))
        values = runs.statistics(feed(20), np.arange(0, 200, 40), length, np.array([1]), 1.0)
        found += list(runs.upper_tail(null.studentised(values), null.degrees)[:, 0])
    assert 0.015 < np.mean(np.less(found, 0.05)) < 0.06
