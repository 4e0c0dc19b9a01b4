"""Kinds of light, among hand-made points."""

import numpy as np

from abn_drift.view.clustering import find_lights

DAYS = np.arange(120) // 12
IS_NIGHT = np.arange(120) % 12 >= 8


def lights(offsets, period=DAYS, min_frames=10):
    points = np.random.default_rng(0).normal(0, 0.1, (120, 5))
    points[:, 0] += offsets
    return find_lights(points, period, min_frames)


def test_day_and_night_are_two_lights():
    found = lights(-2.0 * IS_NIGHT)
    assert np.array_equal(found == found[-1], IS_NIGHT)


def test_a_small_difference_makes_no_light():
    assert not lights(0.3 * IS_NIGHT).any()


def test_what_is_seen_on_a_few_days_only_is_no_light():
    found = lights(2.0 * (DAYS < 2))
    for light in np.unique(found):
        assert len(np.unique(DAYS[found == light])) >= 4


def test_no_light_has_too_few_frames():
    assert np.bincount(lights(5.0 * (np.arange(120) % 24 == 0))).min() >= 10
