"""Scenes, copies and frozen feeds, on pictures of random noise."""

import numpy as np
import pytest
from support import held

from abn_drift.calibration.fingerprints import few_kinds
from abn_drift.calibration.frozen import FROZEN_RUN, Position
from abn_drift.calibration.scenes import Scenes
from abn_drift.images.labels import UNKNOWN
from abn_drift.signals.identity import identify
from abn_drift.table import Table


def pictures(n, seed):
    return np.random.default_rng(seed).integers(256, size=(n, 16, 16, 1), dtype=np.uint8)


def signals(images, groups=None):
    groups = np.full(len(images), UNKNOWN) if groups is None else np.array(groups)
    return Table({**identify({"pixels": images}), "group": groups})


def fitted(images):
    return Scenes.fit(signals(images), classes=0, seed=0)


def with_clock(images):
    """Each frame gets another value in one corner."""
    images = images.copy()
    images[:, 0, 0, 0] = np.arange(len(images))
    return images


def frozen_for(scenes, images):
    return scenes.follow(signals(images), Position())[1].tolist()


REFERENCE = pictures(100, seed=0)
NEW = pictures(6, seed=1)


@pytest.fixture(scope="module")
def scenes():
    return fitted(REFERENCE)


def test_unrelated_images_are_a_unit_each(scenes):
    assert scenes.units(signals(NEW)).representatives.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_held_scene_is_one_unit_and_its_first_frame_counts(scenes):
    units = scenes.units(signals(held(NEW[:3], [3, 1, 2])))
    assert units.of_image.tolist() == [0, 0, 0, 1, 2, 2]
    assert units.representatives.tolist() == [0, 3, 4]


def test_a_stated_group_is_one_unit(scenes):
    units = scenes.units(signals(NEW, groups=[7, 8, 7, 9, 8, 7]))
    assert units.of_image.tolist() == [0, 1, 0, 2, 1, 0]


def test_the_same_image_stands_for_a_group_in_any_order(scenes):
    (forwards,) = scenes.units(signals(NEW, groups=[7] * 6)).representatives
    (backwards,) = scenes.units(signals(NEW[::-1], groups=[7] * 6)).representatives
    assert forwards == 5 - backwards


def test_a_scene_that_spans_two_groups_joins_them(scenes):
    units = scenes.units(signals(held(NEW[:4], [1, 2, 1, 1]), groups=[7, 7, 8, 8, 9]))
    assert units.of_image.tolist() == [0, 0, 0, 0, 1]


def test_a_dark_feed_is_not_one_long_scene(scenes):
    assert scenes.numbers(signals(NEW // 6)).tolist() == [0, 1, 2, 3, 4, 5]


def test_blank_frames_each_count(scenes):
    assert len(scenes.units(signals(np.zeros_like(NEW)), copies=True).representatives) == 6


@pytest.mark.parametrize("noise", [0, 1.5])
def test_exact_and_near_copies_point_to_their_original(scenes, noise):
    images = held(NEW[[0, 1, 0, 2, 1]], 1, noise=noise)
    assert scenes.originals(signals(images)).tolist() == [0, 1, 0, 3, 1]


@pytest.mark.parametrize("copies, n_units", [(False, 3), (True, 2)])
def test_copies_are_joined_on_request(scenes, copies, n_units):
    assert len(scenes.units(signals(NEW[[0, 1, 0]]), copies=copies).representatives) == n_units


def test_copies_are_always_joined_if_the_reference_has_some():
    scenes = fitted(np.concatenate([REFERENCE, REFERENCE[:10]]))
    assert len(scenes.units(signals(NEW[[0, 1, 0]])).representatives) == 2


def test_a_reference_of_a_few_pictures_has_no_copies():
    assert fitted(REFERENCE[np.arange(100) % 3]).copy_radius is None


def test_a_feed_is_frozen_from_the_fifth_identical_frame(scenes):
    assert frozen_for(scenes, NEW[[0, 0, 0, 0, 0, 0, 1]]) == [0, 0, 0, 0, 5, 6, 0]


def test_a_still_scene_with_sensor_noise_is_not_frozen(scenes):
    assert not scenes.units(signals(held(NEW[:1], 20))).frozen


def test_a_ticking_clock_does_not_hide_a_frozen_feed(scenes):
    assert scenes.units(signals(with_clock(NEW[[0] * FROZEN_RUN]))).frozen


def test_small_changes_are_not_frozen_if_the_reference_has_them_too():
    scenes = fitted(with_clock(REFERENCE.repeat(2, 0)))
    assert not scenes.units(signals(with_clock(NEW[[0] * 20]))).frozen


def test_a_reference_that_repeats_its_frames_allows_three_times_as_many():
    assert fitted(REFERENCE.repeat(4, 0)).frozen_run == 12


def test_a_picture_that_is_common_in_the_reference_may_stand_longer():
    reference = REFERENCE.copy()
    reference[::25] = NEW[0]
    assert frozen_for(fitted(reference), NEW[[0] * 12]) == [0] * 11 + [12]


def test_following_frame_by_frame_equals_following_at_once(scenes):
    frames = signals(np.concatenate([held(NEW[:2], 3), NEW[[3] * 7]]))
    position = Position()
    steps = []
    for index in range(len(frames)):
        (starts_scene,), (frozen,), position = scenes.follow(frames.take([index]), position)
        steps.append((starts_scene, frozen))
    assert steps == list(zip(*scenes.follow(frames, Position())[:2]))


def test_a_few_runs_of_alike_images_are_kinds():
    kinds = few_kinds(signals(held(NEW[:3], 20)), seed=0)
    np.testing.assert_array_equal(kinds, np.repeat([0, 1, 2], 20))


@pytest.mark.parametrize("frames", [1, 5], ids=["unrelated", "video"])
def test_many_runs_are_no_kinds(frames):
    assert few_kinds(signals(held(REFERENCE, frames)), seed=0) is None
