"""The state folder's lock, and the commands on a state folder of version 1."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import FIXTURES
from support.commands import feeds, incidents, invoke
from support.filming import wait_for
from support.histories import copy_of_version_1, sql

from abn_drift import load_detector, save_detector
from abn_drift.store.history import VERSION
from abn_drift.watch import action_requests, state_folder
from abn_drift.watch.state_folder import lock_of

# The released state folder's own detector, in the save format of that release.
OLD_DETECTOR = FIXTURES / "history-1" / "state" / "network"


def version_of(state):
    return sql(state, "PRAGMA user_version")[0][0]


@pytest.fixture
def old(tmp_path):
    return copy_of_version_1(tmp_path)


@pytest.fixture
def watch_old(old, tmp_path):
    """A function that runs `watch --once` on that state folder, with no new frames."""
    (tmp_path / "gate").mkdir()

    def run(*options, status=0):
        return invoke("watch", tmp_path / "gate", "--state", old, "--once", *options, status=status)

    return run


@pytest.fixture
def started_from_detector(old):
    """Make that state folder what version 1 wrote for `--detector OLD_DETECTOR`."""
    sql(old, "UPDATE settings SET value = '--detector 0123456789abcdef' WHERE key = 'network'")
    sql(old, "UPDATE parts SET feed = 0, name = 'normal' WHERE name = 'normal 0'")
    sql(old, "DELETE FROM parts WHERE name = 'encoder'")


def test_a_second_watch_is_refused_and_migrates_nothing(old, watch_old, monkeypatch):
    monkeypatch.setattr(state_folder, "_LOCK_TIMEOUT", 0)
    with lock_of(old):
        assert "Another watch" in watch_old(status=2).stderr
    assert version_of(old) == 1


def test_history_reads_version_1_while_a_watch_holds_it(old, tmp_path):
    with lock_of(old):
        done = invoke("history", old, "--html", tmp_path / "page.html")
    assert "gate: fault; 288 images" in done.stdout
    assert "<img" in (tmp_path / "page.html").read_text()
    assert version_of(old) == 1


def test_accept_leaves_version_1_to_the_watch_that_holds_it(old):
    with lock_of(old), ThreadPoolExecutor(1) as other_thread:
        asking = other_thread.submit(action_requests.ask, old, "gate")
        wait_for(lambda: sql(old, "SELECT * FROM requests"), seconds=20)
        sql(old, "UPDATE requests SET answer = 'Done.', is_refused = 0")
        assert asking.result() == "Done."
    assert version_of(old) == 1


def test_accept_migrates_version_1_if_no_watch_holds_it(old):
    assert "ended 1 incident" in invoke("accept", old, "gate").stdout
    assert version_of(old) == VERSION


def test_watch_migrates_version_1_and_sends_what_waited(old, watch_old):
    sql(old, "INSERT INTO announcements VALUES ('0037422877', 'opened', 'stdout', 0, 0)")
    before = incidents(old)
    done = watch_old()
    assert f"INFO The history was migrated from version 1 to {VERSION}" in done.stderr
    assert "Incident 0037422877 began" in done.stdout
    assert incidents(old)[: len(before)] == before


@pytest.mark.usefixtures("started_from_detector")
class TestVersion1WithADetector:
    def test_its_detector_is_recognised(self, old, watch_old):
        watch_old("--detector", OLD_DETECTOR)
        assert feeds(old)["gate"]["images"] == 288

    def test_its_detector_is_recognised_in_the_present_save_format(self, old, watch_old, tmp_path):
        save_detector(load_detector(OLD_DETECTOR), tmp_path / "saved again")
        watch_old("--detector", tmp_path / "saved again")
        assert feeds(old)["gate"]["images"] == 288

    def test_another_detector_is_refused(self, watch_old):
        done = watch_old("--detector", FIXTURES / "format-2" / "periods", status=2)
        assert "got another" in done.stderr
