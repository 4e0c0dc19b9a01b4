"""Synthetic periods for a newly accepted condition."""

import numpy as np
import pytest
from support.rows import normal_rows, shifted

from abn_drift.calibration.synthetic import synthesize_rows

PERIOD = 20


def add_scores(rows):
    return rows.with_columns(
        {"faults": rows["spectrum"][:, :2], "scores": rows["embedding"][:, :2]}
    )


ORIGINAL = add_scores(normal_rows(2000, seed=0, period=PERIOD))
NEW = shifted(normal_rows(PERIOD, seed=1, period=PERIOD), "spectrum", 10)


def synthesize(new, original=ORIGINAL):
    return synthesize_rows(original, add_scores(new), add_scores, np.random.default_rng(0))


def with_spread(rows, factor):
    mean = rows["spectrum"].mean(0)
    return rows.with_columns({"spectrum": mean + factor * (rows["spectrum"] - mean)})


def spread_within_periods(values):
    return np.sqrt(values.reshape(-1, PERIOD, values.shape[1]).var(1).mean(0))


@pytest.mark.parametrize("name", ["spectrum", "faults"])
def test_the_rows_lie_around_the_new_images(name):
    assert synthesize(NEW)[name].mean(0) == pytest.approx(add_scores(NEW)[name].mean(0), abs=0.3)


def test_periods_differ_as_one_of_the_original_does_from_another():
    """Later images will be centred on one period, whose own deviation doubles the variance."""
    rows = synthesize(with_spread(NEW, 0.1))
    before, after = (t["spectrum"].reshape(-1, PERIOD, 6).mean(1).var() for t in (ORIGINAL, rows))
    after -= NEW["spectrum"].mean(0).var()
    assert after == pytest.approx(2 * before, rel=0.25)


def test_steady_images_do_not_narrow_the_rows():
    found = spread_within_periods(synthesize(with_spread(NEW, 0.1))["spectrum"])
    assert found == pytest.approx(spread_within_periods(ORIGINAL["spectrum"]), rel=1e-3)


def test_images_that_vary_more_widen_the_rows():
    new = with_spread(NEW, 5)
    found = spread_within_periods(synthesize(new)["spectrum"])
    assert (found >= 0.99 * new["spectrum"].std(0)).all()


def test_the_rows_say_which_of_the_original_were_held_out():
    is_held_out = np.arange(2000) % 40 < 20
    rows = synthesize(NEW, ORIGINAL.with_columns({"held_out": is_held_out}))
    assert rows["held_out"].tolist() == is_held_out.tolist()


def test_the_rows_stand_for_the_new_images():
    assert set(synthesize(NEW)["digest"]) == set(NEW["digest"])


@pytest.mark.parametrize(
    "n_original, n_new, expected", [(1, 10, 1), (10, 50, 10), (4100, 10, 4000)]
)
def test_any_sizes_give_a_bounded_number_of_finite_rows(n_original, n_new, expected):
    rows = synthesize(normal_rows(n_new, seed=1), add_scores(normal_rows(n_original, seed=0)))
    assert len(rows) == expected
    assert np.isfinite(rows["spectrum"]).all()
    assert np.isfinite(rows["faults"]).all()
