"""Several feeds in one state folder."""

from types import SimpleNamespace

import pytest
from support.commands import STORY, aged, feeds
from support.filming import write_days

from abn_drift.watch import supervisor
from abn_drift.watch.folder_reader import FolderReader


@pytest.fixture(scope="module")
def one_broken(watch_once, tmp_path_factory):
    """A run on two folders, in which reading `gate` raises an error that holds a password."""
    root = tmp_path_factory.mktemp("one_broken")
    sources = [aged(write_days(root / name, STORY[:24])) for name in ("gate", "dock")]
    take = FolderReader.take

    def take_or_fail(reader, count):
        frames = take(reader, count)
        if frames and str(sources[0]) in frames[0].picture.filename:
            raise RuntimeError("No answer from rtsp://admin:hunter2@camera")
        return frames

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(supervisor, "_FIRST_WAIT", 0.01)
        patch.setattr(FolderReader, "take", take_or_fail)
        done = watch_once(root / "state", *sources, status=2)
    return SimpleNamespace(state=root / "state", stderr=done.stderr)


def test_a_broken_feed_stops_no_other(one_broken):
    assert feeds(one_broken.state)["dock"]["images"] == 24


def test_a_broken_feed_is_logged_as_an_error_without_its_password(one_broken):
    assert "ERROR gate: It is not being tested" in one_broken.stderr
    assert "hunter2" not in one_broken.stderr


def test_a_normal_feed_that_is_left_out_is_unknown(watch_once, tmp_path):
    dock = aged(write_days(tmp_path / "dock", STORY[:24]))
    gate = aged(write_days(tmp_path / "gate", STORY[:2]))
    assert "dock: normal" in watch_once(tmp_path / "state", dock).stdout
    assert "dock: unknown" in watch_once(tmp_path / "state", gate).stdout
