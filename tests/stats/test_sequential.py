import numpy as np
import pytest

from abn_drift.stats.sequential import FEATURE_BETS, HEADROOM, SCORE_BETS, Alarm

# One column, watched on both sides. A value beyond 1 either way pays 3, and any other pays a half.
BY_HAND = Alarm(
    column=np.array([0, 0]),
    sign=np.array([1, -1]),
    weight=np.array([0.5, 0.5]),
    edges=np.ones((2, 1), np.float32),
    payoffs=np.array([[0.5, 3], [0.5, 3]], np.float32),
    threshold=10.0,
)


def fitted(rows, ert):
    """For two columns: a feature, and a score with three times its weight."""
    return Alarm.fit(rows, np.array([False, True]), np.array([1, 3]), np.zeros(2), ert, seed=0)


def normal_rows(n, seed):
    return np.random.default_rng(seed).normal(size=(n, 2)).astype(np.float32)


def after(values):
    """Return the CUSUMs of `BY_HAND` and their starting times, after values at the times 1, 2, ..."""
    sums, began = np.zeros(2), np.zeros(2, np.int64)
    for time, value in enumerate(values, 1):
        BY_HAND.step(BY_HAND.factors(np.float32([value])), sums, began, time)
    return sums.tolist(), began.tolist()


def run_length(alarm, rows):
    sums, began = np.zeros(len(alarm.column)), np.zeros(len(alarm.column), np.int64)
    for time, row in enumerate(rows, 1):
        alarm.step(alarm.factors(row), sums, began, time)
        if alarm.weight @ sums > alarm.threshold:
            break
    return time


@pytest.mark.parametrize(
    "value, factors", [(0, [0.5, 0.5]), (1, [0.5, 0.5]), (2, [3, 0.5]), (-2, [0.5, 3])]
)
def test_a_value_must_pass_an_edge_on_its_channels_side(value, factors):
    assert BY_HAND.factors(np.float32([value])).tolist() == factors


def test_a_cusum_multiplies_its_factors_and_keeps_no_debt():
    sums, _ = after([0, 0, 2, 2, 0])
    assert sums == [3 * 3 * 0.5, 0.5]


def test_a_cusum_remembers_when_it_began_to_rise():
    _, began = after([0, 0, 2, 2, 0])
    assert began == [3, 5]


def test_a_cusum_stops_at_the_headroom():
    sums, _ = after([2] * 100)
    assert 0.5 * sums[0] == HEADROOM * BY_HAND.threshold


def test_features_are_watched_on_both_sides_and_scores_on_one():
    alarm = fitted(normal_rows(100, 0), ert=1000)
    n_bets = len(FEATURE_BETS)
    assert alarm.sign[alarm.column == 0].tolist() == [1] * n_bets + [-1] * n_bets
    assert alarm.sign[alarm.column == 1].tolist() == [1] * len(SCORE_BETS)


def test_the_channels_of_a_column_share_its_weight():
    alarm = fitted(normal_rows(100, 0), ert=1000)
    np.testing.assert_allclose(np.bincount(alarm.column, alarm.weight), [0.25, 0.75])


def test_a_reference_too_short_to_simulate_gets_the_bound_as_threshold():
    assert fitted(normal_rows(100, 0), ert=1000).threshold == 2000


def test_the_mean_run_length_is_over_ert_but_near_it():
    run_lengths = []
    for reference in range(10):
        alarm = fitted(normal_rows(600, reference), ert=30)
        run_lengths += [run_length(alarm, normal_rows(600, (reference, k, 1))) for k in range(60)]
    assert 30 < np.mean(run_lengths) < 45


def test_a_shift_is_found_soon():
    alarm = fitted(normal_rows(600, 0), ert=1000)
    assert run_length(alarm, normal_rows(100, 1) + np.float32(2)) < 15
