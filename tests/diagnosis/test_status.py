"""On a feed, a fault is told from new conditions, and named."""

import numpy as np
import pytest
from scipy import ndimage
from support import DATA, ROOT, assert_rate
from support.detectors import untrained
from support.feeds import DAY, days, to_bytes

from abn_drift import ABNDriftOnline, shifts
from abn_drift.signals import phases

NEW = days(20, seed=1)


def smudged(x):
    out = x.copy()
    out[:, 16:24, 8:16] = 0.8 * shifts.apply(x, "blur", 2)[:, 16:24, 8:16]
    return out


def with_nights(x):
    """The last third of each day is dark, but for three lamps."""
    lamps = np.zeros(x.shape[1:])
    lamps[[20, 22, 27], [5, 18, 25]] = 1500, 1100, 600
    is_night = (np.arange(len(x)) % DAY >= 8)[:, None, None, None]
    return to_bytes(np.where(is_night, 0.06 * x + ndimage.gaussian_filter(lamps, (1, 1, 0)), x))


def named(cd, x):
    """Return each day's status and cause."""
    return [(e.status, e.cause_kind) for e in map(cd.explain, np.split(x, len(x) // DAY))]


FAULTS = {
    "blur": lambda x: shifts.apply(x, "blur", 0.6),
    "noise": lambda x: shifts.apply(x, "noise", 5),
    "haze": lambda x: shifts.apply(x, "contrast", 0.7),
    "geometry": lambda x: np.roll(x, 1, 2),
    "local obstruction": smudged,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faults_are_found_and_named_by_day(camera, cause):
    assert named(camera, FAULTS[cause](NEW)).count(("fault", cause)) >= 19


def test_nights_are_new_conditions(camera):
    assert named(camera, with_nights(NEW)).count(("changed", "new conditions")) >= 19


def test_nights_hide_no_fault(camera):
    assert named(camera, FAULTS["blur"](with_nights(NEW))).count(("fault", "blur")) >= 18


def test_nights_are_no_fault_in_a_stream(camera):
    online = ABNDriftOnline.from_detector(camera, 1000)
    statuses = online.predict_many(with_nights(NEW))["data"]["status"]
    assert (statuses == "changed").mean() > 0.5
    assert (statuses == "fault").mean() < 0.05


def test_a_fault_that_starts_late_in_the_day(camera):
    x = NEW.copy()
    is_late = np.arange(len(x)) % DAY >= 8
    x[is_late] = shifts.apply(x[is_late], "blur")
    assert named(camera, x).count(("fault", "blur")) >= 19


def test_a_moved_camera_says_by_how_much(camera):
    cause = camera.explain(np.roll(NEW[:DAY], (4, -3), (1, 2))).cause
    assert cause == "geometry: the picture has moved by about 5 pixels (3 left, 4 down)"


def test_a_move_is_told_beside_another_fault(camera):
    cause = camera.explain(shifts.apply(np.roll(NEW[:DAY], 2, 2), "noise")).cause
    assert cause.startswith("noise")
    assert cause.endswith("moved by about 2 pixels right")


def test_a_smudge_is_marked_where_it_lies(camera):
    where = camera.explain(smudged(NEW[:DAY])).where
    assert where.marked[9:11, 5:7].all()
    assert where.marked.mean() < 0.25


@pytest.mark.parametrize("move", [(0, 0), (1.5, -2), (-20, 30.5)])
def test_registration_recovers_a_move(move):
    scene = ndimage.gaussian_filter(np.random.default_rng(0).normal(128, 200, (96, 128)), 1)
    moved = 0.5 * ndimage.shift(scene, move)
    template, row = phases.phases(np.float32([scene, moved]))
    assert tuple(phases.register(row[None], template, 96, 128)[0, 2:]) == move


@pytest.mark.skipif(not (DATA / "bay.tar.gz").exists(), reason=f"no bay in {DATA}")
@pytest.mark.slow
def test_the_real_faults_of_bay_and_its_autumn(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "benchmarks")
    from cameras import archive

    frames = archive(DATA / "bay.tar.gz")

    def of(*prefixes):
        return np.stack([x for name, x in frames.items() if name.startswith(prefixes)])

    cd = untrained(of("2016-06", "2016-07"))
    autumn = [cd.predict(of(f"2016-11-{day:02}"))["data"]["status"] for day in range(1, 31)]
    assert autumn.count("changed") >= 25
    assert_rate([status == "fault" for status in autumn])
    for dates, cause in [
        ([f"2017-01-{day:02}" for day in range(1, 7)], "geometry"),
        ([f"2017-04-{day}" for day in range(17, 23)], "haze"),
        ([f"2017-05-{day}" for day in range(25, 31)], "brightness"),
    ]:
        found = [cd.explain(of(day)) for day in dates]
        assert sum(each.status == "fault" for each in found) >= 5, cause
        assert sum(cause in (each.cause_kind, *each.runners_up) for each in found) >= 4, cause
