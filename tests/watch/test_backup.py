"""`abn-drift backup`."""

import numpy as np
import pytest
from support.commands import STORY, aged, feeds, incidents, invoke, watching
from support.feeds import days
from support.filming import wait_for, write_days
from support.histories import copy_of_version_1, sql


def files_of(folder):
    files = (path for path in folder.glob("*/**/*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_copy_goes_on_as_the_original_does(story, story_state, watch_once, tmp_path):
    invoke("backup", story_state, tmp_path / "copy")
    folder = aged(write_days(tmp_path / "gate", np.concatenate([STORY, days(3, 5)])))
    printed = [watch_once(state, folder).stdout for state in (story_state, tmp_path / "copy")]
    assert printed[0] == printed[1] and "the incident is over" in printed[0]
    assert (tmp_path / "copy").stat().st_mode & 0o077 == 0


def test_version_1_is_copied_as_it_is_with_the_frames_that_it_learns(tmp_path):
    state = copy_of_version_1(tmp_path)
    invoke("backup", state, tmp_path / "copy")
    assert files_of(tmp_path / "copy") == files_of(state)
    assert incidents(tmp_path / "copy") == incidents(state)
    assert sql(tmp_path / "copy", "PRAGMA user_version") == [(1,)]


def test_nothing_is_overwritten_and_no_half_copy_is_left(tmp_path):
    state = copy_of_version_1(tmp_path)
    assert "is in use" in invoke("backup", state, state, status=2).stderr
    next(state.glob("learning/*/*")).unlink()
    invoke("backup", state, tmp_path / "copy", status=2)
    assert list(tmp_path.iterdir()) == [state]


@pytest.mark.slow
def test_copies_from_all_stages_of_a_running_watch_reach_its_result(tmp_path):
    state = tmp_path / "state"
    folder = aged(write_days(tmp_path / "gate", np.concatenate([days(10, 0), STORY])))
    options = "--learn", "12d", "--backend", "pytorch", "--metrics", "off"
    copies = {}

    def copy_and_count():
        copy = tmp_path / "copies" / str(len(list(tmp_path.glob("copies/*"))))
        invoke("backup", state, copy)
        feed = feeds(copy)["gate"]
        copies[feed["images"] // 100, feed["learnt_until"]] = copy
        return feed["images"]

    with watching(folder, "--state", state, *options):
        wait_for(lambda: feeds(state))
        wait_for(lambda: copy_and_count() == 312, seconds=300)
    assert {learnt is None for _, learnt in copies} == {True, False}
    for copy in copies.values():
        invoke("watch", folder, "--state", copy, *options, "--once")
        assert (feeds(copy)["gate"]["images"], incidents(copy)) == (312, incidents(state))
