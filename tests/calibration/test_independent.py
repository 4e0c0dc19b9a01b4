"""The calibration of independent images, on hand-made units and tables."""

import numpy as np
import pytest
from support.rows import normal_rows, numbered, scenes_of

from abn_drift.calibration.base import Arrangement
from abn_drift.calibration.independent import Independent

INDEPENDENT = Independent()
SCENES = scenes_of(normal_rows(100, seed=0))


def split(unit, classes=None, share=0.3, max_training=10_000, sampled=None, seed=0):
    """Split images that belong to these units. The first image of each represents it."""
    _, representatives = np.unique(unit, return_index=True)
    arrangement = Arrangement(INDEPENDENT, representatives, unit)
    if classes is None:
        classes = np.zeros(len(unit), int)
    return INDEPENDENT.split(arrangement, classes, share, max_training, sampled, seed)


@pytest.mark.parametrize("sampled", [None, np.arange(0, 1200, 7)], ids=["all", "a sample"])
def test_nothing_is_learnt_from_the_unit_of_a_row(sampled):
    unit = np.arange(1200) % 400
    found = split(unit, sampled=sampled)
    (fold,) = found.folds
    learnt_from = np.concatenate([found.training, fold.whitened_on, fold.simulated_on])
    assert not set(unit[learnt_from]) & set(unit[found.rows])
    assert found.is_held_out


def test_a_unit_trains_with_all_its_images_or_gives_one_row():
    unit = np.arange(300) // 3
    found = split(unit)
    assert np.bincount(unit[found.training]).tolist().count(3) == 30
    assert len(found.rows) == len(set(unit[found.rows])) == 70


def test_each_class_trains_in_proportion():
    classes = np.repeat([0, 1, 2], [10, 30, 60])
    found = split(np.arange(100), classes)
    assert np.bincount(classes[found.training]).tolist() == [3, 9, 18]


def test_no_more_than_the_most_images_train():
    assert len(split(np.arange(100), max_training=12).training) == 12


def test_the_seed_decides_the_split():
    first, again, other = (split(np.arange(100), seed=seed).rows.tolist() for seed in (0, 0, 1))
    assert first == again
    assert set(first) != set(other)


def test_with_nothing_to_train_every_unit_is_a_row_and_no_test_may_use_the_fit():
    found = split(np.arange(50), share=0)
    assert sorted(found.rows) == list(range(50))
    assert not found.is_held_out


def test_the_rows_give_up_a_twentieth_where_few_images_are_sampled():
    sampled = np.arange(0, 1000, 10)
    (fold,) = split(np.arange(1000), sampled=sampled).folds
    (whole,) = split(np.arange(1000)).folds
    spared = np.setdiff1d(whole.scaled, fold.scaled)
    assert len(spared) == 700 // 20
    assert np.isin(spared, np.intersect1d(sampled, fold.simulated_on)).all()


def test_a_split_that_leaves_one_row_is_refused():
    with pytest.raises(ValueError, match=r"2 or more for the reference, got 2 \(of 40;"):
        split(np.arange(40) % 2)


def test_the_standard_error_is_that_of_two_independent_means():
    old, new = np.tile([[-2.0], [2.0]], (10, 1)), np.tile([[-2.0], [2.0]], (2, 1))
    assert INDEPENDENT.standard_error(old, new) == pytest.approx([2 * np.sqrt(1 / 20 + 1 / 4)])


def test_a_new_condition_takes_one_image_of_each_scene_and_of_each_set_of_copies():
    picture = np.array([0, 0, 0, 1, 2, 2, 3, 1])
    signals = normal_rows(4, seed=1).take(picture)
    selected = INDEPENDENT.select(signals, SCENES, np.random.default_rng(0))
    assert sorted(picture[selected]) == [0, 1, 2, 3]


def test_one_image_of_each_group_may_become_a_row():
    group = np.array([5, 6, 5, 7, 6, 5])
    signals = normal_rows(6, seed=1).with_columns({"group": group})
    assert sorted(group[INDEPENDENT.distinct(signals, SCENES)]) == [5, 6, 7]


def test_rows_are_shuffled():
    order = INDEPENDENT.in_row_order(np.arange(200), np.random.default_rng(0))
    assert sorted(order) == list(range(200))
    assert abs(np.corrcoef(order, np.arange(200))[0, 1]) < 0.3


def test_the_images_that_centre_a_condition_are_not_its_rows():
    rows = INDEPENDENT.rows_of_condition(None, numbered(0, 50), None, np.random.default_rng(0))
    assert INDEPENDENT.n_centring(50) == 10
    assert rows["number"].tolist() == list(range(10, 50))


def test_a_reservoir_takes_single_rows():
    merged = INDEPENDENT.merge_reservoir(numbered(0, 100), 100, numbered(100, 200), 100, seed=0)
    assert len(merged) == 100
    assert np.count_nonzero(np.diff(merged["number"]) > 1) > 25
