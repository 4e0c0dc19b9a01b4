"""Which files of a folder are read, when, and at what times."""

import os
import time
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support.commands import STORY, aged, feeds, incidents, invoke
from support.feeds import days
from support.filming import time_of, write_days, write_video

from abn_drift.images.times import iso
from abn_drift.watch import folders, listing
from abn_drift.watch.folder_reader import FolderReader
from abn_drift.watch.listing import FolderListing
from abn_drift.watch.options import Options


@pytest.fixture
def folder(tmp_path):
    return aged(write_days(tmp_path / "gate", STORY[:6]))


@pytest.fixture
def read(folder, history, gate, tmp_path):
    """A function that lists the folder anew, marks all its frames as read, and returns them."""

    def read_all():
        options = Options(tmp_path, keep=0, fps=10, once=True)
        found = []
        with closing(FolderReader(str(folder), history, gate, options)) as reader:
            while not reader.is_drained:
                for frame in reader.take(24):
                    reader.mark_read(frame)
                    found.append(frame)
        return [frame for frame in found if frame.picture is not None]

    return read_all


def test_each_file_is_read_once_in_order_of_time(read):
    assert [iso(frame.time) for frame in read()] == [time_of(i).isoformat() for i in range(6)]
    assert read() == []


def test_a_file_waits_until_it_has_settled(folder, read, monkeypatch):
    read()
    write_days(folder, STORY[6:7], 6)
    monkeypatch.setattr(folders, "SETTLED", 0.5)
    assert len(read()) == 1
    assert time.time() - max(folder.iterdir()).stat().st_mtime >= 0.5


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


@pytest.mark.parametrize("n_left, is_kept", [(0, True), (1, False)])
def test_files_that_went_long_ago_are_forgotten_unless_the_folder_may_be_unmounted(
    folder, read, history, gate, monkeypatch, n_left, is_kept
):
    name = read()[-1].file
    for path in sorted(folder.iterdir())[n_left:]:
        path.unlink()
    monkeypatch.setattr(listing, "_REMEMBERED_FOR", -1)
    read()
    assert (history.files.get(gate.id, name) is not None) == is_kept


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


def copy_file(source, target):
    """Copy a file as `cp` does, with a new time of change."""
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(source.read_bytes())
    os.utime(target, (0, time.time() - 50))


@pytest.fixture(params=["dated", "undated"])
def either_folder(request, folder):
    """The folder, with the times in its files' names or only in their last changes."""
    if request.param == "undated":
        for number, path in enumerate(sorted(folder.iterdir())):
            os.utime(path, (0, 1.7e9 + 60 * number))
            path.rename(folder / f"img{number}.png")
    return folder


@pytest.mark.parametrize("was_read", [True, False])
def test_files_that_are_archived_by_copy_and_delete_count_once(either_folder, read, was_read):
    paths = sorted(either_folder.iterdir())
    frames = read() if was_read else []
    for path in paths:
        copy_file(path, either_folder / "done" / path.name)
    for path in paths[:3]:
        path.unlink()
    frames += read()
    for path in paths[3:]:
        path.unlink()
    assert len(frames + read()) == 6


def test_a_subfolder_that_leaves_and_returns_counts_once(folder, read, tmp_path):
    aged(write_days(folder / "march", STORY[6:9], 6))
    assert len(read()) == 9
    (folder / "march").rename(tmp_path / "away")
    assert read() == []
    for path in (tmp_path / "away").iterdir():
        copy_file(path, folder / "march" / path.name)
    assert read() == []


@pytest.mark.parametrize("make", [os.symlink, os.link, copy_file])
def test_a_second_name_for_the_newest_image_counts_once(folder, read, make):
    times = []
    for number in range(6, 9):
        newest = max(aged(write_days(folder, STORY[number : number + 1], number)).glob("2*"))
        (folder / "lastsnap.png").unlink(missing_ok=True)
        make(newest, folder / "lastsnap.png")
        times += [iso(frame.time) for frame in read()]
    assert times == [time_of(number).isoformat() for number in range(9)]


