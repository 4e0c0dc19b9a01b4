"""The two sequential tests, `RankCusum` and `SlidingRuns`, on hand-made tables."""

import numpy as np
import pytest
from support.rows import TESTED, marginals_of, normal_rows, periods, shifted

from abn_drift.calibration.cusum import STALLED, RankCusum
from abn_drift.calibration.exact import ExactTest
from abn_drift.calibration.runs import RunTest
from abn_drift.calibration.sequential import NewFrames
from abn_drift.calibration.sliding import RUN_LENGTHS, SlidingRuns
from abn_drift.calibration.weights import DEFAULT_WEIGHTS

ERT = 100_000  # So that chance gives no alarm in a hundred frames.
ROWS = normal_rows(480, seed=0)
CLEAN = normal_rows(80, seed=1)
FAULTY = shifted(CLEAN, "faults", 8, where=slice(50, None))  # From the time 51 on.


def rank_cusum(rows=ROWS, ert=ERT, alarm=None):
    return RankCusum(ExactTest(marginals_of(rows), TESTED), ert, seed=0, alarm=alarm)


def sliding_runs(rows=ROWS, ert=ERT):
    return SlidingRuns(RunTest(rows, TESTED, DEFAULT_WEIGHTS, periods(len(rows) / 12, 12)), ert)


@pytest.fixture(scope="module")
def cusum():
    return rank_cusum()


@pytest.fixture(scope="module", params=["cusum", "sliding"])
def sequential(request, cusum):
    return cusum if request.param == "cusum" else sliding_runs()


def frames_of(scaled, same_scene=False, same_group=False, skipped=False):
    flags = (np.broadcast_to(flag, len(scaled)) for flag in (same_scene, same_group, skipped))
    return NewFrames(scaled, *flags)


def steps(test, scaled, **flags):
    return test.advance(test.start(), frames_of(scaled, **flags), 0)


def alarm_times(found):
    return [time for time, step in enumerate(found, 1) if step.fired]


def test_a_fault_alarms_within_a_few_frames_and_from_then_on(sequential):
    times = alarm_times(steps(sequential, FAULTY))
    assert 51 <= times[0] <= 56
    assert times == list(range(times[0], 81))


def test_an_alarm_names_the_family(sequential):
    assert steps(sequential, FAULTY)[-1].fired == ["faults"]


def test_an_alarm_says_when_the_change_began(sequential):
    assert steps(sequential, FAULTY)[-1].change_time == pytest.approx(51, abs=3)


def test_a_frame_alarms_exactly_if_its_statistic_passes_the_threshold(sequential):
    for step in steps(sequential, FAULTY):
        assert bool(step.fired) == (step.statistic > sequential.threshold)


def test_the_alarm_ends_after_the_fault(sequential):
    frames = shifted(normal_rows(200, seed=1), "faults", 8, where=slice(20, 30))
    found = steps(sequential, frames)
    assert found[29].fired
    assert (found[-1].fired, found[-1].change_time) == ([], None)


def test_frame_by_frame_gives_the_same_steps(sequential):
    state = sequential.start()
    found = [sequential.advance(state, frames_of(FAULTY.take([i])), i)[0] for i in range(80)]
    assert found == steps(sequential, FAULTY)


def test_skipped_frames_leave_the_statistic_as_it_was(sequential):
    found = steps(sequential, FAULTY, skipped=np.arange(80) >= 50)
    assert {step.statistic for step in found[50:]} == {found[49].statistic}


@pytest.mark.parametrize("make, n_rows", [(rank_cusum, 2), (sliding_runs, 36)])
def test_only_a_tiny_reference_is_blind(make, n_rows):
    assert make(ROWS.take(slice(n_rows))).is_blind
    assert not make(ROWS.take(slice(200))).is_blind


@pytest.mark.parametrize("continued", ["same_scene", "same_group"])
def test_only_a_units_first_frame_feeds_the_cusums(cusum, continued):
    found = steps(cusum, FAULTY, **{continued: np.arange(80) >= 50})
    assert {step.statistic for step in found[50:]} == {found[49].statistic}


def test_a_held_scene_that_stays_strange_is_stalled(cusum):
    last = steps(cusum, FAULTY, same_scene=np.arange(80) > 50)[-1]
    assert (last.fired, last.change_time) == ([STALLED], 51)


def test_saved_tables_give_the_same_steps(cusum):
    assert steps(rank_cusum(alarm=cusum.alarm), FAULTY) == steps(cusum, FAULTY)


def test_a_frame_that_another_condition_could_explain_does_not_alarm(cusum):
    """The frames are likeliest in the first condition, where they look faulty, and clean in the second."""
    tests, frames = [cusum, cusum], [frames_of(FAULTY), frames_of(CLEAN)]
    likeliest = np.tile([True, False], (80, 1))
    alarms = []
    for possible in likeliest, np.ones((80, 2), bool):
        own, _ = RankCusum.divide(tests, frames, likeliest, possible)
        alarms.append(bool(alarm_times(cusum.advance(cusum.start(), own, 0))))
    assert alarms == [True, False]


def test_runs_take_only_the_frames_that_are_likeliest_in_their_condition():
    likeliest = np.arange(80)[:, None] % 2 == [0, 1]
    divided = SlidingRuns.divide([], [frames_of(CLEAN)] * 2, likeliest, np.ones((80, 2), bool))
    np.testing.assert_array_equal(np.transpose([each.skipped for each in divided]), ~likeliest)


def test_runs_alarm_on_at_most_one_clean_frame_in_ert():
    test = sliding_runs(normal_rows(480, seed=0, period=12), ert=50)
    assert len(alarm_times(steps(test, normal_rows(10_000, seed=1, period=12)))) <= 10_000 / 50


def test_the_window_holds_no_more_than_the_longest_run():
    test = sliding_runs()
    state = test.start()
    test.advance(state, frames_of(CLEAN), 0)
    assert len(state.window) == max(RUN_LENGTHS)
