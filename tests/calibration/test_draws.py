"""Held scenes, groups, copies and blank frames: one draw each, yet any frame can show a fault."""

import numpy as np
import pytest
from support import assert_rate, cifar10, held, needs_data, p_of, scenes
from support.classifiers import torch_classifier
from support.feeds import to_bytes

from abn_drift import ABNDrift, ABNDriftOnline, shifts
from abn_drift.networks import build_abn

pytestmark = pytest.mark.usefixtures("rough_causes")

RNG = np.random.default_rng(0)


@pytest.fixture(
    scope="module", params=["scenes", pytest.param("cifar10", marks=[needs_data, pytest.mark.slow])]
)
def x(request):
    return scenes(6000, 11)[0] if request.param == "scenes" else cifar10(6000)


def quick(x, **options):
    return ABNDrift(x, model=build_abn(x.shape[1:], 3, backend="pytorch"), verbose=0, **options)


@pytest.fixture(scope="module")
def fitted(x):
    return quick(x[:2000])


@pytest.fixture(scope="module")
def new(x):
    return x[2000:]


def first_alarm(cd, frames, ert=10_000, **options):
    data = ABNDriftOnline.from_detector(cd, ert).predict_many(frames, **options)["data"]
    return data["time"][data["is_drift"] > 0].min(initial=10**6)


@pytest.mark.parametrize(
    "fault",
    [
        ("blur", 2),
        *(pytest.param(f, marks=pytest.mark.slow) for f in [("noise", 25), ("jpeg", 15)]),
    ],
)
def test_a_still_scene_that_goes_wrong(fitted, new, fault):
    times, p_values = [], []
    for i in range(10):
        frames = held(new[i : i + 1], 420, i)
        frames[20:] = shifts.apply(frames[20:], *fault)
        times.append(first_alarm(fitted, frames))
        p_values.append(p_of(fitted, frames))
    assert min(times) > 20 and np.median(times) <= 25 and max(times) <= 120, times
    assert max(p_values) < 0.05


def test_healthy_held_scenes_and_groups_keep_the_promise(x, new):
    fitted, video, new = quick(held(x[:2000], 1)), held(new[:1500], 6), held(new, 1)
    signals = fitted.signals(video)
    assert_rate([p_of(fitted, signals.take(slice(i, i + 18))) < 0.05 for i in range(0, 9000, 18)])
    data = ABNDriftOnline.from_detector(fitted, 1000).predict_many(signals)["data"]
    assert np.count_nonzero(np.diff(data["is_drift"]) > 0) <= 9
    signals, groups = fitted.signals(new), np.arange(20) // 10
    batches = (signals.take(slice(i, i + 20)) for i in range(0, 4000, 20))
    assert_rate([p_of(fitted, batch, groups=groups) < 0.05 for batch in batches])


@pytest.mark.full_causes
def test_a_lens_covered_half_way_through(fitted, new):
    gradient = np.linspace(20, 60, new.shape[1])[:, None, None] + np.zeros(new.shape[1:])
    for clean in np.split(new[:500], 10):
        covered = to_bytes(gradient + RNG.normal(0, 2, clean.shape))
        data = fitted.predict(np.concatenate([clean, covered]))["data"]
        assert (data["is_drift"], data["status"]) == (1, "fault")


@pytest.mark.full_causes
@pytest.mark.parametrize("colour", [(200, 40, 40), (90, 90, 90)])
def test_a_painted_lens_with_a_black_frame_in_the_reference(x, new, colour):
    reference = x[:1000].copy()
    reference[500] = 0
    online = ABNDriftOnline.from_detector(quick(reference), 10_000)
    data = online.predict_many(to_bytes(colour + RNG.normal(0, 2, new[:50].shape)))["data"]
    assert data["status"][-1] == "fault" and online.explain().cause_kind == "local obstruction"


def test_black_frames_with_two_in_the_reference(x):
    for seed in range(3):
        reference = x[:300].copy()
        reference[[50, 200]] = 0
        assert quick(reference, seed=seed).predict(reference[:100] * 0)["data"]["is_drift"]