def save_shot(path, frame, second, has_exif):
    """Write a camera's file, whose EXIF time if it has one is that of its frame's first shot."""
    exif = Image.Exif()
    if has_exif:
        exif[0x8769] = {0x9003: f"2024:03:05 10:00:{frame:02}"}
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(STORY[50 + frame]).save(path, exif=exif)
    os.utime(path, (0, datetime(2024, 3, 5, 10, 0, second).timestamp()))


@pytest.mark.parametrize("has_exif", [False, True])
@pytest.mark.parametrize("has_second_name", [False, True])
@pytest.mark.parametrize("name", ["img{:03}.png", "2024-03-05T10-00-{:02}.png", "day/{}/shot1.png"])
def test_each_shot_counts_once_even_from_a_frozen_camera(
    folder, read, name, has_second_name, has_exif
):
    read()
    n_read = 0
    for second, frame in enumerate([0, 1, 2, 3, 3, 3, 3, 4]):
        save_shot(folder / name.format(second), frame, second, has_exif)
        if has_second_name:
            save_shot(folder / "latest.png", frame, second, has_exif)
        n_read += len(read())
    assert n_read == 8


def test_a_subfolder_that_is_copied_back_within_one_run_counts_once(
    either_folder, history, gate, tmp_path
):
    listed = FolderListing(str(either_folder), history, gate, Options(tmp_path, keep=0))
    listed.refresh()
    for path in either_folder.iterdir():
        history.files.mark_done(gate.id, os.fsencode(path.name), None)
    away = either_folder.rename(tmp_path / "away")
    listed.refresh()
    for path in away.iterdir():
        copy_file(path, either_folder / path.name)
    listed.refresh()
    assert not history.files.has_unread(gate.id)


def test_a_camera_that_starts_in_2000_is_not_silent_until_now(watch_once, tmp_path):
    folder = write_days(tmp_path / "gate", STORY[:24])
    for hour, frame in enumerate(days(1, 8)[:5]):
        Image.fromarray(frame).save(folder / f"2000-01-01T0{hour}-00-00.png")
    watch_once(tmp_path / "state", aged(folder))
    assert incidents(tmp_path / "state") == []


def test_one_video_of_the_wrong_year_leaves_the_feeds_clock_alone(folder, read, gate):
    gate.last_time, gate.images = read()[-1].time, 6
    write_video(folder / "2025-03-01T12-00-00.mkv", STORY[:3])
    os.utime(folder / "2025-03-01T12-00-00.mkv", (0, time_of(6).timestamp()))
    assert iso(read()[0].time) == time_of(5).isoformat()


def test_the_hour_that_summer_time_repeats_gives_new_images(folder, read, gate):
    gate.last_time = read()[-1].time
    aged(write_days(folder, STORY[20:26]))
    assert [iso(frame.time) for frame in read()] == [time_of(i).isoformat() for i in (4, 5)]


def test_a_segment_in_a_dated_folder_ends_at_its_last_change(folder, read):
    read()
    (folder / "2025-03-01/14/gate").mkdir(parents=True)
    path = write_video(folder / "2025-03-01/14/gate/07.30.mkv", STORY[:100])
    os.utime(path, (0, datetime(2025, 3, 1, 14, 7, 40).timestamp()))
    assert iso(read()[0].time) == "2025-03-01T14:07:30"


def test_a_video_that_grows_is_read_on(folder, read):
    read()
    whole = write_video(folder / "2024-03-02T10-00-00.ts", STORY[:100], codec="mpeg2video", rate=25)
    content = whole.read_bytes()
    offsets = []
    for length in len(content) // 376 * 188, len(content):
        whole.write_bytes(content[:length])
        aged(folder)
        offsets.append([frame.offset for frame in read()])
    assert offsets[0] and offsets[1]
    np.testing.assert_allclose(np.floor(np.concatenate(offsets) * 10 + 1e-6), np.arange(40))


