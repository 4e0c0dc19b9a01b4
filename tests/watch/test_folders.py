"""Which files of a folder are read, when, and at what times."""

import os
from types import SimpleNamespace

import pytest
from PIL import Image
from support.commands import STORY, aged, feeds, incidents
from support.feeds import days
from support.filming import time_of, write_days, write_video

from abn_drift.images.times import iso
from abn_drift.watch import folders
from abn_drift.watch.folders import FolderReader


@pytest.fixture
def folder(tmp_path):
    return aged(write_days(tmp_path / "gate", STORY[:6]))


@pytest.fixture
def read(folder, history, gate):
    """A function that lists the folder anew, marks all its frames as read, and returns them."""

    def read_all():
        reader = FolderReader(str(folder), 10, True, history, gate)
        found = []
        while frames := reader.take(24):
            for frame in frames:
                reader.mark_read(frame)
            found += [frame for frame in frames if frame.picture is not None]
        return found

    return read_all


def test_each_file_is_read_once_in_order_of_time(read):
    assert [iso(frame.time) for frame in read()] == [time_of(i).isoformat() for i in range(6)]
    assert read() == []


def test_a_file_waits_until_it_has_settled(folder, read, monkeypatch):
    read()
    write_days(folder, STORY[6:7], 6)
    monkeypatch.setattr(folders, "SETTLED", 60)
    assert read() == []
    monkeypatch.setattr(folders, "SETTLED", 0)
    assert len(read()) == 1


def test_a_dated_file_that_is_touched_is_no_new_image(folder, read):
    read()
    os.utime(min(folder.iterdir()), (0, 1e9))
    assert read() == []


def test_an_undated_file_that_is_written_anew_is_a_new_image(folder, read):
    read()
    for frame, modified in zip(STORY[6:8], (1.7e9, 1.7e9 + 60)):
        Image.fromarray(frame).save(folder / "latest.png")
        os.utime(folder / "latest.png", (0, modified))
        assert len(read()) == 1


def test_a_video_that_is_replaced_is_read_from_its_start(folder, read):
    read()
    for frames in (days(2, 1), days(3, 2)):
        write_video(folder / "latest.mkv", frames)
        os.utime(folder / "latest.mkv", (0, 1.7e9))
        assert len(read()) == len(frames)


def test_an_empty_folder_may_be_unmounted_and_keeps_its_records(folder, read, history, gate):
    name = read()[0].file
    for path in folder.iterdir():
        path.unlink()
    FolderReader(str(folder), 1, True, history, gate).forget_removed()
    assert history.files.get(gate.id, name) is not None


@pytest.fixture(scope="module")
def bad_files(watch_once, tmp_path_factory):
    """Three runs on 24 files, of which one is broken and one at first is only half written."""
    root = tmp_path_factory.mktemp("bad_files")
    folder = aged(write_days(root / "gate", STORY[:24]))
    broken, unfinished = sorted(folder.iterdir())[3:5]
    whole = unfinished.read_bytes()
    broken.write_bytes(b"no picture")
    os.utime(broken, (0, 1e9))
    unfinished.write_bytes(whole[:200])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folders, "SETTLED", 0)
        at_first = watch_once(root / "state", folder)
        unfinished.write_bytes(whole)
        once_finished = watch_once(root / "state", folder)
        broken.unlink()
        once_removed = watch_once(root / "state", folder)
    return SimpleNamespace(
        broken=broken.name,
        unfinished=unfinished.name,
        at_first=at_first,
        once_finished=once_finished,
        once_removed=once_removed,
    )


def test_a_broken_file_is_skipped_counted_and_named(bad_files):
    assert "22 images" in bad_files.at_first.stdout
    assert "1 unreadable" in bad_files.at_first.stdout
    assert bad_files.broken in bad_files.at_first.stderr


def test_an_unfinished_file_is_not_reported_and_is_read_later(bad_files):
    assert bad_files.unfinished not in bad_files.at_first.stderr
    assert "23 images" in bad_files.once_finished.stdout


def test_a_broken_file_that_has_gone_is_forgotten(bad_files):
    assert "unreadable" not in bad_files.once_removed.stdout
    assert "23 images" in bad_files.once_removed.stdout


def test_a_broken_video_with_an_odd_name_stops_no_other(watch_once, tmp_path):
    folder = tmp_path / "dock"
    folder.mkdir()
    (folder / os.fsdecode(b"caf\xe9.mp4")).write_bytes(b"no video")
    write_video(folder / "latest.mkv", days(2, 1))
    done = watch_once(tmp_path / "state", aged(folder), "--fps", 10)
    assert "; 24 images" in done.stdout


@pytest.fixture(scope="module")
def misdated(watch_once, tmp_path_factory):
    """The state after twelve days with a blur and two misdated files, and a move of the others."""
    root = tmp_path_factory.mktemp("misdated")
    folder = write_days(root / "gate", STORY[:144])
    for frame, year in zip(days(1, 8), (1999, 2099)):
        Image.fromarray(frame).save(folder / f"{year}-01-01T12-00-00.png")
    watch_once(root / "state", aged(folder))
    (folder / "done").mkdir()
    for path in folder.glob("2024*.png"):
        path.rename(folder / "done" / path.name)
    watch_once(root / "state", folder)
    return root / "state"


def test_a_file_that_is_moved_counts_once(misdated):
    assert feeds(misdated)["gate"]["images"] == 146


def test_wrong_dates_open_no_incident(misdated):
    assert [incident["cause_kind"] for incident in incidents(misdated)] == ["blur"]


def test_wrong_dates_do_not_move_the_feeds_clock(misdated):
    feed = feeds(misdated)["gate"]
    assert iso(feed["first_time"]) == time_of(0).isoformat()
    assert iso(feed["last_time"]) == time_of(143).isoformat()
