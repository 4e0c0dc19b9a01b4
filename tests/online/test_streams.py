"""The online detector, and video for both detectors."""

import numpy as np
import pytest
from alibi_detect import saving as host
from support import assert_rate, digits, held, python, scenes
from support.feeds import days

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts

X = scenes(400, seed=7)[0]


@pytest.fixture(scope="module")
def fitted(scene_cd):
    return ABNDriftOnline.from_detector(scene_cd, ert=1e6, window_size=50)


@pytest.fixture
def online(fitted):
    fitted.reset_state()
    return fitted


@pytest.mark.parametrize("m, ert, most", [(30, 20, np.inf), (300, 50, np.inf), (2500, 30, 1.5)])
def test_the_mean_run_length_over_references_is_at_least_ert(scene_cd, scene_pool, m, ert, most):
    cd, rng, lengths = ABNDrift.from_config(scene_cd.get_config()), np.random.default_rng(m), []
    for _ in range(6):
        old, new = np.split(rng.permutation(len(scene_pool)), [m])
        cd.set_reference(scene_pool.take(old))
        online = ABNDriftOnline.from_detector(cd, ert, window_size=1)
        for _ in range(25):
            online.reset_state()
            alarms = online.predict_many(scene_pool.take(rng.permutation(new)[: 6 * ert]))["data"]
            lengths.append(next(iter(alarms["time"][alarms["is_drift"] > 0]), 6 * ert))
    assert ert <= np.mean(lengths) + 2 * np.std(lengths) / np.sqrt(len(lengths))
    assert np.mean(lengths) <= most * ert


def test_an_alarm_says_what_fired_and_when_it_began(online):
    frames = np.concatenate([X[:150], shifts.apply(X[150:170], "blur")])
    results = [online.predict(frame) for frame in frames]
    first = next(r["data"] for r in results if r["data"]["is_drift"])
    assert 151 <= first["time"] <= 156 and 145 <= first["change_time"] <= 152
    assert first["test_stat"] > first["threshold"] and first["family"] in first["families"]
    assert results[0]["meta"]["online"] and first["ert"] == 1e6
    explanation = online.explain()
    assert explanation.cause_kind == "blur" and explanation.n_images <= 26
    online.reset_state()
    many = online.predict_many(frames)["data"]
    np.testing.assert_allclose(
        many["test_stat"], [r["data"]["test_stat"] for r in results], rtol=0.05
    )


def test_it_takes_the_batch_detectors_arguments(backend):
    x, y = digits("reference")
    online = ABNDriftOnline(x, 100, backend=backend, y_ref=y, epochs=1, signals="paper", verbose=0)
    assert online.predict_many(255 - digits("new")[0][:40])["data"]["is_drift"].any()
    with pytest.raises(TypeError, match="p_val"):
        ABNDriftOnline(x, 100, p_val=0.1)


@pytest.mark.parametrize(
    "x, message", [(X[:5], "batch of 5"), (list(X[:5]), "batch of 5"), (X[0] * np.nan, "NaN")]
)
def test_bad_frames_change_nothing(online, x, message):
    with pytest.raises(ValueError, match=message):
        online.predict(x)
    assert online.t == 0


def test_the_state_does_not_grow(online, scene_pool, tmp_path):
    sizes = []
    for part in (slice(100), slice(100, 5000)):
        online.predict_many(scene_pool.take(part))
        online.save_state(tmp_path)
        sizes.append(next(tmp_path.iterdir()).stat().st_size)
    assert sizes[1] < sizes[0] + 100


def test_a_new_process_continues_exactly(online, tmp_path):
    frames = held(np.concatenate([X[:20], shifts.apply(X[20:30], "noise")]), 3)
    online.predict_many(frames[:31])
    host.save_detector(online, tmp_path)
    online.predict_many(frames[31:62])
    online.save_state(tmp_path / "state")
    np.save(tmp_path / "rest.npy", frames[62:])
    expected = {
        k: np.asarray(v).tolist() for k, v in online.predict_many(frames[62:])["data"].items()
    }
    code = """
import abn_drift, numpy as np
from alibi_detect.saving import load_detector
cd = load_detector(sys.argv[1])
data = cd.predict_many(sys.argv[1] + "/rest.npy")["data"]
print({k: np.asarray(v).tolist() for k, v in data.items()}, cd.explain().cause)
"""
    assert (
        python(code, tmp_path, without=["tensorflow"]).strip()
        == f"{expected} {online.explain().cause}"
    )


def test_another_detectors_state_is_refused(online, scene_cd, tmp_path):
    ABNDriftOnline.from_detector(scene_cd, 1e7).save_state(tmp_path)
    with pytest.raises(FileNotFoundError, match="belongs to"):
        online.load_state(tmp_path)


