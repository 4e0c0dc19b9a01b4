"""A source, a fit, an explanation or the state folder fails, for a moment or for good."""

import sqlite3
import threading
import time
from contextlib import closing

import pytest
from support.commands import STORY, aged, feeds, incidents, invoke
from support.feeds import days
from support.filming import webhook, write_days

from abn_drift.recording import descriptions
from abn_drift.store.history import FILE
from abn_drift.store.history.feeds import FeedQueries
from abn_drift.watch import folder_reader, folders, state_folder, storage, supervisor
from abn_drift.watch.feed import FeedRunner
from abn_drift.watch.learner import Learner
from abn_drift.watch.listing import FolderListing


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(supervisor, "_FIRST_WAIT", 0.01)
    monkeypatch.setattr(storage, "_RETRY_WAIT", 0.05)
    monkeypatch.setattr(folders, "_POLL", 0.1)


@pytest.fixture
def folder(tmp_path):
    return aged(write_days(tmp_path / "gate", STORY))


@pytest.fixture
def in_mid_backlog(monkeypatch):
    """A function that has an action taken once, when the first feed has had 48 images."""

    def arrange(action):
        step, actions = FeedRunner.step, [action]

        def step_and_act(runner, fitter):
            if actions and runner.record.images >= 48:
                actions.pop()()
            return step(runner, fitter)

        monkeypatch.setattr(FeedRunner, "step", step_and_act)

    return arrange


def test_a_folder_that_is_away_for_a_moment_loses_nothing(
    watch_once, story, folder, in_mid_backlog
):
    def leave():
        away = folder.rename(folder.with_name("away"))
        threading.Timer(1, away.rename, [folder]).start()

    in_mid_backlog(leave)
    done = watch_once(folder.with_name("state"), folder)
    assert f"; {len(STORY)} images" in done.stdout
    assert "unreadable" not in done.stdout
    assert incidents(folder.with_name("state")) == incidents(story.state)


def test_a_share_that_comes_back_while_its_files_are_given_up_keeps_their_order(
    watch_once, story, folder, in_mid_backlog, monkeypatch
):
    monkeypatch.setattr(folders, "_GRACE", 0)
    away, put = folder.with_name("away"), FolderListing.put

    def unmount():
        folder.rename(away)
        folder.mkdir()

    def put_and_mount(listing, file):
        put(listing, file)
        if file.name == b"2024-03-09T06-00-00.png":
            away.replace(folder)

    monkeypatch.setattr(FolderListing, "put", put_and_mount)
    in_mid_backlog(unmount)
    assert "unreadable" not in watch_once(folder.with_name("state"), folder).stdout
    assert incidents(folder.with_name("state")) == incidents(story.state)


def test_files_that_are_deleted_unread_are_counted_and_hold_up_no_others(
    watch_once, folder, in_mid_backlog, monkeypatch
):
    monkeypatch.setattr(folders, "_GRACE", 0.3)
    doomed = sorted(folder.iterdir())[100:103]
    in_mid_backlog(lambda: [path.unlink() for path in doomed])
    done = watch_once(folder.with_name("state"), folder)
    assert f"; {len(STORY) - 3} images" in done.stdout
    assert ", 3 unreadable" in done.stdout
    assert doomed[0].name in done.stderr


def test_a_missing_folder_is_an_incident_until_it_is_back_and_stops_no_other(watch_once, tmp_path):
    dock, gate = aged(write_days(tmp_path / "dock", STORY[:24])), tmp_path / "gate"
    done = watch_once(tmp_path / "state", gate, dock, status=2)
    assert "dock: normal; 24 images" in done.stdout
    (missing,) = incidents(tmp_path / "state")
    assert "gate cannot be read: No such file" in missing["cause"]
    watch_once(tmp_path / "state", aged(write_days(gate, STORY[:24])), dock)
    assert incidents(tmp_path / "state")[0]["end"] is not None


def test_a_folder_that_hangs_stops_no_other(watch_once, tmp_path, monkeypatch):
    sources = [aged(write_days(tmp_path / name, STORY[:24])) for name in ("gate", "dock")]
    refresh, is_over = FolderListing.refresh, threading.Event()

    def hang_at_gate(listing):
        if listing.path_of(b"").startswith(str(sources[0])):
            is_over.wait()
        refresh(listing)

    monkeypatch.setattr(FolderListing, "refresh", hang_at_gate)
    monkeypatch.setattr(folder_reader, "_HUNG_AFTER", 1)
    try:
        done = watch_once(tmp_path / "state", *sources, status=2)
    finally:
        is_over.set()
    assert "dock: normal; 24 images" in done.stdout
    assert "does not answer" in incidents(tmp_path / "state")[0]["cause"]


