"""Undoing an accept, acknowledging, and removing, renaming and learning a feed again."""

import io
import shutil

import numpy as np
import pytest
from support.commands import STORY, aged, feeds, incidents, invoke, watching
from support.feeds import days
from support.filming import START, wait_for, write_days, write_video
from support.histories import copy_of_version_1, sql

from abn_drift.watch.state_folder import lock_of


def moved(count, seed, by=2):
    return np.roll(days(count, seed), by, 2)


@pytest.fixture
def go_on(story, story_state, watch_once, tmp_path):
    """A function that lets the feed of `STORY` take more frames, and returns what `watch` printed."""
    folder = shutil.copytree(story.folder, tmp_path / "gate")

    def take(frames=()):
        write_days(folder, frames, first=len(list(folder.iterdir())))
        return watch_once(story_state, aged(folder)).stdout

    return take


def open_ids(state):
    return [each["id"] for each in incidents(state) if each["end"] is None]


class TestUndo:
    def test_the_incident_opens_again_and_lasts_until_the_camera_is_back(self, story_state, go_on):
        before = incidents(story_state)
        invoke("accept", story_state, "gate")
        go_on(moved(3, 5))
        assert "opened 1 incident again" in invoke("accept", story_state, "gate", "--undo").stdout
        assert incidents(story_state) == before
        assert f"Incident {before[-1]['id']} began" in go_on(moved(5, 6))
        assert incidents(story_state) == before
        go_on(days(3, 7))
        assert (len(incidents(story_state)), feeds(story_state)["gate"]["state"]) == (2, "normal")

    def test_a_view_that_has_gone_opens_nothing_until_it_comes_again(self, story_state, go_on):
        invoke("accept", story_state, "gate")
        go_on(days(3, 5))
        assert "opened 0 incidents" in invoke("accept", story_state, "gate", "--undo").stdout
        go_on(days(2, 6))
        assert not open_ids(story_state)
        go_on(moved(2, 7))
        assert incidents(story_state)[-1]["cause_kind"] == "geometry" and open_ids(story_state)

    def test_each_takes_back_one_view_and_never_what_was_learnt(self, story_state, go_on):
        invoke("accept", story_state, "gate")
        go_on(np.concatenate([moved(2, 5), moved(3, 6, by=-3)]))
        (second,) = open_ids(story_state)
        invoke("accept", story_state, "gate")
        invoke("accept", story_state, "gate", "--undo")
        assert open_ids(story_state) == [second]
        assert "1 accepted view" in invoke("feeds", story_state).stdout
        invoke("accept", story_state, "gate", "--undo")
        assert "has none" in invoke("accept", story_state, "gate", "--undo", status=2).stderr
        go_on(days(3, 7))
        assert not open_ids(story_state)


class TestReminders:
    @pytest.fixture
    def a_day_later(self, story_state, go_on):
        def wait():
            sql(story_state, "UPDATE incidents SET announced_at = announced_at - 86400")
            return go_on()

        return wait

    def test_an_open_fault_is_recalled_once_a_day(self, go_on, a_day_later):
        printed = [go_on(), a_day_later(), go_on(), a_day_later()]
        assert [each.count("Still to do") for each in printed] == [0, 1, 0, 1]

    @pytest.mark.parametrize("by_id", [False, True])
    def test_an_acknowledged_one_is_not_and_its_end_is_told(
        self, by_id, story_state, go_on, a_day_later
    ):
        invoke("acknowledge", story_state, open_ids(story_state)[0] if by_id else "gate")
        printed = a_day_later()
        assert "Still to do" not in printed and ", acknowledged" in printed
        assert "the incident is over" in go_on(days(3, 5))
        assert "got none" in invoke("acknowledge", story_state, "gate", status=2).stderr


class TestRename:
    def test_the_feed_goes_on_under_either_name(self, story, story_state, watch_once, go_on):
        invoke("feeds", story_state, "rename", "gate", "north")
        go_on(moved(1, 5))
        watch_once(story_state, f"north={story.folder}")
        assert {name: feed["images"] for name, feed in feeds(story_state).items()} == {"north": 204}
        assert {each["feed"] for each in incidents(story_state)} == {"north"}

    def test_a_new_feed_of_the_old_name_leaves_its_incidents_alone(
        self, story, story_state, watch_once
    ):
        invoke("feeds", story_state, "rename", "gate", "north")
        watch_once(story_state, story.folder, f"north={story.folder}")
        assert (
            sorted(each["feed"] for each in incidents(story_state)) == ["gate"] * 2 + ["north"] * 2
        )

    def test_a_name_that_is_taken_is_refused(self, story_state):
        sql(story_state, "INSERT INTO feeds (name) VALUES ('dock')")
        assert "is free" in invoke("feeds", story_state, "rename", "gate", "dock", status=2).stderr


class TestRemove:
    def test_nothing_of_the_feed_is_left_and_the_other_stays(self, tmp_path):
        state = copy_of_version_1(tmp_path)
        dock, before = feeds(state)["dock"]["id"], incidents(state)
        invoke("feeds", state, "remove", "dock")
        assert (list(feeds(state)), incidents(state)) == (["gate"], before)
        assert not list(state.glob(f"learning/{dock}/*"))
        for (table,) in sql(
            state, "SELECT name FROM sqlite_master WHERE sql LIKE '%feed INTEGER%'"
        ):
            assert not sql(state, f"SELECT * FROM {table} WHERE feed = ?", dock), table

    @pytest.mark.parametrize(
        "answer, flags, left", [("\n", [], 1), ("y\n", [], 0), ("", ["--yes"], 0)]
    )
    def test_a_terminal_is_asked_first(self, answer, flags, left, story_state, monkeypatch):
        terminal = io.StringIO(answer)
        terminal.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", terminal)
        done = invoke("feeds", story_state, "remove", "gate", *flags, status=2 * left)
        assert (len(feeds(story_state)), "[y/N]" in done.stderr) == (left, not flags)

    def test_an_earlier_releases_watch_is_not_asked(self, tmp_path):
        state = copy_of_version_1(tmp_path)
        with lock_of(state):
            assert "Restart it" in invoke("feeds", state, "remove", "dock", status=2).stderr
        assert not sql(state, "SELECT * FROM requests")


