"""When a change began, from hand-made evidence."""

import numpy as np
import pytest

from abn_drift.online.onset import first_changed


@pytest.mark.parametrize("start", [0, 5, 14, 20])
def test_a_change_began_where_its_evidence_steps_up(start):
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, 30)
    assert first_changed(noise + (np.arange(30) >= start), n_changed=10) == start


def test_a_change_that_shows_only_at_night_began_on_its_first_night():
    night_and_day = [1.0] * 4 + [0.0] * 8
    assert first_changed(np.array([0.0] * 12 + night_and_day * 2), n_changed=12) == 12


def test_one_odd_frame_long_before_does_not_move_the_start():
    assert first_changed(np.array([0.0, 1.0] + [0.0] * 10 + [1.0] * 12), n_changed=12) == 12
