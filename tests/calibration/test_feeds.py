"""False alarms and power on feeds whose images come in days, lots and clips."""

import copy

import numpy as np
import pytest
from support import assert_rate, held, p_of, scenes, slow, write_folder
from support.detectors import alarms, untrained
from support.feeds import DAY, days, lots, pan, to_bytes, view, with_clock

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts
from abn_drift.cautions import DriftWarning
from abn_drift.cli import main

NEW = days(60, seed=1)


def test_clean_days_keep_the_promise(camera):
    results = [camera.predict(day)["data"] for day in np.split(NEW, 60)]
    assert {result["calibration"] for result in results} == {"periods"}
    assert_rate([result["status"] != "normal" for result in results])


@pytest.mark.slow
def test_whole_detectors_keep_the_promise_on_days_hours_and_weeks(backend):
    """There are 600 days, so a true rate of 10% fails 49 times in 50."""
    hours, whole_days, weeks = [], [], []
    for seed in range(3):
        cd = ABNDrift(days(30, 10 + seed), backend, epochs=1, verbose=0)
        new = cd.signals(days(200, 20 + seed))
        hours += alarms(cd, new.take(slice(50 * DAY)), 4)
        whole_days += alarms(cd, new, DAY)
        weeks += alarms(cd, new, 7 * DAY)
    assert_rate(hours)
    assert_rate(whole_days)
    assert_rate(weeks)


@pytest.fixture(scope="module")
def shuffled_cd():
    """A detector of the camera's frames in a random order, which hides their days."""
    return untrained(np.random.default_rng(0).permutation(days(40, seed=0)))


@pytest.mark.slow
def test_the_exact_test_would_not_keep_it(shuffled_cd):
    assert shuffled_cd.calibration == "independent"
    assert np.mean(alarms(shuffled_cd, NEW, DAY)) > 0.5


def test_a_fault_in_a_few_frames_of_a_batch_longer_than_the_reference(camera):
    x = NEW.copy()
    assert p_of(camera, x) > 0.01
    x[300:324] = shifts.apply(x[300:324], "blur")
    assert p_of(camera, x) < 1e-3


@pytest.mark.parametrize(
    "signals, seeds", [("all", [0]), slow("all", [1, 2, 3]), slow("paper", [0, 1, 2])]
)
def test_lots_keep_the_promise(signals, seeds):
    found = []
    for seed in seeds:
        cd = untrained(lots(30, 40, seed), signals=signals)
        assert cd.calibration == "periods"
        found += alarms(cd, lots(100, 40, 10 + seed), 40)
    assert_rate(found)


@pytest.mark.slow
@pytest.mark.parametrize("speed", [0.25, 2])
def test_a_slow_pan_is_quiet_until_it_is_blurred(speed):
    cd = untrained(pan(2000, speed, seed=0))
    assert_rate(alarms(cd, pan(10_000, speed, seed=1), 100))
    assert all(alarms(cd, shifts.apply(pan(500, speed, seed=2), "blur"), 100))


@pytest.mark.slow
def test_a_scene_held_longer_than_any_in_the_reference_is_one_unit(camera):
    scene = days(60, seed=1, noise=0)
    assert_rate([p_of(camera, held(scene[i : i + 1], 200, i)) < 0.05 for i in range(0, 720, 13)])


def test_a_fault_late_in_such_a_scene_is_found(camera):
    frames = held(days(1, seed=1, noise=0)[:1], 200)
    frames[150:] = shifts.apply(frames[150:], "noise")
    assert p_of(camera, frames) < 1e-3


def test_a_save_and_a_copy_give_the_same_verdict(camera, tmp_path):
    save_detector(camera, tmp_path)
    x = shifts.apply(NEW[:30], "blur", 0.4)
    assert load_detector(tmp_path).score(x) == camera.score(x)
    assert copy.deepcopy(camera).score(x) == camera.score(x)


