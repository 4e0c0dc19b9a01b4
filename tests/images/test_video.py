"""Video files as a source."""

import os
from datetime import datetime

import numpy as np
import pytest
from support import assert_same, scenes
from support.filming import write_video

from abn_drift import Video, save_detector
from abn_drift.cli import main
from abn_drift.images import times

X = scenes(60, 3)[0]


def seconds(text):
    return times.from_path(text)


def test_a_video_gives_its_frames_signals_with_their_times(scene_cd, tmp_path):
    path = write_video(tmp_path / "2024-05-17T09-30-00.mkv", X)
    signals = scene_cd.signals(path)
    assert_same(signals, scene_cd.signals(X))
    np.testing.assert_allclose(signals["time"] - seconds(path.name), np.arange(60) / 10, atol=1e-3)
    assert_same(scene_cd.signals(Video(path, fps=2)), scene_cd.signals(X[::5]))
    e = scene_cd.explain(path)
    assert (e.start, e.end) == ("2024-05-17T09:30:00", "2024-05-17T09:30:06")
    assert e.ranked_names[0].startswith(f"{path.name} at ")
    write_video(tmp_path / "2024-05-17T09-31-00.mkv", X[:10])
    assert (
        len(scene_cd.signals(tmp_path)) == len(scene_cd.signals(sorted(tmp_path.iterdir()))) == 70
    )


def test_the_start_comes_from_the_video_or_else_its_last_change(tmp_path):
    moment = datetime(2023, 1, 2, 3, 4, 5)
    stated = write_video(tmp_path / "a.mkv", X, creation_time=moment.astimezone().isoformat())
    unstated = write_video(tmp_path / "b.mkv", X)
    os.utime(unstated, (0, moment.timestamp() + 6))
    for path in (stated, unstated):
        assert next(iter(Video(path))).filename.time == pytest.approx(
            seconds(moment.isoformat()), abs=0.01
        )


def test_a_phones_video_is_turned_upright(tmp_path):
    wide = np.zeros((3, 32, 48, 3), np.uint8)
    wide[:, :, :10] = 255
    (frame, *_) = Video(write_video(tmp_path / "a.mp4", wide, codec="mpeg4", rotation=90))
    assert np.abs(np.asarray(frame, int) - np.rot90(wide[0])).mean() < 5


def test_a_broken_video_is_named_and_the_command_samples(scene_cd, tmp_path, capsys):
    path = write_video(tmp_path / "a.mp4", X, codec="mpeg4")
    save_detector(scene_cd, tmp_path / "saved")
    main(["check", str(tmp_path / "saved"), str(path), "--fps", "5"])
    assert "in 30 images" in capsys.readouterr().out
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="could not read .*a.mp4"):
        scene_cd.predict(path)
    with pytest.raises(ValueError, match="fps"):
        Video(path, fps=0)
