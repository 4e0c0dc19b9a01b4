"""A held scene, a group or a set of copies counts once, and yet any of its frames can show a fault."""

import numpy as np
import pytest
from support import assert_rate, held, p_of, scenes, slow
from support.detectors import alarms, batches, untrained
from support.feeds import to_bytes

from abn_drift import ABNDrift, ABNDriftOnline, shifts

X = scenes(400, seed=7)[0]


def first_alarm(online, frames, **options):
    """Return the time of the first alarm in a fresh stream, or infinity."""
    online.reset_state()
    data = online.predict_many(frames, **options)["data"]
    return min(data["time"][data["is_drift"] > 0], default=np.inf)


@pytest.fixture(scope="module")
def online(pictures_cd):
    return ABNDriftOnline.from_detector(pictures_cd, 10_000)


# Held scenes


@pytest.fixture(scope="module")
def video_cd(scene_cd):
    return ABNDrift(held(X[:200], 10), model=scene_cd.model, verbose=0)


def test_held_scenes_count_once_in_the_reference(video_cd):
    assert video_cd.n_ref == 140


def test_held_scenes_count_once_in_a_batch(video_cd):
    signals = video_cd.signals(held(X[200:], 10, seed=1))
    results = [video_cd.predict(batch)["data"] for batch in batches(signals, 50)]
    assert {result["n_counted"] for result in results} == {5}
    assert_rate([result["is_drift"] for result in results])


def test_a_fault_in_a_few_held_scenes_is_found(video_cd):
    blurred = held(shifts.apply(X[200:210], "blur"), 25, seed=1)
    assert video_cd.predict(blurred)["data"]["is_drift"]


@pytest.mark.parametrize(
    "kind, strength, n_scenes",
    [("blur", 2, 3), slow("blur", 2, 10), slow("noise", 25, 10), slow("jpeg", 15, 10)],
)
def test_a_still_scene_that_goes_wrong(pictures_cd, online, new_pictures, kind, strength, n_scenes):
    times = []
    for i in range(n_scenes):
        frames = held(new_pictures[i : i + 1], 420, seed=i)
        frames[20:] = shifts.apply(frames[20:], kind, strength)
        signals = pictures_cd.signals(frames)
        assert p_of(pictures_cd, signals) < 0.05
        times.append(first_alarm(online, signals.take(slice(120))))
    assert min(times) > 20
    assert np.median(times) <= 30
    assert max(times) <= 120


@pytest.mark.slow
def test_healthy_held_scenes_keep_the_promise(pictures, new_pictures):
    cd = untrained(held(pictures[:2000], 1))
    video = cd.signals(held(new_pictures[:1500], 6))
    assert_rate(alarms(cd, video, 18))
    is_drift = ABNDriftOnline.from_detector(cd, 1000).predict_many(video)["data"]["is_drift"]
    assert np.count_nonzero(np.diff(is_drift) > 0) <= len(video) / 1000


def test_a_fitted_frame_does_not_hide_the_rest_of_its_scene(pictures_cd, pictures):
    is_known = pictures_cd._core.reference.is_known(pictures_cd.signals(pictures[:20]))
    known = pictures[:20][is_known][:1]
    frames = np.concatenate([known, shifts.apply(known.repeat(50, 0), "noise", 20)])
    assert pictures_cd.predict(frames, groups=[1] * 51)["data"]["status"] == "fault"
    assert pictures_cd.predict(frames)["data"]["status"] == "fault"


def test_a_dark_feed_is_not_taken_for_one_scene(scene_cd):
    data = scene_cd.predict(held(np.full_like(X[:1], 4), 30))["data"]
    assert (data["is_drift"], data["n_counted"]) == (1, 30)


def belt_between_parts():
    shown = X[:120].copy()
    shown[1::4] = X[399]
    return shown


@pytest.mark.parametrize(
    "shown, n_frames",
    [pytest.param(belt_between_parts(), 10, id="a belt"), slow(X[:20], 60, id="few long scenes")],
)
def test_video_in_which_random_pairs_are_often_alike(scene_cd, shown, n_frames):
    video = held(shown, n_frames)
    old, new = np.split(video, [len(video) * 3 // 4])
    data = ABNDrift(old, model=scene_cd.model, p_val=1e-3, verbose=0).predict(new)["data"]
    assert (data["is_drift"], data["n_counted"]) == (0, len(shown) // 4)


@pytest.mark.parametrize("order", [np.random.default_rng(0).permutation(300), np.arange(300)])
def test_look_alike_parts_of_a_few_kinds_all_count(scene_cd, order):
    cd = ABNDrift(held(X[:3], 100)[order], model=scene_cd.model, verbose=0)
    assert cd.n_ref == 210
    assert cd.predict(held(X[:3], 10, seed=1))["data"]["n_counted"] == 30


# Copies


@pytest.mark.parametrize("noise", [slow(0), 1])
def test_a_reference_that_holds_each_image_three_times(pictures, new_pictures, noise):
    rng = np.random.default_rng(0)

    def thrice(images):
        copies = np.tile(images, (3, 1, 1, 1))
        return to_bytes(copies + rng.normal(0, noise, copies.shape))

    cd = untrained(thrice(pictures[:600]))
    assert cd.calibration == "independent"
    assert abs(cd.n_ref - 420) < 10
    assert_rate(alarms(cd, thrice(new_pictures[:2000])[:2000], 50))
    assert_rate([p_of(cd, thrice(batch)) < 0.05 for batch in np.split(new_pictures[:1200], 60)])


# Groups


def test_stated_groups_count_once_in_any_order(scene_cd):
    x, groups = np.tile(X[:8], (30, 1, 1, 1)), np.tile(np.arange(8), 30)
    assert p_of(scene_cd, x) < 1e-3
    data = scene_cd.predict(x, groups=groups)["data"]
    assert data["n_counted"] == 8
    assert data["p_val"] > 1e-3


def test_healthy_groups_keep_the_promise(pictures_cd, new_pictures):
    groups = np.arange(20) // 10
    clean = batches(pictures_cd.signals(new_pictures), len(groups))
    assert_rate([p_of(pictures_cd, batch, groups=groups) < 0.05 for batch in clean])


@pytest.mark.parametrize("in_reference, n_batches", [(False, 5), slow(False, 20), slow(True, 20)])
def test_one_of_twenty_cameras_is_blurred(
    pictures_cd, pictures, new_pictures, in_reference, n_batches
):
    cd = pictures_cd
    if in_reference:
        cd = untrained(pictures[:2000], groups=np.arange(2000) % 20)
    groups = np.arange(200) % 20
    false_alarms = []
    for camera, clean in enumerate(np.split(new_pictures, 20)[:n_batches]):
        false_alarms.append(p_of(cd, clean, groups=groups) < 0.05)
        batch = clean.copy()
        batch[groups == camera] = shifts.apply(batch[groups == camera], "blur", 1.5)
        assert p_of(cd, batch, groups=groups) < 0.05
    assert_rate(false_alarms)


def test_one_group_of_noisy_frames_online(online, new_pictures):
    frames, groups = new_pictures[:200], ["camera"] * 200
    assert first_alarm(online, frames, groups=groups) > 200
    assert first_alarm(online, shifts.apply(frames, "noise"), groups=groups) <= 20


def test_groups_of_none_are_no_groups(scene_cd):
    assert scene_cd.score(X[:30], groups=[None] * 30) == scene_cd.score(X[:30])
    assert untrained(X[:100], groups=[None] * 100).n_ref == 70
