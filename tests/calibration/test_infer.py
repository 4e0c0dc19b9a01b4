"""Finding out whether a reference's images are independent or come in periods."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image
from support import assert_rate, digits, p_of, scenes, slow
from support.detectors import alarms, batches, untrained
from support.feeds import DAY, days

from abn_drift import ABNDrift
from abn_drift.calibration.infer import arrange
from abn_drift.calibration.scenes import Scenes
from abn_drift.networks import build_abn

EXIF_BLOCK, DATE_TIME_ORIGINAL = 0x8769, 0x9003
SHUFFLED = np.random.default_rng(0).permutation(20 * DAY)


def hourly(n_days):
    start = datetime(2024, 5, 1, 6)
    hours = range(n_days * DAY)
    return np.array([start + timedelta(days=i // DAY, hours=i % DAY) for i in hours])


def arranged(signals, **columns):
    signals = signals.with_columns(columns)
    return arrange(signals, Scenes.fit(signals, 0, seed=0), lambda: None, density=1.0, seed=0)


@pytest.fixture(scope="module")
def shuffled_days(camera):
    return camera.signals(days(20, seed=0)[SHUFFLED])


def test_days_are_found_from_the_order_alone(camera):
    assert (camera.calibration, camera.n_ref) == ("periods", 40 * DAY)
    assert re.search("of about 1[123] images", camera.dependence)


def test_shuffled_days_are_taken_for_independent_images(shuffled_days):
    assert arranged(shuffled_days).calibration.name == "independent"


def test_stated_groups_are_the_periods_in_any_order(shuffled_days):
    calibration, _, block = arranged(shuffled_days, group=SHUFFLED // DAY)
    assert "20 stated groups of about 12" in calibration.description
    assert len(set(zip(block, SHUFFLED // DAY))) == 20


def test_stated_times_give_the_days_and_the_real_order(camera, shuffled_days):
    signals = camera._core.observe(shuffled_days, times=hourly(20)[SHUFFLED])
    calibration, order, block = arranged(signals)
    assert "20 days of about 12" in calibration.description
    assert SHUFFLED[order].tolist() == list(range(20 * DAY))
    assert block.tolist() == (SHUFFLED // DAY).tolist()


@pytest.mark.slow
def test_a_fit_takes_stated_times():
    cd = untrained(days(20, seed=0)[SHUFFLED], times=hourly(20)[SHUFFLED])
    assert "20 days of about 12" in cd.dependence


def test_a_batch_is_put_in_the_order_of_its_times(camera):
    x, order = np.roll(days(4, seed=1), 1, 2), SHUFFLED[SHUFFLED < 4 * DAY]
    assert p_of(camera, x[order], times=hourly(4)[order]) == p_of(camera, x)


def test_times_that_cannot_be_read_are_refused(camera):
    with pytest.raises(ValueError, match="ISO 8601"):
        camera.predict(days(1, seed=1)[:2], times=["soon", "later"])


def test_a_reference_of_under_four_days_gets_a_caution(camera):
    signals = camera._core.observe(days(12, seed=0), times=600.0 * np.arange(12 * DAY))
    with pytest.warns(UserWarning, match=r"covers 1 day\(s\).* add 7 more"):
        arranged(signals)


@pytest.mark.parametrize(
    "name",
    [
        "{:%Y-%m-%d/%H-%M}.png",
        slow("{:%Y/%m/%d/%H}.png"),
        slow("IMG_{:%Y%m%d_%H%M%S}.png"),
        slow(None, id="exif"),
    ],
)
def test_times_come_from_paths_and_exif(tmp_path, name):
    for i, (frame, time) in enumerate(zip(days(10, seed=0), hourly(10))):
        exif = Image.Exif()
        if name:
            path = tmp_path / name.format(time)
        else:
            path = tmp_path / f"{i * 37 % 121}.png"
            exif[EXIF_BLOCK] = {DATE_TIME_ORIGINAL: f"{time:%Y:%m:%d %H:%M:%S}"}
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(path, exif=exif)
    cd = ABNDrift(tmp_path, model=build_abn((32, 32, 3), 10, backend="pytorch"), verbose=0)
    assert "10 days of about 12" in cd.dependence
    assert cd.accuracy is None


@pytest.mark.parametrize("is_labelled", [True, False])
def test_an_order_that_labels_or_predictions_explain_is_independent(abn, is_labelled):
    x, y = digits("reference")
    order = np.argsort(y, kind="stable")
    cd = ABNDrift(x[order], y_ref=y[order] if is_labelled else None, model=abn, verbose=0)
    assert cd.calibration == "independent"
    assert cd.n_ref > 480


@pytest.mark.parametrize("size, expected", [(2, "independent"), (5, "periods")])
def test_many_small_groups_are_units_and_larger_ones_periods(scene_pool, size, expected):
    found = arranged(scene_pool.take(slice(300)), group=np.arange(300) // size)
    assert found.calibration.name == expected


def test_groups_that_are_sorted_by_class_are_shuffled(scene_pool):
    """Otherwise the reference would hold long runs of one class, and such a batch would look normal."""
    label = np.arange(300) // 100
    found = arranged(scene_pool.take(slice(300)), group=np.arange(300) // 5, label=label)
    assert np.count_nonzero(np.diff(label[found.order])) > 20


@pytest.mark.slow
@pytest.mark.parametrize("size, level, share", [(2, 0.05, 0.8), (5, 0.5, 0.5)])
def test_groups_sorted_by_class_still_show_a_change_of_class(scene_cd, size, level, share):
    """Groups of 5 are periods, whose test gives a change of class too little weight for sure alarms."""
    x, y = scenes(1500, seed=0)
    order = np.argsort(y, kind="stable")
    groups = np.arange(1500) // size
    cd = ABNDrift(x[order], y_ref=y[order], groups=groups, model=scene_cd.model, verbose=0)
    x, y = scenes(3000, seed=1)
    signals = cd.signals(x)
    of_one_class = [p_of(cd, batch) for batch in batches(signals.take(y == 0), 50)]
    assert np.mean(np.less(of_one_class, level)) > share
    assert_rate(alarms(cd, signals, 50))
