"""From a feed's signals to incidents."""

import numpy as np
import pytest
from support import scenes
from support.feeds import DAY, blurred, days, to_bytes

from abn_drift import ABNDrift, shifts
from abn_drift.online.incidents import Ended, Opened
from abn_drift.online.monitor import Monitor
from abn_drift.reference.reference_set import ReferenceSet


class Run:
    """Frames come one second apart, so that a time is a frame's number."""

    def __init__(self, cd, normal=None):
        self.cd, self.monitor = cd, Monitor.start(normal or cd._core.references, 0)

    def __call__(self, x):
        signals = self.cd._core.observe(x, times=1.0 + self.monitor.tally.count + np.arange(len(x)))
        return list(self.monitor.advance(signals))


def told(events):
    return [
        (e.incident, e.judged.verdict.diagnosis.kind if isinstance(e, Opened) else "ended")
        for e in events
    ]


def test_healthy_days_and_a_slow_season_open_no_fault(camera):
    run, x = Run(camera), days(150, 1)
    season = (
        np.linspace(0, 0.5, len(x))[:, None, None, None]
        * (np.arange(32) > 20)[:, None, None]
        * [0.3, 0, -0.3]
    )
    assert told(run(days(100, 2))) == []
    events = run(to_bytes(x * (1 + season / 3)))
    assert not [e for e in events if isinstance(e, Opened) and e.judged.verdict.status == "fault"]
    assert run.monitor.recent is not run.monitor.normal.first


def test_a_fault_is_one_incident_with_its_start_and_its_end(camera):
    run = Run(camera)
    opened, ended = run(np.concatenate([days(5, 1), blurred(days(30, 2)), days(5, 3)]))
    assert told([opened, ended]) == [(1, "blur"), (1, "ended")]
    assert opened.start == pytest.approx(5 * DAY, abs=2) and ended.end == pytest.approx(
        35 * DAY, abs=8
    )
    assert run.monitor.tally.status == "normal"


def test_a_standing_fault_does_not_hide_the_next(camera):
    run = Run(camera)
    assert told(run(np.roll(days(8, 1), 2, 2))) == [(1, "geometry")]
    assert told(run(shifts.apply(np.roll(days(4, 2), 2, 2), "noise"))) == [(2, "noise")]
    assert told(run(np.roll(days(4, 3), 2, 2))) == [(2, "ended")]
    assert told(run(np.zeros((40, 32, 32, 3), np.uint8)))[-1][0] == 3
    assert told(run(days(4, 4)))[-1] == (1, "ended") and len(run.monitor.views) == 1


@pytest.mark.parametrize("length", [24, 27, 30])
def test_a_camera_that_is_put_back_opens_no_second_incident(camera, length):
    x = np.concatenate([days(1, 1), np.roll(days(3, 2), 2, 2)[:length], days(2, 3)])
    assert told(Run(camera)(x)) == [(1, "geometry"), (1, "ended")]


def test_a_frozen_feed_is_an_incident_and_cannot_be_accepted(camera):
    run, x = Run(camera), days(6, 1)
    (opened,) = run(np.concatenate([x[:30], x[30:31].repeat(100, 0)]))
    assert told([opened]) == [(1, "frozen feed")] and opened.start == 31
    with pytest.raises(ValueError, match="frozen"):
        run.monitor.accept()
    assert told(run(x[31:])) == [(1, "ended")]


@pytest.mark.parametrize("length", [40, pytest.param(300, marks=pytest.mark.slow)])
def test_a_fault_is_never_learnt_however_slowly_it_comes(camera, length):
    run, x = Run(camera), days(length, 1)
    sigmas = np.linspace(0, 1.2, length)
    events = [
        (sigma, e)
        for sigma, day in zip(sigmas, np.split(x, length))
        for e in run(blurred(day, sigma))
    ]
    faults = [
        sigma for sigma, e in events if isinstance(e, Opened) and e.judged.verdict.status == "fault"
    ]
    assert faults[0] < 0.8 and run.monitor.tally.status == "fault"


def test_accepting_ends_the_incident_and_keeps_the_old_view_and_faults_in_the_new(camera):
    run = Run(camera)
    run(days(2, 5))
    assert run.monitor.accept() is None
    run(np.roll(days(3, 1), 2, 2))
    assert run.monitor.accept() == [Ended(1, 5 * DAY)]
    assert told(run(np.concatenate([np.roll(days(10, 2), 2, 2), days(5, 3)]))) == []
    assert told(run(blurred(np.roll(days(3, 4), 2, 2)))) == [(2, "blur")]


def test_a_thinned_baseline_tests_every_frame(camera):
    run = Run(camera, ReferenceSet([camera._core.reference.thinned(160)]))
    assert told(run(days(60, 1))) == [] and len(run.monitor.recent.rows) == 160
    assert told(run(blurred(days(1, 2)))) == [(1, "blur")]


def test_a_few_days_find_a_gross_fault_and_vouch_for_nothing(camera):
    short = ABNDrift.from_config(camera.get_config())
    with pytest.warns(UserWarning, match="too short"):
        short.set_reference(days(5, 6), groups=np.arange(5 * DAY) // DAY)
    run = Run(short)
    assert told(run(days(10, 1))) == [] and run.monitor.tally.status == "unknown"
    assert told(run(blurred(days(3, 2), 2))) == [(1, "blur")]


def test_separate_images_have_incidents_too(scene_cd):
    run = Run(scene_cd)
    assert told(run(scenes(2000, 7)[0])) == []
    assert told(run(blurred(scenes(100, 8)[0]))) == [(1, "blur")]
    assert told(run(shifts.apply(blurred(scenes(60, 9)[0]), "brightness", "large"))) == [
        (2, "brightness")
    ]
    assert told(run(scenes(60, 10)[0])) == [(2, "ended"), (1, "ended")]
    x, y = scenes(3000, 11)
    assert told(run(x[y == 0]))[:1] == [(3, "class mix")]
