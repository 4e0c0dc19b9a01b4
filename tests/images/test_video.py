"""Video files as a source."""

import os
from datetime import datetime

import numpy as np
import pytest
from support import scenes
from support.filming import write_video
from support.reading import assert_reads_as, read_all, spec_of

from abn_drift import Video
from abn_drift.images import times

X = scenes(60, 3)[0]  # Six seconds, at the ten frames a second that `write_video` takes.
MOMENT = datetime(2023, 1, 2, 3, 4, 5)


@pytest.fixture(scope="module")
def spec():
    return spec_of(X)


@pytest.fixture
def path(tmp_path):
    return write_video(tmp_path / "2024-05-17T09-30-00.mkv", X)


def assert_starts_at(path, moment):
    first = next(iter(Video(path)))
    assert first.filename.time == pytest.approx(times.from_datetime(moment), abs=0.01)


def test_a_video_gives_its_frames(spec, path):
    assert_reads_as(path, X, spec)


def test_fps_takes_fewer_frames(spec, path):
    assert_reads_as(Video(path, fps=2), X[::5], spec)


def test_fps_must_be_positive(path):
    with pytest.raises(ValueError, match="fps"):
        Video(path, fps=0)


def test_a_folder_or_a_list_of_videos_gives_all_their_frames(spec, path, tmp_path):
    later = write_video(tmp_path / "2024-05-17T09-31-00.mkv", X[:10])
    assert len(read_all(tmp_path, spec)) == 70
    assert len(read_all([path, later], spec)) == 70


def test_times_count_from_the_one_in_the_name(spec, path):
    offsets = read_all(path, spec)["time"] - times.from_datetime(datetime(2024, 5, 17, 9, 30))
    np.testing.assert_allclose(offsets, np.arange(60) / 10, atol=1e-3)


def test_without_that_a_video_starts_at_its_creation_time(tmp_path):
    path = write_video(tmp_path / "a.mkv", X, creation_time=MOMENT.astimezone().isoformat())
    assert_starts_at(path, MOMENT)


def test_without_either_a_video_ends_at_its_last_change(tmp_path):
    path = write_video(tmp_path / "a.mkv", X)
    os.utime(path, (0, MOMENT.timestamp() + 6))
    assert_starts_at(path, MOMENT)


def test_a_phones_video_is_turned_upright(tmp_path):
    wide = np.zeros((3, 32, 48, 3), np.uint8)
    wide[:, :, :10] = 255
    frame, *_ = Video(write_video(tmp_path / "a.mp4", wide, codec="mpeg4", rotation=90))
    assert np.abs(np.asarray(frame, int) - np.rot90(wide[0])).mean() < 5


def test_a_broken_video_is_named(spec, tmp_path):
    path = write_video(tmp_path / "a.mp4", X, codec="mpeg4")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="could not read .*a.mp4"):
        read_all(path, spec)


def test_a_title_that_is_not_utf8_is_passed_over(tmp_path):
    path = write_video(tmp_path / "clip.mkv", X, title="Caf? cam")
    path.write_bytes(path.read_bytes().replace(b"Caf? cam", "Café cam".encode("latin-1")))
    assert len(list(Video(path))) == len(X)
