"""The online detector, on independent frames and on a camera's days."""

import numpy as np
import pytest
from alibi_detect import saving as host
from support import digits, held, python, scenes, slow
from support.detectors import batches, copy_of, untrained
from support.feeds import DAY, days

from abn_drift import ABNDriftOnline, load_detector, save_detector, shifts
from abn_drift.signals.table import Signals

X = scenes(400, seed=7)[0]
DAYS = days(6, seed=1)


@pytest.fixture(scope="module")
def fitted(scene_cd):
    return ABNDriftOnline.from_detector(scene_cd, ert=1e6, window_size=50)


@pytest.fixture
def online(fitted):
    fitted.reset_state()
    return fitted


# False alarms


@pytest.mark.parametrize(
    "n_ref, ert, most", [(30, 20, np.inf), slow(300, 50, np.inf), slow(2500, 30, 1.5)]
)
def test_the_mean_run_length_over_references_is_at_least_ert(
    scene_cd, scene_pool, n_ref, ert, most
):
    cd, rng = copy_of(scene_cd), np.random.default_rng(n_ref)
    longest = 6 * ert
    lengths = []
    for _ in range(6):
        old, new = np.split(rng.permutation(len(scene_pool)), [n_ref])
        cd.set_reference(scene_pool.take(old))
        online = ABNDriftOnline.from_detector(cd, ert, window_size=1)
        for _ in range(25):
            online.reset_state()
            data = online.predict_many(scene_pool.take(rng.permutation(new)[:longest]))["data"]
            lengths.append(min(data["time"][data["is_drift"] > 0], default=longest))
    assert ert <= np.mean(lengths) + 2 * np.std(lengths) / np.sqrt(len(lengths))
    assert np.mean(lengths) <= most * ert


@pytest.mark.parametrize("n_days", [100, slow(500)])
def test_a_camera_keeps_its_ert(camera, n_days):
    data = ABNDriftOnline.from_detector(camera, 200).predict_many(days(n_days, seed=2))["data"]
    assert data["is_drift"].sum() <= n_days * DAY / 200
    assert set(data["calibration"]) == {"periods"}


# Alarms

BLURRED_FROM_151 = np.concatenate([X[:150], shifts.apply(X[150:170], "blur")])


@pytest.fixture(scope="module")
def frame_by_frame(fitted):
    fitted.reset_state()
    return [fitted.predict(frame) for frame in BLURRED_FROM_151]


def test_an_alarm_says_what_fired_and_when_it_began(frame_by_frame):
    first = next(result["data"] for result in frame_by_frame if result["data"]["is_drift"])
    assert 151 <= first["time"] <= 156
    assert 145 <= first["change_time"] <= 152
    assert first["test_stat"] > first["threshold"]
    assert first["family"] in first["families"]


def test_a_result_says_that_it_is_online_and_gives_the_ert(frame_by_frame):
    assert frame_by_frame[0]["meta"]["online"]
    assert frame_by_frame[0]["data"]["ert"] == 1e6


def test_many_frames_at_once_give_the_same_statistics(online, frame_by_frame):
    expected = [result["data"]["test_stat"] for result in frame_by_frame]
    found = online.predict_many(BLURRED_FROM_151)["data"]["test_stat"]
    np.testing.assert_allclose(found, expected, rtol=0.05)


def test_an_alarm_is_explained_by_the_frames_since_its_change(online):
    change_time = online.predict_many(BLURRED_FROM_151)["data"]["change_time"][-1]
    explanation = online.explain()
    assert explanation.cause_kind == "blur"
    assert explanation.n_images == min(171 - change_time, 50)


def blurred_then_clean(n_clean):
    """Return a stream whose alarm outlasts its fault, so that the status turns while the alarm stands."""
    return np.concatenate([shifts.apply(X[:100], "blur", "large"), X[100 : 100 + n_clean]])


def test_the_explanation_has_the_status_of_the_last_frame(scene_cd):
    online = ABNDriftOnline.from_detector(scene_cd, ert=1e6)
    statuses = set()
    for part in batches(scene_cd.signals(blurred_then_clean(60)), 10):
        status = online.predict_many(part)["data"]["status"][-1]
        explanation = online.explain()
        assert explanation.status == status
        assert (explanation.cause_kind == "blur") == (status == "fault")
        statuses.add(status)
    assert {"fault", "changed"} <= statuses


