"""A fixed view is learnt, and a lost one is a fault in every front end."""

import numpy as np
import pytest
from scipy import ndimage
from support import assert_rate, scenes
from support.detectors import alarms, copy_of, untrained
from support.feeds import DAY, days, lots, to_bytes, view, with_clock
from support.mishaps import covered, elsewhere, with_glare, with_grey_nights, with_web_at_night

from abn_drift import ABNDriftOnline, load_detector, save_detector

NEW = days(5, 1)


def named(cd, x):
    return {(e.status, e.cause_kind) for e in map(cd.explain, np.split(x, len(x) // DAY))}


def test_only_a_fixed_camera_has_a_view(camera, scene_cd, cd):
    assert camera._core.reference.scaler.view is not None
    for other in scene_cd, cd, untrained(lots(10, 12, 0)):
        assert other._core.reference.scaler.view is None


def test_the_signals_of_photographs_hold_no_sketch(scene_cd):
    assert "sketch" not in scene_cd.signals(scenes(2, 0)[0])


def test_a_reference_keeps_no_frames_sketch(camera):
    assert "sketch" not in camera._core.reference.rows


@pytest.mark.parametrize(
    "mishap, kind",
    [
        (elsewhere, "wrong view"),
        (lambda x: x[:, ::-1, ::-1], "wrong view"),
        (lambda x: 255 - x, "wrong view"),
        (covered, "local obstruction"),
        (with_glare, "local obstruction"),
    ],
    ids=["elsewhere", "upside down", "negative", "half covered", "glare"],
)
def test_a_mishap_is_a_fault(camera, mishap, kind):
    assert named(camera, mishap(NEW)) == {("fault", kind)}


def test_a_lost_view_is_a_fault_in_a_stream(camera):
    online = ABNDriftOnline.from_detector(camera, 1000)
    assert online.predict_many(elsewhere(NEW[:DAY]))["data"]["status"][-1] == "fault"
    assert online.explain().cause_kind == "wrong view"


def test_a_caption_does_not_hide_a_lost_view():
    minutes = 60 * np.arange(20 * DAY)
    cd = untrained(with_clock(days(20, 0, size=96), minutes))
    lost = with_clock(elsewhere(days(2, 1, size=96)), minutes)
    assert named(cd, lost) == {("fault", "wrong view")}


def test_a_fault_that_shows_only_at_night_is_a_fault():
    cd = untrained(with_grey_nights(days(20, 0)))
    # Each batch is a night and the day that follows it.
    x = with_web_at_night(with_grey_nights(days(4, 1)))[8:-4]
    assert {status for status, _ in named(cd, x)} == {"fault"}


def test_spots_all_over_the_glass_are_an_obstruction(camera):
    spots = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=NEW.shape[1:3]), 0.8)
    is_spot = spots > np.quantile(spots, 0.75)
    x = to_bytes(NEW * np.where(is_spot, 0.4, 1)[..., None])
    assert named(camera, x) == {("fault", "local obstruction")}


def test_a_few_pictures_that_repeat_leave_no_view_to_show_them():
    cd = untrained(np.tile(NEW[:3], (20, 1, 1, 1)))
    assert cd._core.reference.scaler.view is None


def test_other_things_in_a_part_of_the_view_are_no_fault(camera):
    x = NEW.copy()
    x[:, 8:24, 4:16] = 0.5 * NEW[:, 24:8:-1, 28:16:-1]
    assert "fault" not in {status for status, _ in named(camera, x)}


def test_a_save_keeps_the_view(camera, tmp_path):
    save_detector(camera, tmp_path)
    x = elsewhere(NEW[:DAY])
    assert load_detector(tmp_path).explain(x).readings == pytest.approx(camera.explain(x).readings)


def test_an_accepted_view_is_normal_and_can_be_lost_in_turn(camera):
    cd = copy_of(camera)
    cd.accept(elsewhere(days(8, 2)))
    assert_rate(alarms(cd, elsewhere(days(20, 3)), DAY))
    assert named(cd, NEW[:, ::-1, ::-1]) == {("fault", "wrong view")}


def separate_frames(n, seed):
    rng = np.random.default_rng(seed)
    return to_bytes(view() * rng.uniform(0.6, 1.1, (n, 1, 1, 3)) + rng.normal(0, 3, (n, 32, 32, 3)))


@pytest.mark.parametrize("is_replaced", [False, True], ids=["fitted", "set_reference"])
def test_separate_images_of_a_fixed_view_keep_the_promise(is_replaced):
    cd = untrained(separate_frames(600, 0))
    if is_replaced:
        cd.set_reference(separate_frames(300, 1))
    assert cd.calibration == "independent"
    assert_rate(alarms(cd, separate_frames(2400, 2), DAY))
    assert named(cd, elsewhere(separate_frames(DAY, 3))) == {("fault", "wrong view")}
