"""What the pages show, and the single file of `--html`."""

import html
import re
import shlex
import time
from dataclasses import replace

import numpy as np
import pytest
from support import parts, write_folder
from support.browsing import browsing, needs_chromium, overflow_of
from support.commands import STORY, aged, feeds, incidents, invoke
from support.feeds import days
from support.filming import write_days
from support.histories import add_incident

from abn_drift import save_detector
from abn_drift.images.times import DAY
from abn_drift.store.history import SILENT, History, Reading, Stretch
from abn_drift.watch.pages import single_file, wall
from abn_drift.watch.pages.charts import charts
from abn_drift.watch.pages.feed import feed_page
from abn_drift.watch.pages.incident import incident_page
from abn_drift.watch.pages.timeline import Axis, timeline
from abn_drift.watch.words import how_long


def file_of(history, folder):
    single_file.write(history, folder / "page.html")
    return (folder / "page.html").read_text()


def pages_of(state):
    """Return the page of the only feed, and those of its incidents in order of their start."""
    with History(state) as history:
        (tile,) = wall.wall(history, is_running=True).tiles
        found = [incident_page(history, each, tile) for each in history.incidents.all()]
        return feed_page(history, tile), found


def test_the_title_counts_the_feeds_in_trouble(story):
    assert "<title>1 of 1 feed needs a look</title>" in story.page


def test_an_incident_compares_pictures_from_the_same_time_of_day(story):
    blur, move = pages_of(story.state)[1]
    for page, caption in (blur, "During"), (move, "Now"):
        before, after = page.pictures["Before"], page.pictures[caption]
        assert before.time < page.incident.start <= after.time
        assert (after.time - before.time) % DAY == 0
    assert move.pictures["Now"].time == move.tile.record.last_time


def test_an_ended_incident_reads_in_the_past_tense(story):
    blur, move = pages_of(story.state)[1]
    assert re.fullmatch("gate had a fault for [34] days", blur.title)
    assert move.title == "gate: Check the camera's mount"


def test_a_move_and_a_cover_are_marked_where_they_are(story, watch_once, tmp_path):
    assert pages_of(story.state)[1][1].marks.move == pytest.approx([0, 2 / 32], abs=0.01)
    frames = days(7, 1)
    frames[48:, :16, :14] = 250
    watch_once(tmp_path / "state", aged(write_days(tmp_path / "gate", frames)))
    (box,) = pages_of(tmp_path / "state")[1][0].marks.boxes
    assert box == pytest.approx([0, 0, 14 / 32, 16 / 32], abs=0.15)