class TestRelearn:
    @pytest.fixture(scope="class")
    def learnt(self, tmp_path_factory):
        """A folder of twelve days, and twelve after a move, with the state that has learnt ten of them."""
        root = tmp_path_factory.mktemp("learnt")
        write_days(root / "gate", np.concatenate([days(12, 1), moved(12, 2)]))
        self.watch(root)
        return root

    @pytest.fixture
    def root(self, learnt, tmp_path):
        return shutil.copytree(learnt, tmp_path / "root")

    @staticmethod
    def watch(root, frames=()):
        write_days(root / "gate", frames, first=len(list(root.glob("gate/*"))))
        options = "--learn", "10d", "--backend", "pytorch", "--once"
        return invoke("watch", aged(root / "gate"), "--state", root / "state", *options)

    @pytest.mark.parametrize(
        "dates, first, last",
        [
            (["--since", "2024-03-13", "--until", "2024-03-24"], 13, 24),
            (["--since", "2024-03-13"], 13, 22),
            (["--until", "2024-03-24"], 15, 24),
            (["--since", "2024-03-18"], 18, 27),
        ],
    )
    def test_chosen_dates_become_normal(self, dates, first, last, root):
        invoke("feeds", root / "state", "relearn", "gate", *dates)
        done = self.watch(root)
        assert "was closed" in done.stdout
        assert ("The detector is ready" in done.stderr) == (last <= 24)
        self.watch(root, moved(6, 3))
        line = invoke("feeds", root / "state").stdout
        assert line.startswith("gate: normal; 360 images")
        assert f"learnt from 2024-03-{first} 06:00:00 to 2024-03-{last} 17:00:00" in line
        self.watch(root, days(2, 4))
        assert [each["end"] is None for each in incidents(root / "state")] == [False, True]

    def test_dates_from_before_a_fault_find_it_again(self, root):
        invoke("feeds", root / "state", "relearn", "gate", "--until", "2024-03-12")
        self.watch(root, moved(2, 3))
        assert feeds(root / "state")["gate"]["state"] == "fault"

    def test_with_no_dates_it_learns_what_comes(self, root):
        invoke("feeds", root / "state", "relearn", "gate")
        self.watch(root, moved(5, 3))
        assert "learning, 60 images so far" in invoke("feeds", root / "state").stdout
        self.watch(root, moved(7, 4))
        assert feeds(root / "state")["gate"]["state"] == "normal"

    def test_dates_without_images_are_refused_and_nothing_is_lost(self, root):
        before = feeds(root / "state"), incidents(root / "state")
        dates = "--since", "2023-01-01", "--until", "2024-03-02"
        assert (
            "got 24" in invoke("feeds", root / "state", "relearn", "gate", *dates, status=2).stderr
        )
        assert (feeds(root / "state"), incidents(root / "state")) == before

    def test_files_that_have_gone_meanwhile_are_named(self, root):
        invoke("feeds", root / "state", "relearn", "gate", "--since", "2024-03-13")
        shutil.rmtree(root / "gate")
        assert "learns from now on" in self.watch(root).stderr

    def test_recordings_are_read_again(self, tmp_path):
        (tmp_path / "gate").mkdir()
        for hour in range(2):
            name = f"{START:%Y-%m-%d}T0{hour}-00-00.mkv"
            write_video(tmp_path / "gate" / name, days(10, hour), rate=1)
        self.watch(tmp_path)
        dates = "--since", "2024-03-01 00:01", "--until", "2024-03-01 01:01"
        invoke("feeds", tmp_path / "state", "relearn", "gate", *dates)
        assert "Fitting a detector to 120 frames" in self.watch(tmp_path).stderr

    def test_a_detectors_feed_starts_again_from_it(self, story_state, go_on):
        invoke("accept", story_state, "gate")
        refusal = invoke("feeds", story_state, "relearn", "gate", "--since", "2024-03-02", status=2)
        assert "from a detector" in refusal.stderr
        invoke("feeds", story_state, "relearn", "gate")
        go_on(moved(2, 5))
        assert feeds(story_state)["gate"]["state"] == "fault"


@pytest.mark.slow
def test_a_running_watch_carries_out_each_action(saved_camera, tmp_path):
    state, gate = tmp_path / "state", aged(write_days(tmp_path / "gate", STORY))
    dock = aged(write_days(tmp_path / "dock", STORY[:12]))
    with watching(gate, dock, "--state", state, "--detector", saved_camera, "--metrics", "off"):
        wait_for(lambda: feeds(state).get("gate", {}).get("images") == len(STORY))
        invoke("accept", state, "gate")
        invoke("accept", state, "gate", "--undo")
        invoke("feeds", state, "rename", "gate", "north")
        invoke("acknowledge", state, "north")
        invoke("feeds", state, "remove", "dock")
        write_days(dock, STORY[12:24], first=12)
        write_days(gate, days(3, 5), first=len(STORY))
        wait_for(lambda: feeds(state)["north"]["images"] == len(STORY) + 36)
        assert (list(feeds(state)), open_ids(state)) == (["north"], [])
