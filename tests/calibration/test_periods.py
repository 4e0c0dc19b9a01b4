"""Feeds whose images come in days, lots and clips."""

import copy
import re
import warnings
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image
from support import assert_rate, digits, held, p_of, scenes, write_folder
from support.feeds import DAY, days, lots, pan, to_bytes, view, with_clock

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts
from abn_drift.cautions import DriftWarning
from abn_drift.images import times
from abn_drift.networks import build_abn

pytestmark = pytest.mark.usefixtures("rough_causes")

NEW = days(60, seed=1)
START = datetime(2024, 5, 1, 6)


def quick(x, **options):
    model = build_abn(x.shape[1:], 3, backend="pytorch")
    return ABNDrift(x, model=model, verbose=0, **options)


def alarms(cd, x, length):
    signals = cd.signals(x)
    batches = (signals.take(slice(i, i + length)) for i in range(0, len(x) - length + 1, length))
    return [cd.predict(batch)["data"]["is_drift"] for batch in batches]


def hourly(count):
    return [START + timedelta(days=i // DAY, hours=i % DAY) for i in range(count * DAY)]


@pytest.mark.full_causes
def test_it_finds_the_days_from_the_order_and_says_so(camera):
    data = camera.predict(NEW[:DAY])["data"]
    assert (data["calibration"], data["status"], camera.n_ref) == ("periods", "normal", 40 * DAY)
    assert re.search("of about 1[123] images", camera.dependence)


@pytest.mark.parametrize("backend", ["pytorch", pytest.param("tensorflow", marks=pytest.mark.slow)])
def test_whole_detectors_keep_the_promise_on_days_hours_and_weeks(backend):
    """600 days, so a true rate of 10% fails 49 times in 50."""
    found = {DAY: [], 4: [], 7 * DAY: []}
    for seed in range(3):
        cd = ABNDrift(days(30, 10 + seed), backend, epochs=1, verbose=0)
        for length, each in found.items():
            each += alarms(cd, days(50 if length < DAY else 200, 20 + seed), length)
    for each in found.values():
        assert_rate(each)


def test_the_exact_test_would_not(camera):
    shuffled = quick(np.random.default_rng(0).permutation(days(40, seed=0)))
    assert shuffled.calibration == "independent" and np.mean(alarms(shuffled, NEW, DAY)) > 0.5


def test_a_fault_in_a_few_frames_of_a_batch_longer_than_the_reference(camera):
    x = NEW.copy()
    assert p_of(camera, x) > 0.05
    x[300:324] = shifts.apply(x[300:324], "blur")
    assert p_of(camera, x) < 1e-3


@pytest.mark.parametrize("signals", ["all", pytest.param("paper", marks=pytest.mark.slow)])
def test_lots(signals):
    found = []
    for seed in range(3):
        cd = quick(lots(30, 40, seed), signals=signals)
        assert cd.calibration == "periods"
        found += alarms(cd, lots(100, 40, 10 + seed), 40)
    assert_rate(found)


@pytest.mark.parametrize("speed", [0.25, pytest.param(2, marks=pytest.mark.slow)])
def test_a_slow_pan(speed):
    cd = quick(pan(2000, speed, 0))
    assert_rate(alarms(cd, pan(10_000, speed, 1), 100))
    assert all(alarms(cd, shifts.apply(pan(500, speed, 2), "blur"), 100))


def test_stated_groups_and_times_give_the_periods_in_any_order():
    order = np.random.default_rng(0).permutation(20 * DAY)
    x, taken = days(20, 0)[order], np.array(hourly(20))[order]
    assert "20 stated groups of about 12" in quick(x, groups=order // DAY).dependence
    cd = quick(x, times=taken)
    assert "20 days of about 12" in cd.dependence
    in_order = p_of(cd, np.roll(NEW[:48], 1, 2))
    mixed = order[order < 48]
    assert p_of(cd, np.roll(NEW[mixed], 1, 2), times=taken[order < 48]) == in_order
    with pytest.raises(ValueError, match="ISO 8601"):
        cd.predict(NEW[:2], times=["soon", "later"])


@pytest.mark.parametrize(
    "name", ["{:%Y-%m-%d/%H-%M}.png", "{:%Y/%m/%d/%H}.png", "IMG_{:%Y%m%d_%H%M%S}.png", None]
)
def test_times_come_from_paths_and_exif(tmp_path, name):
    for i, (frame, time) in enumerate(zip(days(10, 0), hourly(10))):
        path, exif = tmp_path / (name.format(time) if name else f"{i * 37 % 121}.png"), Image.Exif()
        if not name:
            exif[0x8769] = {0x9003: f"{time:%Y:%m:%d %H:%M:%S}"}
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(path, exif=exif)
    cd = ABNDrift(tmp_path, model=build_abn((32, 32, 3), 10, backend="pytorch"), verbose=0)
    assert "10 days of about 12" in cd.dependence and cd.accuracy is None


@pytest.mark.full_causes
@pytest.mark.parametrize("labelled", [True, False])
def test_an_order_that_labels_or_predictions_explain_is_independent(abn, labelled):
    x, y = digits("reference")
    order = np.argsort(y, kind="stable")
    cd = ABNDrift(x[order], y_ref=y[order] if labelled else None, model=abn, verbose=0)
    assert cd.calibration == "independent" and cd.n_ref > 480


@pytest.mark.full_causes
def test_a_short_reference_says_how_much_more_it_needs():
    with pytest.warns(DriftWarning, match="Add 5 more such periods, or about 60 images"):
        cd = ABNDrift(days(3, 0), "pytorch", groups=np.arange(3).repeat(DAY), epochs=1, verbose=0)
    data = cd.predict(NEW[:DAY])["data"]
    assert (data["is_drift"], data["status"]) == (0, "unknown")
    assert cd.audit(NEW, batch_sizes=[DAY], trials=10).trustworthy is None
    with pytest.warns(DriftWarning, match="too short"):
        online = ABNDriftOnline.from_detector(cd, 1000)
    assert online.predict(NEW[0])["data"]["status"] == "unknown"


@pytest.mark.full_causes
def test_its_own_reference_is_unknown(camera):
    with pytest.warns(DriftWarning, match="fitted on"):
        data = camera.predict(days(40, seed=0)[:DAY])["data"]
    assert (data["is_drift"], data["status"], data["p_val"]) == (0, "unknown", 1)


def test_no_row_is_scored_by_a_fit_that_saw_it(camera):
    """Scores that had seen their rows would be tighter on them than on new days."""
    baseline = camera._core.reference
    new, seen = (baseline.scale(camera.signals(x)) for x in (NEW, days(40, seed=0)))
    spread = [np.square(rows["layout"]).mean() for rows in (seen, new, baseline.rows)]
    assert spread[0] < 0.8 * spread[1] and spread[1] <= 1.05 * spread[2]
    assert 0.4 < baseline.rows["held_out"].mean() < 0.6


@pytest.mark.full_causes
def test_online_keeps_its_ert_and_finds_a_fault_that_starts_at_any_frame(camera):
    online, healthy = ABNDriftOnline.from_detector(camera, 200), camera.signals(days(500, 2))
    data = online.predict_many(healthy)["data"]
    assert data["is_drift"].sum() <= len(healthy) / 200
    assert set(data["calibration"]) == {"periods"}
    blurred = shifts.apply(NEW, "blur", 0.7)
    for start in range(50, 50 + DAY):
        online.reset_state()
        frames = np.concatenate([NEW[:start], blurred[start : start + 6]])
        data = online.predict_many(frames)["data"]
        first = data["is_drift"].argmax()
        assert start <= first and data["status"][-1] == "fault"
        assert abs(data["change_time"][-1] - start) <= 4
    assert online.explain().cause_kind == "blur"


@pytest.mark.full_causes
def test_a_stream_gives_one_result_frame_by_frame_and_across_a_save(camera, tmp_path):
    frames = np.concatenate([NEW[:45], days(40, seed=0)[:3], shifts.apply(NEW[45:60], "noise", 4)])
    online = ABNDriftOnline.from_detector(camera, 1000)
    expected = online.predict_many(frames)["data"]
    online.reset_state()
    found = [online.predict(frame)["data"] for frame in frames[:50]]
    save_detector(online, tmp_path)
    online = load_detector(tmp_path)
    found += [online.predict(frame)["data"] for frame in frames[50:]]
    assert [r["status"] for r in found] == list(expected["status"])
    assert list(expected["status"][44:49]) == ["normal", *["unknown"] * 3, "normal"]
    np.testing.assert_allclose([r["test_stat"] for r in found], expected["test_stat"], rtol=0.01)


def test_a_save_and_a_copy_give_the_same_verdict(camera, tmp_path):
    save_detector(camera, tmp_path)
    x = shifts.apply(NEW[:30], "blur", 0.4)
    assert load_detector(tmp_path).score(x) == copy.deepcopy(camera).score(x) == camera.score(x)


@pytest.mark.slow
def test_a_scene_held_longer_than_any_in_the_reference_is_one_draw(camera):
    scene = days(60, seed=1, noise=0)
    assert_rate([p_of(camera, held(scene[i : i + 1], 200, i)) < 0.05 for i in range(0, 720, 13)])
    frames = held(scene[:1], 200)
    frames[150:] = shifts.apply(frames[150:], "noise")
    assert p_of(camera, frames) < 1e-3


def test_a_rolling_reference_keeps_its_cross_fitted_days(camera):
    cd = ABNDrift.from_config(camera.get_config())
    cd.set_reference(np.concatenate([days(40, seed=0)[10 * DAY :], NEW[: 10 * DAY]]))
    assert (cd.calibration, cd.n_ref) == ("periods", 40 * DAY)
    assert_rate(alarms(cd, NEW[10 * DAY :], DAY))
    assert all(alarms(cd, shifts.apply(NEW[10 * DAY : 15 * DAY], "blur"), DAY))


@pytest.mark.full_causes
@pytest.mark.parametrize("rule", ["last", "reservoir_sampling"])
def test_updates_keep_runs_whole(camera, rule):
    cd = ABNDrift.from_config({**camera.get_config(), "update_x_ref": {rule: 360}})
    assert_rate(alarms(cd, days(100, 3), DAY))
    assert cd.calibration == "periods" and cd.n_ref == 360
    assert all(alarms(cd, shifts.apply(NEW, "blur"), DAY))


@pytest.mark.full_causes
def test_a_reservoir_does_not_favour_short_batches(camera):
    cd = ABNDrift.from_config({**camera.get_config(), "update_x_ref": {"reservoir_sampling": 480}})
    alarms(cd, NEW[:480], 2)
    old = np.isin(cd._core.reference.rows["digest"], camera._core.reference.rows["digest"])
    assert len(old) == 480 and 0.4 < old.mean() < 0.62


@pytest.mark.parametrize("size, calibration, least", [(2, "independent", 0.8), (5, "periods", 0.3)])
def test_groups_sorted_by_class_still_show_a_change_of_class(scene_cd, size, calibration, least):
    x, y = scenes(1500, 0)
    order = np.argsort(y, kind="stable")
    groups = np.arange(1500) // size
    cd = ABNDrift(x[order], y_ref=y[order], groups=groups, model=scene_cd.model, verbose=0)
    x, y = scenes(1500, 1)
    assert cd.calibration == calibration and np.mean(alarms(cd, x[y == 0], 50)) > least
    assert_rate(alarms(cd, x, 50))


def test_a_day_follows_the_times_own_zone():
    found = times.stated(["2024-05-01T15:00-08:00", "2024-05-01T17:00-08:00", "2024-05-01"], 3)
    assert list((found - found[2]) / 3600) == [15, 17, 0]


@pytest.mark.slow
def test_audit_replays_runs_in_order(camera):
    shuffled = quick(np.random.default_rng(0).permutation(days(40, seed=0)))
    audit = shuffled.audit(NEW, batch_sizes=[DAY], trials=60)
    assert audit.false_alarms[DAY] == pytest.approx(np.mean(alarms(shuffled, NEW, DAY)), abs=0.1)
    assert audit.trustworthy is False and "real order" in audit.reason
    audit = camera.audit(NEW, batch_sizes=[DAY], trials=60)
    assert audit.trustworthy and audit.power["medium blur"][DAY] == 1
    assert "not enough data to tell for batches of 300" in str(
        camera.audit(NEW, batch_sizes=[DAY, 300], trials=10)
    )
    few = camera.audit(NEW[: 3 * DAY], batch_sizes=[DAY], trials=20)
    assert few.trustworthy is None and "not enough data" in str(few)


@pytest.mark.full_causes
@pytest.mark.parametrize("scene", [pytest.param("still", marks=pytest.mark.slow), "changing"])
def test_a_burnt_in_clock_neither_alarms_nor_hides_a_frozen_feed(scene):
    def film(minutes, seed):
        frames = held(to_bytes(view(64))[None], len(minutes), seed)
        if scene == "changing":
            frames = scenes(len(minutes), seed, 64, 64)[0]
        return frames, with_clock(frames, minutes)

    cd = quick(film(np.arange(0, 1440, 2), 0)[1])
    online, minutes = ABNDriftOnline.from_detector(cd, 100_000), 1440 + np.arange(600) // 2
    frames, stamped = film(minutes, 1)
    assert set(online.predict_many(stamped)["data"]["families"]) == {""} and cd.n_ref == 720
    frozen = with_clock(frames[:1].repeat(20, 0), np.arange(20))
    assert online.predict_many(frozen)["data"]["family"][-1] == "frozen"
    assert cd.explain(frozen).cause_kind == "frozen feed"


def test_a_reference_of_videos_whose_frames_barely_change_is_not_frozen():
    """A codec leaves the background as it was, bit for bit, while something small moves."""
    frames = to_bytes(view(64))[None].repeat(600, 0)
    places = np.cumsum(np.random.default_rng(0).integers(-2, 3, (600, 2)), 0) % 56
    for frame, (row, column) in zip(frames, places):
        frame[row : row + 6, column : column + 6] = 250
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert "frozen" not in quick(frames[:400]).predict(frames[400:])["data"]["families"]


def test_the_command_line_passes_a_day_fails_a_fault_and_calls_its_reference_unknown(tmp_path):
    from abn_drift.cli import main

    parts = {"reference": days(20, 0), "day": NEW[:DAY], "soft": shifts.apply(NEW[:DAY], "blur")}
    folders = [str(write_folder(tmp_path / name, x)) for name, x in parts.items()]
    saved = str(tmp_path / "detector")
    assert main(["fit", folders[0], "--out", saved, "--epochs", "1", "--backend", "pytorch"]) == 0
    assert [main(["check", saved, folder]) for folder in folders] == [3, 0, 1]
