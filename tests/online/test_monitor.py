"""From a feed's signals to incidents."""

import numpy as np
import pytest
from support import scenes, slow
from support.detectors import copy_of
from support.feeds import DAY, blurred, days, to_bytes

from abn_drift import ABNDrift, shifts
from abn_drift.online.incidents import Ended, Opened
from abn_drift.online.monitor import Monitor
from abn_drift.reference.reference_set import ReferenceSet


class Feed:
    """Gives frames to a monitor. They come one second apart, so that a time is a frame's number."""

    def __init__(self, cd, references=None):
        self.cd = cd
        self.monitor = Monitor.start(references or cd._core.references, 0)

    def events(self, x):
        times = 1.0 + self.monitor.tally.count + np.arange(len(x))
        return list(self.monitor.advance(self.cd._core.observe(x, times=times)))

    def incidents(self, x):
        return summary(self.events(x))


def summary(events):
    """Return each event's incident, with its cause or "ended"."""
    return [
        (
            event.incident,
            event.judged.verdict.diagnosis.kind if isinstance(event, Opened) else "ended",
        )
        for event in events
    ]


def opens_a_fault(events):
    opened = [event for event in events if isinstance(event, Opened)]
    return any(event.judged.verdict.status == "fault" for event in opened)


def moved(x):
    return np.roll(x, 2, 2)


def test_healthy_days_open_no_incident(camera):
    assert Feed(camera).incidents(days(50, 2)) == []


@pytest.mark.slow
def test_a_slow_season_is_learnt_and_opens_no_fault(camera):
    feed, x = Feed(camera), days(150, 1)
    tint = np.zeros(x.shape[1:])
    tint[21:] = 0.05, 0, -0.05
    season = np.linspace(0, 1, len(x))[:, None, None, None] * tint
    assert feed.incidents(days(100, 2)) == []
    assert not opens_a_fault(feed.events(to_bytes(x * (1 + season))))
    assert feed.monitor.recent is not feed.monitor.normal.first


def test_a_fault_is_one_incident_with_its_start_and_its_end(camera):
    feed = Feed(camera)
    opened, ended = feed.events(np.concatenate([days(5, 1), blurred(days(30, 2)), days(5, 3)]))
    assert summary([opened, ended]) == [(1, "blur"), (1, "ended")]
    assert opened.start == pytest.approx(5 * DAY, abs=2)
    assert ended.end == pytest.approx(35 * DAY, abs=8)
    assert feed.monitor.tally.status == "normal"


def test_a_standing_fault_does_not_hide_the_next(camera):
    feed = Feed(camera)
    assert feed.incidents(moved(days(8, 1))) == [(1, "geometry")]
    assert feed.incidents(shifts.apply(moved(days(4, 2)), "noise")) == [(2, "noise")]
    assert feed.incidents(moved(days(4, 3))) == [(2, "ended")]
    assert feed.incidents(np.zeros((40, 32, 32, 3), np.uint8))[-1][0] == 3
    assert feed.incidents(days(4, 4))[-1] == (1, "ended")
    assert len(feed.monitor.views) == 1


@pytest.mark.parametrize("length", [24, 27, 30])
def test_a_camera_that_is_put_back_opens_no_second_incident(camera, length):
    x = np.concatenate([days(1, 1), moved(days(3, 2))[:length], days(2, 3)])
    assert Feed(camera).incidents(x) == [(1, "geometry"), (1, "ended")]


FROZEN_FROM_31 = days(6, 1)[np.minimum(np.arange(130), 30)]


def test_a_frozen_feed_is_an_incident_until_the_picture_moves(camera):
    feed = Feed(camera)
    (opened,) = feed.events(FROZEN_FROM_31)
    assert summary([opened]) == [(1, "frozen feed")]
    assert opened.start == 31
    assert feed.incidents(days(6, 1)[31:]) == [(1, "ended")]


def test_a_frozen_feed_cannot_be_accepted(camera):
    feed = Feed(camera)
    feed.events(FROZEN_FROM_31)
    with pytest.raises(ValueError, match="frozen"):
        feed.monitor.accept()


@pytest.mark.parametrize("n_days", [40, slow(300)])
def test_a_fault_is_never_learnt_however_slowly_it_comes(camera, n_days):
    feed = Feed(camera)
    sigmas = np.linspace(0, 1.2, n_days)
    whole_days = np.split(days(n_days, 1), n_days)
    opens = [opens_a_fault(feed.events(blurred(*each))) for each in zip(whole_days, sigmas)]
    assert sigmas[opens].min() < 0.8
    assert feed.monitor.tally.status == "fault"


def test_without_an_incident_there_is_nothing_to_accept(camera):
    feed = Feed(camera)
    feed.events(days(2, 5))
    assert feed.monitor.accept() is None


def test_accepting_ends_the_incident_and_keeps_the_old_view_and_faults_in_the_new(camera):
    feed = Feed(camera)
    feed.events(days(2, 5))
    feed.events(moved(days(3, 1)))
    assert feed.monitor.accept() == [Ended(1, 5 * DAY)]
    assert feed.incidents(np.concatenate([moved(days(10, 2)), days(5, 3)])) == []
    assert feed.incidents(blurred(moved(days(3, 4)))) == [(2, "blur")]


def test_a_thinned_reference_tests_every_frame(camera):
    feed = Feed(camera, ReferenceSet([camera._core.reference.thinned(160)]))
    assert feed.incidents(days(60, 1)) == []
    assert len(feed.monitor.recent.rows) == 160
    assert feed.incidents(blurred(days(1, 2))) == [(1, "blur")]


def test_against_a_few_days_only_a_gross_fault_is_known(camera):
    short = copy_of(camera)
    with pytest.warns(UserWarning, match="too short"):
        short.set_reference(days(5, 6), groups=np.arange(5 * DAY) // DAY)
    feed = Feed(short)
    assert feed.incidents(days(10, 1)) == []
    assert feed.monitor.tally.status == "unknown"
    assert feed.incidents(blurred(days(3, 2), 2)) == [(1, "blur")]


@pytest.mark.parametrize("n_clean", [200, slow(2000)])
def test_separate_images_have_incidents_too(scene_cd, n_clean):
    feed = Feed(scene_cd)
    assert feed.incidents(scenes(n_clean, 7)[0]) == []
    assert feed.incidents(blurred(scenes(100, 8)[0])) == [(1, "blur")]
    also_bright = shifts.apply(blurred(scenes(60, 9)[0]), "brightness", "large")
    assert feed.incidents(also_bright) == [(2, "brightness")]
    assert feed.incidents(scenes(60, 10)[0]) == [(2, "ended"), (1, "ended")]


@pytest.mark.slow
def test_a_lasting_change_of_class_mix_can_open_an_incident(scene_cd):
    """The recent reference follows such a change, and with many fits it does so before one opens."""
    x, y = scenes(1200, 12)
    new, labels = scenes(3000, 11)
    found = []
    for seed in range(4):
        cd = ABNDrift(x, y_ref=y, model=scene_cd.model, seed=seed, verbose=0)
        found.append([cause for _, cause in Feed(cd).incidents(new[labels == 0])])
    assert any("class mix" in causes for causes in found)
