"""The calibration of images that come in periods, on hand-made periods and tables."""

import numpy as np
import pytest
from support.rows import normal_rows, numbered, periods, scenes_of

from abn_drift.calibration.base import Arrangement
from abn_drift.calibration.independent import Independent
from abn_drift.calibration.periodic import Periodic

LENGTH = 5
PERIODIC = Periodic(periods(20, LENGTH))
SCENES = scenes_of(normal_rows(100, seed=0))


def split(count, share=0.5, max_training=10_000):
    """Split `count` periods whose images were given shuffled. Return each image's period too."""
    order = np.random.default_rng(0).permutation(count * LENGTH)
    period = np.argsort(order) // LENGTH
    arrangement = Arrangement(PERIODIC, order, period)
    classes = np.zeros(len(order), int)
    return PERIODIC.split(arrangement, classes, share, max_training, None, seed=0), period


@pytest.mark.parametrize("count", [2, 5, 8, 23])
def test_every_image_is_one_row_and_the_periods_are_in_order(count):
    found, period = split(count)
    assert sorted(found.rows) == list(range(count * LENGTH))
    assert period[found.rows].tolist() == np.arange(count).repeat(LENGTH).tolist()


@pytest.mark.parametrize("count", [2, 5, 8, 23])
def test_no_fold_scales_a_period_that_it_was_fitted_on(count):
    found, period = split(count)
    for fold in found.folds:
        assert len(fold.whitened_on)
        assert not set(period[fold.scaled]) & {
            *period[fold.whitened_on],
            *period[fold.simulated_on],
        }


@pytest.mark.parametrize("count, distance", [(7, 1), (8, 2)])
def test_neighbouring_periods_are_left_out_where_they_can_be_spared(count, distance):
    found, period = split(count)
    for fold in found.folds[:-1]:
        assert np.abs(period[fold.scaled, None] - period[fold.whitened_on]).min() == distance


def test_new_images_get_a_fit_to_all_the_periods():
    last = split(20)[0].folds[-1]
    assert sorted(last.whitened_on) == sorted(last.simulated_on) == list(range(100))


@pytest.mark.parametrize(
    "share, max_training, expected", [(0.5, 1000, 10), (0.5, 20, 4), (0.99, 1000, 19), (0, 1000, 0)]
)
def test_the_network_trains_on_whole_periods_and_never_on_all(share, max_training, expected):
    found, period = split(20, share, max_training)
    _, sizes = np.unique(period[found.training], return_counts=True)
    assert sizes.tolist() == [LENGTH] * expected


def test_one_period_is_refused():
    with pytest.raises(ValueError, match="2 or more for the reference, got 1"):
        split(1)


def test_the_standard_error_is_the_spread_of_a_new_periods_mean():
    """The periods' own half of the variance does not average out: sqrt(1 / 2 + 1 / 40) = 0.72."""
    old, new = (normal_rows(n, seed=n, period=20)["spectrum"] for n in (4000, 20))
    assert PERIODIC.standard_error(old, new) == pytest.approx([0.72] * 6, rel=0.3)


def test_the_standard_error_is_never_under_that_of_independent_images():
    old = np.tile([[-1.0], [1.0]], (50, 1))
    assert PERIODIC.standard_error(old, old[:10]) == Independent().standard_error(old, old[:10])


def test_a_new_condition_takes_every_frame_in_the_order_of_time():
    signals = normal_rows(4, seed=1).with_columns({"time": np.array([30.0, 10, 40, 20])})
    assert PERIODIC.select(signals, SCENES, np.random.default_rng(0)).tolist() == [1, 3, 0, 2]


def test_every_frame_of_a_held_scene_may_become_a_row():
    signals = normal_rows(2, seed=1).take([0, 0, 0, 1])
    assert PERIODIC.distinct(signals, SCENES).tolist() == [0, 1, 2, 3]


def test_a_reservoir_takes_whole_periods():
    merged = PERIODIC.merge_reservoir(numbered(0, 100), 100, numbered(100, 200), 100, seed=0)
    kept, sizes = np.unique(merged["number"] // LENGTH, return_counts=True)
    assert sizes.tolist() == [LENGTH] * 20
    assert kept.min() < 20 <= kept.max()


def test_a_reference_that_loses_most_of_its_rows_becomes_too_short():
    smaller = PERIODIC.resized(100, 15)
    assert smaller.periods.count == 3
    assert smaller.is_too_short
    assert not PERIODIC.is_too_short


def test_thinning_spaces_the_rows_and_keeps_the_span_in_frames():
    thinned = PERIODIC.thinned(2).thinned(3)
    assert (thinned.spacing, thinned.span) == (6, LENGTH)


@pytest.mark.parametrize("n_images, count", [(3, 1), (15, 3), (5000, 50)])
def test_accepted_images_are_cut_into_periods(n_images, count):
    parts = PERIODIC.cut_into_periods(n_images)
    assert len(parts) == count
    assert np.concatenate(parts).tolist() == list(range(n_images))


def test_a_condition_of_under_four_periods_gets_a_caution():
    assert "Accept 4 or more" in PERIODIC.caution_for_condition(4 * LENGTH - 1)
    assert PERIODIC.caution_for_condition(4 * LENGTH) is None


def rate_of_small_p_values(calibration, share_of_period, n_periods=10, length=30):
    """Return how often a healthy image gets p <= 0.02, over many references and later periods."""
    rng = np.random.default_rng(0)

    def scores(count):
        of_periods = share_of_period**0.5 * rng.normal(size=count).repeat(length)
        return of_periods + (1 - share_of_period) ** 0.5 * rng.normal(size=count * length)

    p_values = [calibration.instance_p_values(scores(n_periods), scores(20), 0) for _ in range(300)]
    return np.mean(np.array(p_values) <= 0.02)


@pytest.mark.parametrize("share_of_period", [0, 0.2, 0.5, 0.9])
def test_single_images_p_values_hold_however_alike_those_of_a_period_are(share_of_period):
    assert rate_of_small_p_values(Periodic(periods(10, 30)), share_of_period) < 0.022


def test_plain_ranks_would_not_hold_against_periods():
    assert rate_of_small_p_values(Independent(), share_of_period=0.9) > 0.04


def test_periods_that_are_no_more_alike_cost_single_images_little():
    assert rate_of_small_p_values(Periodic(periods(10, 30)), share_of_period=0) > 0.012
