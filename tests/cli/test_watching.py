"""Mistakes in the arguments of `abn-drift watch`, `history` and `accept`."""

import os

import pytest
from support.commands import invoke
from support.histories import sql

from abn_drift.store.history import VERSION, History


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The current folder, which holds an empty folder `gate` and a folder `other` of someone else's."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gate").mkdir()
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "notes.txt").touch()
    return tmp_path


@pytest.fixture
def empty_state(tmp_path):
    with History(tmp_path, create=True):
        return tmp_path


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("gate gate --state state", "NAME=SOURCE"),
        ("absent --state state", "a folder, a video file or a URL"),
        ("gate --state gate/state", "outside"),
        ("gate --state other", "holds something else"),
        ("gate --state state --detector other --learn 1d", "Leave out --learn"),
        ("gate --state state --task regression", "without --model"),
        ("gate --state state --notify-pictures", "without --notify"),
        ("gate --state state --notify nowhere://hunter2", "--notify number 1"),
        ("gate --state state --learn 39", "40 images or more"),
        ("gate --state state --keep 30", "a duration such as"),
        ("gate --state state --metrics 70000", "PORT, HOST:PORT or off"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(arguments, message, root):
    before = set(root.rglob("*"))
    assert message in invoke("watch", *arguments.split(), "--once", status=2).stderr
    assert set(root.rglob("*")) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "gate --state state rtsp://admin:hunter2@cam",
        "cam.local/v?p=hunter2 --state state",
        "gate --state state --notify nowhere://hunter2",
    ],
)
def test_an_error_repeats_no_password(arguments, root):
    assert "hunter2" not in invoke("watch", *arguments.split(), status=2).stderr


def test_history_refuses_a_folder_that_is_no_state_folder(tmp_path):
    assert "state folder of watch" in invoke("history", tmp_path, status=2).stderr


def test_history_refuses_a_later_version(empty_state):
    sql(empty_state, f"PRAGMA user_version = {VERSION + 1}")
    assert "Upgrade" in invoke("history", empty_state, status=2).stderr


def test_accept_refuses_an_unknown_feed(empty_state):
    assert "name of a feed" in invoke("accept", empty_state, "gate", status=2).stderr


def test_a_files_name_reaches_standard_error_escaped(root):
    (root / "other" / "a\x1b[2J\nb.png").write_bytes(b"no picture")
    (root / "other" / "\x07.dcm").touch()
    (root / "other" / "notes.txt").unlink()
    stderr = invoke("fit", "other", "--out", "detector", "--backend", "pytorch", status=2).stderr
    assert r"\x07.dcm" in stderr and r"a\x1b[2J\nb.png" in stderr
    assert all(line.isprintable() for line in stderr.splitlines())


def test_a_file_of_arguments_in_another_encoding_is_refused(root):
    (root / "feeds").write_text("gate\n", "utf-16")
    assert "Save it as UTF-8" in invoke("watch", "@feeds", "--state", "state", status=2).stderr


def test_tensorflow_takes_only_the_gpu_memory_that_it_needs(empty_state, monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    invoke("history", empty_state)
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
