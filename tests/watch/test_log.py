"""The log of `watch`."""

import io
import logging
import re
import threading

import pytest
from support.commands import STORY, aged
from support.filming import write_days

from abn_drift.cautions import caution
from abn_drift.watch.log import LOG, logging_to, logging_warnings
from abn_drift.watch.supervisor import Supervisor

LINE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (INFO|WARNING|ERROR) .+")


@pytest.fixture
def log():
    stream = io.StringIO()
    with logging_to(stream):
        yield stream


def in_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def test_standard_error_holds_only_lines_with_a_time_and_a_level(story):
    assert "is watching 1 feed" in story.stderr
    assert [line for line in story.stderr.splitlines() if not LINE.fullmatch(line)] == []


def test_the_log_stays_off_standard_output(story):
    assert not LINE.search(story.stdout)


def test_a_drift_warning_of_any_thread_is_logged_each_time(log):
    with logging_warnings():
        for _ in range(2):
            in_a_thread(lambda: caution("The reference is short."))
    assert log.getvalue().count("WARNING The reference is short.") == 2


def test_the_command_logs_our_warnings_but_not_the_libraries_logs(
    watch_once, tmp_path, monkeypatch
):
    def complain(supervisor):
        caution("The reference is short.")
        library = logging.Logger("library")  # With no handler, it writes to standard error.
        library.error("The password is hunter2.")

    monkeypatch.setattr(Supervisor, "clear_out", complain)
    done = watch_once(tmp_path / "state", aged(write_days(tmp_path / "gate", STORY[:2])))
    assert "WARNING The reference is short." in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    "secret",
    [
        "rtsp://admin:hunter2@cam/live",
        "http://cam/?key=a hunter2",
        "admin:hunter2@cam",
        "a://\nhunter2",
    ],
)
def test_no_password_reaches_any_handler(secret, caplog):
    LOG.warning("Could not read %s", secret)
    assert caplog.messages == ["Could not read (a URL, left out)"]


def test_a_file_name_is_logged_whole_but_cannot_forge_a_line(log):
    LOG.warning("gate: Could not read %s.", "cam@2x\nERROR.png")
    assert log.getvalue().endswith("gate: Could not read cam@2x\\nERROR.png.\n")


def test_a_thread_that_crashes_is_logged():
    stream = io.StringIO()
    with logging_to(stream):
        in_a_thread(lambda: 1 / 0)
    assert re.search("ERROR The thread .* stopped: ZeroDivisionError", stream.getvalue())