def test_a_folder_of_nothing_but_broken_files_is_an_incident(watch_once, tmp_path):
    folder = write_days(tmp_path / "gate", STORY[:12])
    for path in folder.iterdir():
        path.write_bytes(b"no picture")
    watch_once(tmp_path / "state", aged(folder), status=2)
    assert "latest images cannot be read" in incidents(tmp_path / "state")[0]["cause"]


@pytest.mark.parametrize("n_failures, status", [(2, 0), (3, 2)])
def test_a_fit_that_fails_is_tried_again_and_then_is_an_incident(
    tmp_path, monkeypatch, n_failures, status
):
    learn, errors = Learner.learn, [MemoryError()] * n_failures

    def fail_at_first(*arguments):
        if errors:
            raise errors.pop()
        return learn(*arguments)

    monkeypatch.setattr(Learner, "learn", fail_at_first)
    arguments = aged(write_days(tmp_path / "gate", days(4, 0, 16))), "--state", tmp_path / "state"
    arguments += "--once", "--learn", 40, "--backend", "pytorch"
    done = invoke("watch", *arguments, status=status)
    if status == 0:
        assert incidents(tmp_path / "state") == []
        return
    assert "Cause: error: MemoryError()" in done.stdout
    assert "the incident is over (error)" in invoke("watch", *arguments).stdout
    assert feeds(tmp_path / "state")["gate"]["images"] == 48


def test_a_fault_is_announced_without_its_explanation(watch_once, story, folder, monkeypatch):
    monkeypatch.setattr(descriptions, "describe", lambda *_: 1 / 0)
    done = watch_once(folder.with_name("state"), folder)
    assert "gate: Check the camera's focus" in done.stdout
    assert "ERROR gate: Could not describe an incident: ZeroDivisionError" in done.stderr
    found, expected = (incidents(state) for state in (folder.with_name("state"), story.state))
    assert [each["id"] for each in found] == [each["id"] for each in expected]


def test_a_locked_history_is_waited_for(watch_once, story, folder, in_mid_backlog, monkeypatch):
    monkeypatch.setattr(state_folder, "_HISTORY_TIMEOUT", 0.1)
    state = folder.with_name("state")

    def lock():
        database = sqlite3.connect(state / FILE, isolation_level=None, check_same_thread=False)
        database.execute("BEGIN IMMEDIATE")
        threading.Timer(1, database.close).start()

    in_mid_backlog(lock)
    done = watch_once(state, folder)
    assert "cannot be written: database is locked" in done.stderr
    assert "can be written again" in done.stderr
    assert incidents(state) == incidents(story.state)


def test_a_history_that_is_locked_at_the_start_is_waited_for(
    watch_once, story, story_state, monkeypatch
):
    monkeypatch.setattr(state_folder, "_HISTORY_TIMEOUT", 0.1)
    database = sqlite3.connect(story_state / FILE, isolation_level=None, check_same_thread=False)
    database.execute("BEGIN IMMEDIATE")
    threading.Timer(1, database.close).start()
    assert "can be written again" in watch_once(story_state, story.folder).stderr


def test_a_full_disk_is_announced_and_waited_for(
    watch_once, story, folder, in_mid_backlog, monkeypatch
):
    """SQLite gives the error of a full disk when a database reaches its `max_page_count`."""
    save, state = FeedQueries.save, folder.with_name("state")
    full_until = [0]

    def save_unless_full(queries, feed):
        if time.monotonic() < full_until[0]:
            with closing(sqlite3.connect(":memory:")) as database:
                database.execute("PRAGMA max_page_count = 1")
                database.execute("CREATE TABLE more (data)")
        save(queries, feed)

    monkeypatch.setattr(FeedQueries, "save", save_unless_full)
    monkeypatch.setattr(storage, "LASTING", 0.2)
    monkeypatch.setattr(
        storage.StorageGuard, "__init__", _never_giving_up(storage.StorageGuard.__init__)
    )
    in_mid_backlog(lambda: full_until.insert(0, time.monotonic() + 2))
    with webhook() as (address, messages):
        watch_once(state, folder, "--notify", f"json://{address}")
    titles = [message["title"] for message in messages if message["title"].startswith("watch")]
    assert titles == [
        "watch: Make room on its disk, or end the program that locks its history",
        "watch: the feeds are being tested again",
    ]
    assert incidents(state) == incidents(story.state)


def _never_giving_up(init):
    return lambda guard, folder, once, *others: init(guard, folder, False, *others)
