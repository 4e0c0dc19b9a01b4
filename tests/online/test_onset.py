"""When a fault began, from hand-made probabilities."""

from types import SimpleNamespace

import numpy as np
import pytest

from abn_drift.online.onset import onset
from abn_drift.table import Table

# Its probabilities of "clean" and of one fault are read from the frames' column "faulty".
REFERENCE = SimpleNamespace(
    scale=lambda frames: frames,
    diagnoser=SimpleNamespace(
        is_fault=np.array([False, True]),
        chances=lambda frames: np.column_stack([1 - frames["faulty"], frames["faulty"]]),
    ),
)


def frames(faulty, **columns):
    """Return frames that come ten seconds apart, from the time 0 on."""
    return Table({"faulty": np.array(faulty), "time": 10.0 * np.arange(len(faulty)), **columns})


def onset_of(found, window=12, since=4, is_moved=False):
    return onset(REFERENCE, found, window, since, is_moved)


@pytest.mark.parametrize("start", [14, 20, 25])
def test_a_fault_began_where_its_probability_steps_up(start):
    noise = np.random.default_rng(0).uniform(0, 0.2, 30)
    assert onset_of(frames(noise + 0.7 * (np.arange(30) >= start))) == 10 * start


def test_a_step_before_the_window_is_put_at_its_start():
    assert onset_of(frames([0.0] * 5 + [1.0] * 25)) == 10 * 14


def test_with_no_step_it_began_in_the_longest_gap():
    times = 10.0 * np.arange(30) + 1000 * (np.arange(30) >= 18)
    assert onset_of(frames([0.5] * 30, time=times)) == times[18]


def test_a_move_began_where_the_view_stopped_matching():
    registration = np.zeros((30, 4))
    registration[:17, 0] = 0.9
    found = frames([0.0] * 22 + [1.0] * 8, registration=registration)
    assert onset_of(found, is_moved=True) == 170
    assert onset_of(found, is_moved=False) == 220


def test_an_onset_before_the_kept_frames_is_extrapolated():
    assert onset_of(frames([1.0] * 10), window=12, since=10) == -120
