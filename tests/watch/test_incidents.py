"""From a feed's frames to its incidents, through the command."""

import io
import json

import numpy as np
import pandas
from support.commands import STORY, aged, feeds, incidents, invoke
from support.feeds import days
from support.filming import time_of, write_days
from support.histories import copy_of_version_1, sql

from abn_drift.online import session
from abn_drift.store.history import History


def test_a_passing_blur_is_an_incident_from_its_first_frame(story):
    blur = incidents(story.state)[0]
    assert (blur["feed"], blur["status"], blur["cause_kind"]) == ("gate", "fault", "blur")
    assert blur["start"] == time_of(4 * 12).isoformat()
    assert blur["end"] > blur["start"]


def test_a_move_that_stays_is_an_open_incident(story):
    _, move = incidents(story.state)
    assert (move["status"], move["end"]) == ("fault", None)
    assert "moved" in move["cause"]
    assert feeds(story.state)["gate"]["state"] == "fault"


def test_announcements_and_the_summary_go_to_standard_output(story):
    assert "gate: Check the camera's focus" in story.stdout
    assert "gate: the incident is over (blur)" in story.stdout
    assert f"gate: fault; {len(STORY)} images" in story.stdout


def test_history_lists_the_documented_fields(story):
    listed = json.loads(invoke("history", story.state, "--json").stdout)
    fields = "id feed start noticed end status cause_kind cause action harm harm_level accepted"
    assert [list(incident) for incident in listed] == [fields.split()] * 2


def test_a_restart_within_an_incident_changes_nothing(story, watch_once, tmp_path):
    folder = tmp_path / "gate"
    for first, last in ((0, 70), (70, len(STORY))):
        watch_once(tmp_path / "state", aged(write_days(folder, STORY[first:last], first)))
    assert incidents(tmp_path / "state") == incidents(story.state)


def test_an_accepted_view_is_normal_from_then_on(story_state, watch_once, tmp_path):
    assert "ended 1 incident" in invoke("accept", story_state, "gate").stdout
    moved = np.roll(days(3, 7), 2, 2)
    watch_once(story_state, aged(write_days(tmp_path / "gate", moved, len(STORY))))
    assert [incident["accepted"] for incident in incidents(story_state)] == [False, True]
    assert feeds(story_state)["gate"]["state"] == "normal"


def test_a_gap_is_an_incident_from_the_last_image_to_the_next(story_state, watch_once, tmp_path):
    moved = np.roll(days(1, 8), 2, 2)
    watch_once(story_state, aged(write_days(tmp_path / "gate", moved, 24 * 12)))
    silence = incidents(story_state)[-1]
    assert (silence["cause_kind"], silence["status"]) == ("silent", "unknown")
    assert silence["start"] == time_of(len(STORY) - 1).isoformat()
    assert silence["end"] == time_of(24 * 12).isoformat()


def test_a_feed_that_sends_nothing_is_silent_and_cannot_be_accepted(story, story_state, watch_once):
    sql(story_state, "UPDATE feeds SET arrived_at = arrived_at - 5 * 86400")
    assert "gate: silent" in watch_once(story_state, story.folder).stdout
    assert incidents(story_state)[-1]["end"] is None
    assert "Mend it first" in invoke("accept", story_state, "gate", status=2).stderr


def test_old_incidents_are_forgotten_with_their_thumbnails(story, story_state, watch_once):
    blur, move = incidents(story_state)
    watch_once(story_state, story.folder, "--keep", "2d")
    assert incidents(story_state) == [move]
    with History(story_state) as history:
        assert history.thumbnails.of_owner(feeds(story_state)["gate"]["id"], blur["id"]) == []


def readings_of(state):
    with History(state) as history:
        return history.readings.of_feed(feeds(state)["gate"]["id"])


def test_the_history_holds_the_readings_of_each_day(story):
    sharpness = [each for each in readings_of(story.state) if each.name == "sharpness"]
    assert len(sharpness) == 15
    assert [each.value < each.low for each in sharpness[:7]] == [False] * 3 + [True] * 4


def test_old_readings_are_forgotten(story, story_state, watch_once):
    watch_once(story_state, story.folder, "--keep", "2d")
    assert len({each.time for each in readings_of(story_state)}) == 2


def test_a_view_beyond_the_most_is_refused_and_the_others_stay(story_state, monkeypatch):
    monkeypatch.setattr(session, "MAX_CONDITIONS", 1)
    assert "would be one more" in invoke("accept", story_state, "gate", status=2).stderr
    assert feeds(story_state)["gate"]["state"] == "fault"


def test_history_exports_the_readings_and_keeps_a_name_from_being_a_formula(story_state):
    sql(story_state, "UPDATE feeds SET name = ?", '=cmd|"a,b"')
    table = pandas.read_csv(io.StringIO(invoke("history", story_state, "--readings").stdout))
    assert list(table) == ["feed", "time", "reading", "value", "low", "high"]
    assert set(table["feed"]) == {"'" + '=cmd|"a,b"'}
    sharpness = table[table["reading"] == "sharpness"].set_index("time").sort_index()
    while_blurred = sharpness["2024-03-06":"2024-03-08"]
    assert len(while_blurred) and (while_blurred["value"] < while_blurred["low"]).all()


def test_a_history_of_version_1_has_no_readings(tmp_path):
    exported = invoke("history", copy_of_version_1(tmp_path), "--readings").stdout
    assert exported == "feed,time,reading,value,low,high\n"