@pytest.mark.parametrize("kind", ["scene_cd", "camera"])
def test_an_accepted_condition_is_quiet_and_is_saved(request, kind, tmp_path):
    cd = request.getfixturevalue(kind)
    online = ABNDriftOnline.from_detector(cd, 1e5)
    old = X if kind == "scene_cd" else days(12, seed=5)
    new, later = np.array_split(old // 2, 2)
    assert online.predict_many(new)["data"]["is_drift"][-1]
    save_detector(online, tmp_path)
    with pytest.raises(ValueError, match="Pass more images"):
        online.accept(new[:3])
    assert online.t == len(new)
    online.accept(new)
    assert online.t == 0 and cd.predict(later)["data"]["is_drift"]
    assert not online.predict_many(later)["data"]["is_drift"].any()
    save_detector(online, tmp_path)
    loaded, rest = (
        load_detector(tmp_path),
        np.concatenate([old[:40], shifts.apply(old[40:80], "noise")]),
    )
    expected, found = (each.predict_many(rest)["data"] for each in (online, loaded))
    assert not found["is_drift"][:40].any() and found["status"][-1] == "fault"
    np.testing.assert_array_equal(found["test_stat"], expected["test_stat"])


def test_held_scenes_count_once_in_the_reference_and_in_new_data(scene_cd):
    cd = ABNDrift(held(X[:200], 25), model=scene_cd.model, verbose=0)
    assert cd.n_ref == 140
    results = [cd.predict(held(part, 25, 1))["data"] for part in np.split(X[200:], 40)]
    assert {r["n_counted"] for r in results} == {5}
    assert_rate([r["is_drift"] for r in results])
    assert cd.predict(held(shifts.apply(X[200:210], "blur"), 25, 1))["data"]["is_drift"]


def test_held_scenes_and_groups_count_once_online(online):
    data = online.predict_many(held(X[:40], 25, noise=0.4))["data"]
    assert data["n_counted"][-1] == 40 and not data["is_drift"].any()
    assert online.predict_many(X[40:100], groups=np.arange(60) // 6)["data"]["n_counted"][-1] == 50


def test_stated_groups_count_once_in_any_order(scene_cd):
    x, groups = np.tile(X[:8], (30, 1, 1, 1)), np.tile(np.arange(8), 30)
    assert scene_cd.predict(x)["data"]["is_drift"]
    data = scene_cd.predict(x, groups=groups)["data"]
    assert (data["is_drift"], data["n_counted"]) == (0, 8)


def test_a_dark_feed_is_not_taken_for_one_scene(scene_cd):
    data = scene_cd.predict(held(X[:1] * 0 + 4, 30))["data"]
    assert (data["is_drift"], data["n_counted"]) == (1, 30)


def test_a_frozen_feed_is_an_alarm_with_that_reason(scene_cd, online):
    frames = np.concatenate([X[:20], X[20:21].repeat(8, 0)])
    assert scene_cd.predict(frames)["data"]["family"] == "frozen"
    assert scene_cd.explain(frames).cause_kind == "frozen feed"
    data = online.predict_many(frames)["data"]
    assert (data["is_drift"].argmax(), data["family"][-1], data["change_time"][-1]) == (
        24,
        "frozen",
        21,
    )
    assert not scene_cd.predict(X[:20].repeat(2, 0))["data"]["is_drift"]


@pytest.mark.parametrize(
    "kind", ["an empty belt between parts", pytest.param("few long scenes", marks=pytest.mark.slow)]
)
def test_video_in_which_random_pairs_are_often_alike(scene_cd, kind):
    shown, frames = X[:120].copy(), 10
    if kind == "few long scenes":
        shown, frames = shown[:20], 60
    else:
        shown[1::4] = X[399]
    video = held(shown, frames)
    cd = ABNDrift(video[: len(video) * 3 // 4], model=scene_cd.model, verbose=0)
    data = cd.predict(video[len(video) * 3 // 4 :])["data"]
    assert (data["is_drift"], data["n_counted"]) == (0, len(shown) // 4)


@pytest.mark.parametrize("ordered", [False, True])
def test_look_alike_parts_of_a_few_kinds_all_count(scene_cd, ordered):
    order = np.arange(300) if ordered else np.random.default_rng(0).permutation(300)
    cd = ABNDrift(held(X[:3], 100)[order], model=scene_cd.model, verbose=0)
    assert cd.n_ref == 210 and cd.predict(held(X[:3], 10, 1))["data"]["n_counted"] == 30


def test_a_blocked_camera_is_an_alarm_though_it_is_one_scene(scene_cd):
    online = ABNDriftOnline.from_detector(scene_cd, 5000)
    wall = np.indices((16, 16, 3))[:2].sum(0) // 4 % 2 * 200 + 20
    data = online.predict_many(held(np.stack([X[0], wall]), 150))["data"]
    assert not data["is_drift"][:150].any() and data["n_counted"][-1] == 2
    assert "stalled" in data["families"][-1] and data["change_time"][-1] <= 151