@pytest.mark.parametrize("n_clean, status", [(0, "fault"), (40, "changed")])
def test_the_explanation_keeps_its_status_and_cause_across_a_save(
    online, tmp_path, n_clean, status
):
    online.predict_many(blurred_then_clean(n_clean))
    before = online.explain()
    online.save_state(tmp_path)
    online.load_state(tmp_path)
    after = online.explain()
    assert (after.status, after.cause) == (status, before.cause)


def test_a_standing_alarm_mostly_keeps_about_its_change_time(online, scene_cd, scene_pool):
    """It is read from the largest CUSUM, which chance may have raised before the fault began."""
    blurred = scene_cd.signals(shifts.apply(X[:220], "blur"))
    change_times = []
    for parts in zip(batches(scene_pool, 50), batches(blurred, 20)):
        online.reset_state()
        data = online.predict_many(Signals.concatenate(parts))["data"]
        change_times.append(data["change_time"][-1])
    assert 45 <= np.median(change_times) <= 51


@pytest.mark.parametrize("hours", [[0, 5, 10], slow(range(DAY))])
def test_a_cameras_fault_is_found_at_any_hour(camera, hours):
    online, blurred = ABNDriftOnline.from_detector(camera, 200), shifts.apply(DAYS, "blur", 0.7)
    for start in np.add(50, hours):
        online.reset_state()
        frames = np.concatenate([DAYS[:start], blurred[start : start + 6]])
        data = online.predict_many(frames)["data"]
        assert not data["is_drift"][:start].any()
        assert data["status"][-1] == "fault"
        assert abs(data["change_time"][-1] - start) <= 4
    assert online.explain().cause_kind == "blur"


def test_a_frozen_feed_alarms_at_its_fifth_frame(online):
    data = online.predict_many(np.concatenate([X[:20], X[20:21].repeat(8, 0)]))["data"]
    assert data["is_drift"].argmax() == 24
    assert (data["family"][-1], data["change_time"][-1]) == ("frozen", 21)


def test_a_blocked_camera_is_an_alarm_though_it_is_one_scene(scene_cd):
    online = ABNDriftOnline.from_detector(scene_cd, 5000)
    wall = np.indices((16, 16, 3))[:2].sum(0) // 4 % 2 * 200 + 20
    data = online.predict_many(held(np.stack([X[0], wall]), 150))["data"]
    assert not data["is_drift"][:150].any()
    assert data["n_counted"][-1] == 2
    assert "stalled" in data["families"][-1]
    assert data["change_time"][-1] <= 151


# What is counted


def test_held_scenes_count_once(online):
    data = online.predict_many(held(X[:40], 25, noise=0.4))["data"]
    assert data["n_counted"][-1] == 40
    assert not data["is_drift"].any()


