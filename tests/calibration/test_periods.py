"""What a reference's periods imply, and the real order of images."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.rows import normal_rows, periods, scenes_of

from abn_drift.calibration.periods import number_streaks, real_order
from abn_drift.images import times

SCENES = scenes_of(normal_rows(100, seed=0))


@pytest.mark.parametrize(
    "count, words",
    [(3, "without an alarm is unknown.*Add 5 more.* 60 images"), (6, "faint faults.*Add 2 more")],
)
def test_too_few_periods_say_what_follows_and_how_many_more_are_needed(count, words):
    assert re.search(words, periods(count, 12).shortfall)


def test_eight_periods_are_enough():
    assert periods(8, 12).shortfall is None


def test_a_scene_or_a_group_longer_than_the_references_is_compared_with_shorter_runs():
    days = replace(periods(20, 12), scene=2, longest_scene=5)
    scene_lengths, group_lengths = np.array([5, 6, 1, 1, 6]), np.array([1, 1, 12, 13, 13])
    found = days.max_comparable_length(scene_lengths, group_lengths)
    assert found.tolist() == [np.inf, 2, np.inf, 12, 2]


def test_a_copy_stays_in_the_order_only_if_it_follows_its_original():
    signals = normal_rows(3, seed=1).take([0, 0, 1, 0, 2])
    assert real_order(signals, SCENES).tolist() == [0, 1, 2, 4]


def test_streaks_are_numbered():
    assert number_streaks(np.array([7, 7, 2, 7])).tolist() == [0, 0, 1, 2]


def test_a_day_follows_the_times_own_zone():
    found = times.stated(["2024-05-01T15:00-08:00", "2024-05-01T17:00-08:00", "2024-05-01"], 3)
    assert list((found - found[2]) / 3600) == [15, 17, 0]