def test_a_pipe_with_an_images_name_holds_up_nothing(watch_once, folder, tmp_path):
    os.mkfifo(folder / "pipe.jpg")
    done = watch_once(tmp_path / "state", folder)
    assert "; 6 images" in done.stdout
    assert "pipe.jpg cannot be read" in done.stdout


@pytest.mark.parametrize("n_images, status", [(0, 2), (6, 0)])
def test_files_of_other_types_are_counted_and_named(watch_once, tmp_path, n_images, status):
    folder = write_days(tmp_path / "gate", STORY[:n_images])
    for name in "a.dcm", "b\x1b[2J.dcm":
        (folder / name).write_bytes(b"DICM")
    done = watch_once(tmp_path / "state", aged(folder), status=status)
    assert "2 file(s) of other types, such as a.dcm" in done.stdout


@pytest.mark.parametrize("n_right_before", [0, 24])
def test_files_from_the_future_leave_the_feeds_clock_right(watch_once, tmp_path, n_right_before):
    folder = write_days(tmp_path / "gate", STORY[:n_right_before])
    for hour, frame in enumerate(days(1, 8)[:3]):
        Image.fromarray(frame).save(folder / f"2096-01-01T1{hour}-00-00.png")
    watch_once(tmp_path / "state", aged(folder))
    watch_once(tmp_path / "state", aged(write_days(folder, STORY[24:48], n_right_before)))
    feed = feeds(tmp_path / "state")["gate"]
    assert feed["images"] == n_right_before + 27
    assert iso(feed["last_time"]) == time_of(n_right_before + 23).isoformat()
    assert incidents(tmp_path / "state") == []


def test_one_file_that_is_dated_a_day_late_opens_no_silence(watch_once, tmp_path):
    folder = write_days(tmp_path / "gate", STORY[:48])
    write_days(folder, days(1, 8)[:1], first=48 + 24)
    watch_once(tmp_path / "state", aged(folder))
    assert iso(feeds(tmp_path / "state")["gate"]["last_time"]) == time_of(47).isoformat()
    assert incidents(tmp_path / "state") == []


def test_copies_that_are_named_by_unix_times_get_advice_that_works(tmp_path):
    (tmp_path / "gate").mkdir()
    for number, frame in enumerate(STORY[:24]):
        Image.fromarray(frame).save(tmp_path / "gate" / f"{1709272800 + 3600 * number}.png")
    options = "--state", tmp_path / "state", "--once", "--backend", "pytorch"
    assert "pass --time-format (%s" in invoke("watch", aged(tmp_path / "gate"), *options).stdout
    stated = "--time-format", "%s", "--timezone", "Asia/Tokyo"
    done = invoke("watch", f"again={tmp_path / 'gate'}", *options, *stated)
    assert "again: learning; 24 images, the last at 2024-03-02 14:00:00" in done.stdout
    assert "--time-format" not in done.stdout


@pytest.mark.parametrize(
    "name, codec, form",
    [
        ("a.dav", "libx264", "h264"),
        ("a.264", "libx264", "h264"),
        ("a.m2ts", "libx264", "mpegts"),
        ("a.mxf", "mpeg2video", "mxf"),
    ],
)
def test_a_recorders_own_files_are_read(folder, read, name, codec, form):
    read()
    write_video(folder / name, STORY[:50], rate=25, codec=codec, form=form)
    aged(folder)
    assert len(read()) == 20


def test_names_with_the_day_first_open_no_silence(watch_once, tmp_path):
    (tmp_path / "gate").mkdir()
    for number, frame in enumerate(STORY[:48]):
        path = tmp_path / "gate" / f"{time_of(number):%d-%m-%Y-%H}-15-00.png"
        Image.fromarray(frame).save(path)
        os.utime(path, (0, time_of(number).timestamp()))
    assert (
        "the last at 2024-03-04 17:00:00"
        in watch_once(tmp_path / "state", tmp_path / "gate").stdout
    )
    assert incidents(tmp_path / "state") == []