def test_groups_count_once(online):
    assert online.predict_many(X[:60], groups=np.arange(60) // 6)["data"]["n_counted"][-1] == 10


def test_frames_that_were_fitted_on_are_unknown(camera):
    frames = np.concatenate([DAYS[:45], days(40, seed=0)[:3], DAYS[45:46]])
    statuses = ABNDriftOnline.from_detector(camera, 1000).predict_many(frames)["data"]["status"]
    assert list(statuses[44:]) == ["normal", "unknown", "unknown", "unknown", "normal"]


# Arguments


def test_it_takes_the_batch_detectors_arguments(backend):
    x, y = digits("reference")
    online = ABNDriftOnline(x, 100, backend=backend, y_ref=y, epochs=1, signals="paper", verbose=0)
    assert online.predict_many(255 - digits("new")[0][:40])["data"]["is_drift"].any()


def test_it_takes_no_p_val():
    with pytest.raises(TypeError, match="p_val"):
        ABNDriftOnline(X, 100, p_val=0.1)


@pytest.mark.parametrize(
    "x, message", [(X[:5], "batch of 5"), (list(X[:5]), "batch of 5"), (X[0] * np.nan, "NaN")]
)
def test_bad_frames_change_nothing(online, x, message):
    with pytest.raises(ValueError, match=message):
        online.predict(x)
    assert online.t == 0


# State


def test_the_state_does_not_grow(online, scene_pool, tmp_path):
    sizes = []
    for part in (slice(100), slice(100, 5000)):
        online.predict_many(scene_pool.take(part))
        online.save_state(tmp_path)
        sizes.append(next(tmp_path.iterdir()).stat().st_size)
    assert sizes[1] < sizes[0] + 100


def test_another_detectors_state_is_refused(online, scene_cd, tmp_path):
    ABNDriftOnline.from_detector(scene_cd, 1e7).save_state(tmp_path)
    with pytest.raises(FileNotFoundError, match="belongs to"):
        online.load_state(tmp_path)


def test_a_camera_gives_one_result_frame_by_frame_and_across_a_save(camera, tmp_path):
    frames = np.concatenate(
        [DAYS[:45], days(40, seed=0)[:3], shifts.apply(DAYS[45:60], "noise", 4)]
    )
    online = ABNDriftOnline.from_detector(camera, 1000)
    expected = online.predict_many(frames)["data"]
    online.reset_state()
    found = [online.predict(frame)["data"] for frame in frames[:50]]
    save_detector(online, tmp_path)
    online = load_detector(tmp_path)
    found += [online.predict(frame)["data"] for frame in frames[50:]]
    assert [data["status"] for data in found] == list(expected["status"])
    statistics = [data["test_stat"] for data in found]
    np.testing.assert_allclose(statistics, expected["test_stat"], rtol=0.01)


CONTINUE = """
import abn_drift, numpy as np
from alibi_detect.saving import load_detector
cd = load_detector(sys.argv[1])
data = cd.predict_many(sys.argv[1] + "/rest.npy")["data"]
print({key: np.asarray(value).tolist() for key, value in data.items()}, cd.explain().cause)
"""


@pytest.mark.slow
def test_a_new_process_continues_exactly(online, tmp_path):
    frames = held(np.concatenate([X[:20], shifts.apply(X[20:30], "noise")]), 3)
    online.predict_many(frames[:31])
    host.save_detector(online, tmp_path)
    online.predict_many(frames[31:62])
    online.save_state(tmp_path / "state")
    np.save(tmp_path / "rest.npy", frames[62:])
    data = online.predict_many(frames[62:])["data"]
    expected = {key: np.asarray(value).tolist() for key, value in data.items()}
    printed = python(CONTINUE, tmp_path, without=["tensorflow"])
    assert printed.strip() == f"{expected} {online.explain().cause}"


# Accepting


@pytest.fixture(params=["independent", "periods"])
def feed(request, scene_cd, camera):
    """A detector, and clean frames that it has not seen."""
    return (scene_cd, X) if request.param == "independent" else (camera, days(12, seed=5))


def test_accepting_too_few_frames_changes_nothing(online):
    online.predict_many(X[:10])
    with pytest.raises(ValueError, match="Pass more images"):
        online.accept(X[10:13] // 2)
    assert online.t == 10


def test_accepting_ends_the_alarm_and_leaves_the_batch_detector_as_it_was(feed):
    cd, x = feed
    online = ABNDriftOnline.from_detector(cd, 1e5)
    dim, later = np.array_split(x // 2, 2)
    assert online.predict_many(dim[:30])["data"]["is_drift"][-1]
    online.accept(dim)
    assert online.t == 0
    assert not online.predict_many(later)["data"]["is_drift"].any()
    assert cd.predict(later)["data"]["is_drift"]


@pytest.mark.parametrize("keep_pictures", [True, False])
def test_an_accepted_condition_keeps_its_mean_picture_only_if_pictures_are_kept(keep_pictures):
    online = ABNDriftOnline.from_detector(untrained(X[200:], keep_pictures=keep_pictures), 100)
    online.accept(X[:100] // 2)
    online.predict_many(X[100:140] // 2)
    mean_of_condition, _ = online.explain().means
    assert (mean_of_condition is not None) == keep_pictures


def test_an_accepted_condition_is_saved_over_an_earlier_save(feed, tmp_path):
    cd, x = feed
    online = ABNDriftOnline.from_detector(cd, 1e5)
    dim, later = np.array_split(x // 2, 2)
    online.predict_many(dim[:30])
    save_detector(online, tmp_path)
    online.accept(dim)
    online.predict_many(later)
    save_detector(online, tmp_path)
    rest = np.concatenate([x[:40], shifts.apply(x[40:80], "noise")])
    expected, found = (
        each.predict_many(rest)["data"] for each in (online, load_detector(tmp_path))
    )
    assert not found["is_drift"][:40].any()
    assert found["status"][-1] == "fault"
    np.testing.assert_array_equal(found["test_stat"], expected["test_stat"])