def test_new_content_shows_its_clusters_and_the_models_readings(tmp_path):
    x, _ = parts.parts(500, seed=1)
    x[250::4], _ = parts.flawed(x[250::4], seed=0)
    reference, labels = parts.parts(600, seed=0)
    cd = parts.fit(
        write_folder(tmp_path / "reference", reference[..., 0]), labels, transform=np.float32
    )
    save_detector(cd, tmp_path / "detector")
    folder, state = aged(write_days(tmp_path / "line", x[..., 0])), tmp_path / "state"
    options = (
        "--detector",
        tmp_path / "detector",
        "--allow-pickle",
        "--html",
        tmp_path / "page.html",
    )
    invoke("watch", folder, "--state", state, "--once", *options)
    refusal = invoke("watch", folder, "--state", state, "--once", status=2).stderr
    assert "pass --allow-pickle" in refusal
    assert "damaged" not in refusal
    feed, (page,) = pages_of(state)
    titles = {chart.title for chart in feed.charts.shown}
    assert {"Share of “defect”", "Unfamiliar pictures", "Estimated accuracy"} <= titles
    first = page.tile.record.first_time
    shown = [shot.time - first for cluster in page.clusters for shot in cluster.pictures]
    numbers = np.array([12 * (each // DAY) + each % DAY // 3600 for each in shown])
    assert len(numbers) >= 6 and ((numbers >= 250) & (numbers % 4 == 2)).mean() > 0.7
    assert (tmp_path / "page.html").read_text().count("An unfamiliar picture") == len(numbers)


def test_the_timeline_is_green_only_on_days_with_tested_images(watch_once, tmp_path):
    write_days(tmp_path / "gate", STORY[:48])
    write_days(tmp_path / "gate", days(8, 5), first=12 * 5)
    watch_once(tmp_path / "state", aged(tmp_path / "gate"))
    line = pages_of(tmp_path / "state")[0].timeline
    midnight = line.axis.first // DAY * DAY
    states = [(each.state, int((each.start - midnight) // DAY)) for each in line.stretches]
    assert states == [("untested", 0), ("tested", 1), ("none", 4), ("tested", 5)]


def test_the_timeline_runs_on_empty_while_nothing_comes(gate):
    gate.first_time, gate.last_time, gate.arrived_at = 0, 10 * DAY, time.time() - 7 * DAY
    line = timeline(gate, [Stretch(gate.id, 0, 10 * DAY, "tested")], [], seconds=9 * DAY)
    ends = [(each.state, round(each.end / DAY)) for each in line.stretches]
    assert (round(line.axis.first / DAY), ends) == (8, [("tested", 11), ("none", 17)])


def test_only_incidents_that_overlap_lie_in_different_lanes(history, gate):
    gate.last_time = 100
    for start, end in ((10, 30), (20, 40), (30, 50)):
        add_incident(history, gate, start, end)
    assert [bar.lane for bar in timeline(gate, [], history.incidents.all()).bars] == [0, 1, 0]


def test_a_chart_breaks_at_a_gap_and_marks_what_is_unusual(history, gate):
    for day, value in (1, 100), (2, 104), (3, 96), (8, 100), (9, 60):
        history.readings.add(Reading(gate.id, day * DAY, "brightness", value, 90, 110))
    (chart,) = charts(history, gate.id, Axis(0, 10 * DAY)).shown
    assert re.findall(r"M(\d+),", chart.line) == ["100", "800"]
    assert re.findall(r"M(\d+),", chart.outliers) == ["900"]
    assert (chart.latest, chart.departure, chart.usual) == ("60", "below", "90 to 110")


def test_no_feed_is_normal_while_watch_is_not_running(watch_once, tmp_path):
    watch_once(tmp_path / "state", aged(write_days(tmp_path / "gate", STORY[:24])))
    with History(tmp_path / "state") as history:
        running, stopped = (wall.wall(history, is_running).tiles[0] for is_running in (True, False))
    assert (running.label, stopped.label) == ("Normal", "Not watched")
    assert stopped.advice.startswith("It was normal when watch stopped.")


@pytest.mark.parametrize(
    "seconds, words",
    [(45, "45 seconds"), (50_800, "14 hours"), (47 * 3600, "1 day and 23 hours"), (9e5, "10 days")],
)
def test_a_duration_is_in_round_words(seconds, words):
    assert how_long(seconds) == words


def test_no_images_leaves_the_pictures_out(story, tmp_path):
    invoke("history", story.state, "--html", tmp_path / "page.html", "--no-images")
    assert "data:image" not in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("name", ["gate", "-f $(a) <b> 'c'"])
def test_the_files_commands_work_as_they_are_copied(name, story_state, tmp_path):
    invoke("feeds", story_state, "rename", "--", "gate", name)

    def copy_and_run(word):
        with History(story_state) as history:
            page = file_of(history, tmp_path)
        assert "<b> " not in page and "<form" not in page
        commands = map(html.unescape, re.findall("<code>(.*?)</code>", page))
        invoke(*next(words for words in map(shlex.split, commands) if word in words)[1:])
        return feeds(story_state)[name]["state"]

    states = [copy_and_run(word) for word in ("acknowledge", "accept", "--undo", "relearn")]
    assert states == ["fault", "normal", "fault", "learning"]


@pytest.mark.slow
@needs_chromium
@pytest.mark.parametrize("normal, silent", [(0, 0), (90, 9)])
def test_the_file_in_a_browser(normal, silent, story_state, tmp_path):
    with History(story_state) as history:
        gate = history.feeds.get_or_add("gate")
        for number in range(normal + silent):
            new = history.feeds.get_or_add(f"<script>{'x' * 80}{number}")
            feed = replace(gate, id=new.id, name=new.name, status="normal")
            history.feeds.save(feed)
            if number < silent:
                add_incident(history, feed, gate.last_time, key=SILENT)
        file_of(history, tmp_path)
    with browsing(width=360) as tab:
        tab.clock.install()
        tab.goto((tmp_path / "page.html").as_uri())
        assert overflow_of(tab) == 0
        states = tab.locator(".tile .state").all_inner_texts()
        assert states == ["Fault", *["Silent"] * silent, *["Normal"] * normal]
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")
        bars = (
            "[...document.querySelectorAll('.track a')].filter(a => document.querySelector(a.hash))"
        )
        assert tab.evaluate(f"{bars}.length") == len(incidents(story_state))
        assert not tab.is_visible("#stale")
        tab.clock.fast_forward(7 * DAY * 1000)
        assert "made 7 days ago" in tab.inner_text("#stale") and tab.is_visible("#stale")