@pytest.mark.slow
def test_the_command_line_passes_a_day_fails_a_fault_and_calls_its_reference_unknown(tmp_path):
    parts = {"reference": days(20, 0), "day": NEW[:DAY], "soft": shifts.apply(NEW[:DAY], "blur")}
    folders = [str(write_folder(tmp_path / name, x)) for name, x in parts.items()]
    saved = str(tmp_path / "detector")
    assert main(["fit", folders[0], "--out", saved, "--epochs", "1", "--backend", "pytorch"]) == 0
    assert [main(["check", saved, folder]) for folder in folders] == [3, 0, 1]


# A reference that is too short


@pytest.fixture(scope="module")
def short_cd():
    with pytest.warns(DriftWarning, match="Add 5 more such periods, or about 60 images"):
        return ABNDrift(days(3, 0), "pytorch", groups=np.arange(3).repeat(DAY), epochs=1, verbose=0)


def test_against_a_short_reference_a_quiet_batch_is_unknown(short_cd):
    data = short_cd.predict(NEW[:DAY])["data"]
    assert (data["is_drift"], data["status"]) == (0, "unknown")


def test_against_a_short_reference_a_quiet_frame_is_unknown(short_cd):
    with pytest.warns(DriftWarning, match="too short"):
        online = ABNDriftOnline.from_detector(short_cd, 1000)
    assert online.predict(NEW[0])["data"]["status"] == "unknown"


# Audits


@pytest.mark.slow
def test_an_audit_of_a_short_reference_cannot_tell(short_cd):
    assert short_cd.audit(NEW, batch_sizes=[DAY], trials=10).trustworthy is None


@pytest.mark.slow
def test_an_audit_replays_runs_in_order_and_so_finds_a_shuffled_reference(shuffled_cd):
    audit = shuffled_cd.audit(NEW, batch_sizes=[DAY], trials=60)
    expected = np.mean(alarms(shuffled_cd, NEW, DAY))
    assert audit.false_alarms[DAY] == pytest.approx(expected, abs=0.1)
    assert audit.trustworthy is False
    assert "real order" in audit.reason


@pytest.mark.slow
def test_an_audit_trusts_a_camera(camera):
    audit = camera.audit(NEW, batch_sizes=[DAY], trials=60)
    assert audit.trustworthy
    assert audit.power["medium blur"][DAY] == 1


@pytest.mark.slow
def test_an_audit_says_which_batches_are_too_long_for_its_data(camera):
    audit = camera.audit(NEW, batch_sizes=[DAY, 300], trials=10)
    assert "not enough data to tell for batches of 300" in str(audit)


def test_an_audit_on_a_few_days_cannot_tell(camera):
    audit = camera.audit(NEW[: 3 * DAY], batch_sizes=[DAY], trials=20)
    assert audit.trustworthy is None
    assert "not enough data" in str(audit)


# Pictures that change in a small part only


def still_scene(n, seed):
    return held(to_bytes(view(64))[None], n, seed)


def changing_scene(n, seed):
    return scenes(n, seed, 64, 64)[0]


@pytest.mark.slow
@pytest.mark.parametrize("film", [still_scene, changing_scene])
def test_a_burnt_in_clock_neither_alarms_nor_hides_a_frozen_feed(film):
    cd = untrained(with_clock(film(720, seed=0), np.arange(0, 1440, 2)))
    assert cd.n_ref == 720
    online, frames = ABNDriftOnline.from_detector(cd, 100_000), film(600, seed=1)
    next_day = with_clock(frames, 1440 + np.arange(600) // 2)
    assert set(online.predict_many(next_day)["data"]["families"]) == {""}
    frozen = with_clock(frames[:1].repeat(20, 0), np.arange(20))
    assert online.predict_many(frozen)["data"]["family"][-1] == "frozen"
    assert cd.explain(frozen).cause_kind == "frozen feed"


@pytest.mark.slow
def test_a_reference_of_videos_whose_frames_barely_change_is_not_frozen():
    """A codec leaves the background as it was, bit for bit, while something small moves."""
    frames = to_bytes(view(64))[None].repeat(600, 0)
    places = np.cumsum(np.random.default_rng(0).integers(-2, 3, (600, 2)), 0) % 56
    for frame, (row, column) in zip(frames, places):
        frame[row : row + 6, column : column + 6] = 250
    assert "frozen" not in untrained(frames[:400]).predict(frames[400:])["data"]["families"]
