"""Days and frames that are plainly odd are found among those that are to be learnt."""

import numpy as np
from support import scenes
from support.feeds import DAY, blurred, days
from support.mishaps import elsewhere, hourly, with_grey_nights

from abn_drift.images.times import DAY as SECONDS_A_DAY
from abn_drift.online.screening import find_oddities
from abn_drift.recording.encoders import with_view_signals


def oddities(cd, x):
    signals = with_view_signals(cd._core.encoder).observe(x, 64)
    timed = signals.with_columns({"time": hourly(np.arange(len(x)))})
    return find_oddities(timed, cd._core.reference.scaler.shape)


def test_healthy_days_and_nights_are_all_kept(camera):
    assert not oddities(camera, with_grey_nights(days(14, 1))).is_odd.any()


def test_three_blurred_days_of_fourteen_are_named(camera):
    x = days(14, 1)
    x[4 * DAY : 7 * DAY] = blurred(x[4 * DAY : 7 * DAY], 3)
    found = oddities(camera, x)
    assert [day / SECONDS_A_DAY for day in found.days] == [4, 5, 6]
    assert found.is_odd.sum() == 3 * DAY


def test_single_frames_of_something_else_are_found(camera):
    x = days(14, 1)
    x[[20, 77]] = elsewhere(x[[20, 77]])
    assert oddities(camera, x).frames.tolist() == [20, 77]


def test_without_a_fixed_view_nothing_is_odd(scene_cd):
    assert not oddities(scene_cd, scenes(120, 1)[0]).is_odd.any()
