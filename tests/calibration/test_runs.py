"""The test of a run of frames against the reference's own runs, on hand-made tables."""

import numpy as np
import pytest
from support import assert_rate
from support.rows import TESTED, normal_rows, periods, scenes_of, shifted

from abn_drift.calibration.batch import ScaledBatch
from abn_drift.calibration.runs import RunTest, _pieces
from abn_drift.calibration.weights import DEFAULT_WEIGHTS

PERIOD = 12
ROWS = normal_rows(40 * PERIOD, seed=0, period=PERIOD)
NEW = normal_rows(4 * PERIOD, seed=1, period=PERIOD)
ONE_PERIOD = NEW.take(slice(PERIOD))


def run_test(rows=ROWS, families=TESTED, density=1.0):
    return RunTest(rows, families, DEFAULT_WEIGHTS, periods(40, PERIOD, density))


def p_values(frames, test=None, scene=None):
    if scene is None:
        scene = np.arange(len(frames))
    return (test or run_test()).p_values(frames, scene)


def outcome(frames, is_known):
    scenes = scenes_of(ROWS)
    return run_test().run(ScaledBatch(frames, scenes, scenes.units(frames), is_known), 0.05, seed=0)


@pytest.mark.parametrize("length", [4, PERIOD, 7 * PERIOD])
def test_clean_runs_keep_the_promise(length):
    alarms = []
    for seed in range(20):
        test = run_test(normal_rows(40 * PERIOD, seed, PERIOD))
        new = normal_rows(20 * 7 * PERIOD, 100 + seed, PERIOD)
        for start in range(0, len(new), 7 * PERIOD):
            frames = new.take(slice(start, start + length))
            alarms.append(min(p_values(frames, test).values()) < 0.05)
    assert_rate(alarms)


@pytest.mark.parametrize("families", [TESTED, TESTED[::-1]], ids=["scores last", "scores first"])
@pytest.mark.parametrize("family", TESTED, ids=lambda family: family.name)
def test_only_the_family_that_changed_alarms(family, families):
    found = p_values(shifted(ONE_PERIOD, family.column, 10), run_test(families=families))
    assert [name for name, p in found.items() if p < 1e-3] == [family.name]


def test_a_low_score_is_no_drift():
    assert p_values(shifted(ONE_PERIOD, "faults", -10))["faults"] == 1


def test_one_odd_frame_does_not_carry_a_run():
    assert p_values(shifted(ONE_PERIOD, "faults", 50, where=5))["faults"] > 1e-3


def test_a_fault_in_an_eighth_of_a_batch_is_found():
    assert p_values(shifted(NEW, "faults", 8, where=slice(6, 12)))["faults"] < 1e-4


def test_a_held_scene_is_less_evidence_than_as_many_separate_frames():
    test, frames = (
        run_test(normal_rows(480, seed=0)),
        shifted(normal_rows(48, seed=1), "faults", 1.5),
    )
    assert p_values(frames, test)["faults"] < 1e-3
    assert p_values(frames, test, scene=np.zeros(48, int))["faults"] > 0.05


def test_rows_that_the_network_trained_on_do_not_calibrate_its_families():
    is_held_out = np.arange(len(ROWS)) // PERIOD % 2 == 0
    rows = ROWS.with_columns({"held_out": is_held_out})
    overfitted = shifted(rows, "embedding", 6, where=~is_held_out)
    frames = shifted(ONE_PERIOD, "embedding", 6)
    expected = p_values(frames, run_test(rows))["embedding"]
    assert expected < 0.05
    assert p_values(frames, run_test(overfitted))["embedding"] == expected


@pytest.mark.parametrize("n_rows, density, expected", [(480, 1, 60), (480, 0.5, 120), (16, 1, 4)])
def test_the_longest_run_is_an_eighth_of_the_feed_and_at_least_four(n_rows, density, expected):
    assert run_test(ROWS.take(slice(n_rows)), density=density).longest_run == expected


def test_the_evidence_is_the_new_frames_in_the_order_of_time():
    frames = NEW.take(slice(5)).with_columns({"time": np.array([5.0, 4, 3, 2, 1])})
    assert outcome(frames, is_known=np.arange(5) == 2).evidence.tolist() == [4, 3, 1, 0]


def test_frames_that_were_fitted_on_cannot_alarm():
    found = outcome(shifted(NEW, "faults", 10), is_known=np.ones(len(NEW), bool))
    assert not found.can_alarm
    assert set(found.p_values.values()) == {1}


@pytest.mark.parametrize(
    "keys, limit, expected",
    [
        ([[0] * 6], 8, {6: [0]}),
        ([[0] * 9], 3, {3: [0, 3, 6]}),
        ([[0] * 7], 5, {4: [0, 3]}),
        ([[0, 0, 0, 1, 1, 1], [4, 4, 5, 5, 5, 5]], 8, {2: [0], 1: [2], 3: [3]}),
    ],
    ids=["whole", "evenly", "overlapping", "where any key changes"],
)
def test_frames_are_cut_into_pieces(keys, limit, expected):
    found = _pieces([np.array(key) for key in keys], limit)
    assert {length: starts.tolist() for length, starts in found.items()} == expected
