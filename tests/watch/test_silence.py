"""The rules of silence, on hand-made times."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from abn_drift.images.times import DAY, from_datetime
from abn_drift.watch.silence import SilenceTracker

HOUR = 3600
SUMMER_TIME = from_datetime(datetime(2024, 3, 31, 2))  # When Europe's clocks leap by an hour.


@pytest.fixture
def each_minute(gate):
    """The record of a feed that was learnt long ago, and has sent an image each minute until the leap."""
    gate.first_time = gate.learnt_until = 0
    gate.last_time = SUMMER_TIME - 60
    gate.usual_gap = gate.longest_gap = 60
    gate.images = 99
    return gate


@pytest.mark.parametrize(
    "zone, n_incidents", [(None, 0), (ZoneInfo("Europe/Berlin"), 0), (ZoneInfo("UTC"), 1)]
)
def test_summer_time_is_no_gap_unless_the_zone_has_none(history, each_minute, zone, n_incidents):
    tracker = SilenceTracker(history, each_minute, fps=1, zone=zone)
    tracker.note_image(SUMMER_TIME + HOUR, is_live=False)
    assert len(history.incidents.all()) == n_incidents


def test_a_folder_that_cannot_be_read_is_silent_after_a_minute(history, each_minute, monkeypatch):
    each_minute.learnt_until = None
    tracker = SilenceTracker(history, each_minute, fps=1)
    assert not tracker.is_overdue(is_live=False, problem="It is gone.")
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert tracker.is_overdue(is_live=False, problem="It is gone.")
    assert not tracker.is_overdue(is_live=False)


def test_gaps_that_recur_three_times_become_usual(history, each_minute):
    tracker = SilenceTracker(history, each_minute, fps=1)
    for hour in range(1, 12):
        tracker.note_image(SUMMER_TIME + hour * HOUR, is_live=False)
    assert len(history.incidents.all()) == 3


def test_the_usual_gap_outlasts_a_long_outage(history, each_minute):
    tracker = SilenceTracker(history, each_minute, fps=1)
    for minute in range(5):
        tracker.note_image(SUMMER_TIME + 300 * DAY + 61 * minute, is_live=False)
    assert len(history.incidents.all()) == 1


def test_a_recording_is_never_silent(history, each_minute):
    tracker = SilenceTracker(history, each_minute, fps=1, is_video_file=True)
    tracker.note_image(SUMMER_TIME + 10 * DAY, is_live=False)
    assert history.incidents.all() == []


def test_the_limit_is_twice_the_usual_gap(history, each_minute):
    assert SilenceTracker(history, each_minute, fps=1).limit(is_live=False) == 120


def test_a_young_feed_may_yet_show_a_night(history, each_minute):
    each_minute.first_time = each_minute.last_time - DAY
    assert SilenceTracker(history, each_minute, fps=1).limit(is_live=False) == 24 * 60


def test_a_feed_that_is_being_learnt_may_pause_for_a_long_weekend(history, each_minute):
    each_minute.learnt_until = None
    assert SilenceTracker(history, each_minute, fps=1).limit(is_live=False) == 3.5 * DAY


@pytest.mark.parametrize("is_live, is_overdue", [(False, True), (True, False)])
def test_time_without_a_watch_counts_only_for_a_folder(history, each_minute, is_live, is_overdue):
    each_minute.arrived_at = time.time() - HOUR
    assert SilenceTracker(history, each_minute, fps=1).is_overdue(is_live) == is_overdue