@pytest.mark.parametrize("noise", [0, 1])
def test_a_reference_that_holds_each_image_three_times(x, new, noise):
    def thrice(images):
        copies = np.tile(images, (3, 1, 1, 1))
        return to_bytes(copies + RNG.normal(0, noise, copies.shape))

    cd = quick(thrice(x[:600]))
    assert cd.calibration == "independent" and abs(cd.n_ref - 420) < 10
    assert_rate([p_of(cd, batch) < 0.05 for batch in np.split(thrice(new[:2000])[:2000], 40)])
    assert_rate([p_of(cd, thrice(batch)) < 0.05 for batch in np.split(new[:1200], 60)])


@pytest.mark.parametrize("in_reference", [False, True])
def test_one_of_twenty_cameras_is_blurred(fitted, x, new, in_reference):
    cd = quick(x[:2000], groups=np.arange(2000) % 20) if in_reference else fitted
    groups, found = np.arange(200) % 20, []
    for camera, batch in enumerate(np.split(new, 20)):
        found.append(p_of(cd, batch, groups=groups) < 0.05)
        batch = batch.copy()
        batch[groups == camera] = shifts.apply(batch[groups == camera], "blur", 1.5)
        assert p_of(cd, batch, groups=groups) < 0.05
    assert_rate(found)


def test_one_group_of_noisy_frames_online(fitted, new):
    one = {"groups": ["camera"] * 200}
    assert first_alarm(fitted, new[:200], **one) > 200
    assert first_alarm(fitted, shifts.apply(new[:200], "noise"), **one) <= 20


def test_groups_of_none_are_no_groups_and_one_image_is_no_reference(fitted, x, new):
    assert fitted.score(new[:30], groups=[None] * 30) == fitted.score(new[:30])
    assert quick(x[:100], groups=[None] * 100).n_ref == 70
    with pytest.raises(ValueError, match="2 or more for the reference, got 1"):
        quick(x[:1])


def test_power_falls_gradually_with_p_val(fitted, new):
    batches = np.split(new[:1000], 20)
    found = np.array([p_of(fitted, shifts.apply(b, "blur", 0.6, share=0.2)) for b in batches])
    counts = [int((found < level).sum()) for level in (0.01, 0.005, 1e-4, 1e-6)]
    assert counts[0] >= 18 and counts[1] >= counts[0] - 2 and counts[3] >= 3, counts


@pytest.mark.full_causes
def test_min_distance_does_not_hide_a_fault(fitted, new):
    cd = ABNDrift.from_config({**fitted.get_config(), "min_distance": 0.2})
    batch = new[:300].copy()
    batch[:39] = RNG.integers(0, 256, batch[:39].shape)
    data = cd.predict(batch)["data"]
    assert (data["is_drift"], data["status"]) == (0, "fault")
    assert "the fault in 300 images is below min_distance" in str(cd.explain(batch))


@pytest.mark.full_causes
@pytest.mark.parametrize("sigmas", [[2] * 12, np.linspace(0.2, 2, 40)], ids=["sudden", "slow"])
def test_a_fault_is_never_learnt_as_normal(x, new, sigmas):
    cd = quick(x[:1000], update_x_ref={"last": 300})
    batches = np.split(new, 40)
    found = [cd.predict(shifts.apply(b, "blur", s))["data"] for b, s in zip(batches, sigmas)]
    assert {(r["is_drift"], r["status"]) for r in found[-12:]} == {(1, "fault")}


def test_the_tested_classes_of_a_large_model_are_chosen_on_other_images():
    x = scenes(300, 0)[0]
    model = build_abn((16, 16, 3), 300, backend="pytorch")
    cd = ABNDrift(x, model=model, signals="paper", verbose=0)
    assert cd.n_ref == 210
    assert cd.predict(x[:5], return_probs=True)["data"]["probs_ref"].shape == (210, 64)


def test_another_detectors_signals_are_refused():
    x, model = scenes(60, 0)[0], torch_classifier()
    one, other = (ABNDrift(x, model=model, epochs=1, seed=seed, verbose=0) for seed in (0, 1))
    with pytest.raises(ValueError, match="got another's"):
        one.predict(other.signals(x))


@pytest.mark.full_causes
def test_a_fitted_frame_does_not_hide_the_rest_of_its_scene(fitted, x):
    known = x[np.flatnonzero(fitted._core.reference.is_known(fitted.signals(x[:20])))[:1]]
    frames = np.concatenate([known, shifts.apply(known.repeat(50, 0), "noise", 20)])
    assert fitted.predict(frames, groups=[1] * 51)["data"]["status"] == "fault"
    assert fitted.predict(frames)["data"]["status"] == "fault"
