"""The windows follow a feed's own rate and period."""

import numpy as np
import pytest
from support.rows import periods

from abn_drift.calibration.independent import Independent
from abn_drift.calibration.periodic import Periodic
from abn_drift.images.times import DAY
from abn_drift.online.pace import Pace


def pace_of(times, is_file=False):
    pace = Pace()
    for time in times:
        pace.advance(float(time), is_file)
    return pace


@pytest.mark.parametrize(
    "gap, frames_per_period, seconds",
    [(3600, 12, DAY), (1, 86400, DAY), (1, 12, 120), (1, 600, 600), (DAY, 3, 8 * DAY)],
    ids=["time-lapse", "stream", "clip", "lots", "daily"],
)
def test_the_period_is_the_references_but_at_least_two_minutes_and_eight_frames(
    gap, frames_per_period, seconds
):
    calibration = Periodic(periods(10, frames_per_period))
    assert pace_of(gap * np.arange(50)).period(calibration) == pytest.approx(seconds, rel=0.02)


def test_the_period_of_separate_images_holds_enough_for_a_condition():
    assert pace_of(10 * np.arange(50)).period(Independent()) >= 10 * Independent.min_accepted


def test_a_feed_that_is_being_learnt_has_the_period_of_a_day():
    assert pace_of(np.arange(50)).period(None) == DAY


@pytest.mark.parametrize("gap, seconds", [(0.04, 60), (1, 60), (30, 240), (3600, None)])
def test_only_a_fast_feed_has_a_quick_window(gap, seconds):
    assert pace_of(gap * np.arange(50)).quick_window == seconds


def test_the_clock_runs_on_for_files_that_were_copied_together():
    assert pace_of(np.zeros(25), is_file=True).clock == 120


def test_a_long_outage_hardly_changes_the_rate():
    times = 3600 * np.arange(100) + 100 * DAY * (np.arange(100) > 50)
    assert pace_of(times).gap < 1.2 * 3600
