"""Telling conditions apart, on hand-made rows."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.rows import normal_rows, numbered, shifted

from abn_drift.reference.reference import CONDITION
from abn_drift.reference.routing import Router, on_own_scales
from abn_drift.stats.whitening import Whitening


def router(*centres):
    """Return a router between conditions whose spectra are standard normal around these centres."""
    conditions = []
    for seed, centre in enumerate(centres):
        whitening = Whitening(np.full(6, centre, np.float32), np.ones(6, np.float32))
        scaler = SimpleNamespace(whitenings={"spectrum": whitening}, add_scores=lambda rows: rows)
        conditions.append(SimpleNamespace(rows=normal_rows(400, seed), scaler=scaler))
    return Router(conditions)


def images_around(centres):
    """Return an image around each of these centres, on the scale of the first condition."""
    return shifted(normal_rows(len(centres), seed=9), "spectrum", np.float32(centres)[:, None])


def test_each_image_is_routed_to_its_own_condition():
    three, truth = router(0, 5, -5), np.array([0, 1, 2, 2, 0, 1, 1, 0])
    positions = three.positions(images_around(np.take([0, 5, -5], truth)))
    assert three.route(positions).tolist() == truth.tolist()


def test_one_wild_column_does_not_decide():
    two, images = router(0, 10), images_around([0] * 20)
    images["spectrum"][:, 0] = 1e6
    assert not two.route(two.positions(images)).any()


def test_the_odds_carry_over_from_one_call_to_the_next():
    two = router(0, 0.5)
    positions = two.positions(images_around([0] * 30 + [0.5] * 30))
    log_odds = np.zeros(2)
    one_by_one = [two.route(position[None], log_odds)[0] for position in positions]
    assert one_by_one == two.route(positions).tolist()


@pytest.mark.parametrize("distance, expected", [(8, [True, False]), (0.2, [True, True])])
def test_an_image_could_be_from_another_condition_only_if_that_is_close(distance, expected):
    two = router(0, distance)
    assert two.possible(two.positions(images_around([0]))).tolist() == [expected]


def test_signals_move_between_scales_by_the_distance_of_the_centres():
    scaled = normal_rows(3, seed=9).with_columns({CONDITION: np.array([0, 1, 2])})
    moved = router(0, 5, -2).on_scale(scaled, 1)
    assert (moved["spectrum"] - scaled["spectrum"]).mean(1) == pytest.approx([-5, 0, -7], abs=1e-5)


def test_conditions_that_lie_far_apart_need_no_mixtures():
    two = router(0, 8)
    assert not list(two.mixtures(two.positions(images_around([0, 8] * 50)), seed=0))


def test_close_conditions_are_mixed_in_about_the_batchs_shares():
    two = router(0, 0.8)
    mixtures = list(two.mixtures(two.positions(images_around([0, 0.8, 0.8, 0.8] * 100)), seed=0))
    shares = [rows[CONDITION].mean() for _, rows in mixtures]
    assert np.median(shares) == pytest.approx(0.75, abs=0.1)
    assert {commonest for commonest, _ in mixtures} == {1}


def test_each_image_is_taken_from_the_scale_of_its_route():
    found = on_own_scales([numbered(0, 3), numbered(10, 13)], np.array([1, 0, 1]))
    assert found["number"].tolist() == [10, 1, 12]
