"""Sampling a video at its key frames."""

import av
import numpy as np
import pytest
from support.feeds import days
from support.filming import write_video

from abn_drift import Video
from abn_drift.images.decoding import as_picture, key_frame_of, sampled

X = days(20, 0, size=64)  # At ten frames a second, they last for 24 s.


def write(path, interval=20, codec="libx264", more="", **options):
    """Write `X` with a key frame in so many, and with frames that refer to later ones."""
    settings = f"keyint={interval}:min-keyint={interval}:scenecut=0{more}"
    params = {"x264-params": settings, "x265-params": f"{settings}:log-level=none"}
    return write_video(path, X, codec=codec, options=params, **options)


def frames_of(path, fps=1, after=-1.0, key_gap=10):
    with Video(path).opened() as container:
        found = sampled(container, fps, after, skip_broken=True, longest_key_gap=key_gap)
        return {round(offset, 2): picture for offset, picture in found}


@pytest.mark.parametrize(
    "name, codec, more",
    [
        ("a.mp4", "libx264", ""),
        ("a.mkv", "libx264", ":open-gop=1"),
        ("a.ts", "libx264", ""),
        ("a.h264", "libx264", ""),
        ("a.mp4", "libx265", ""),
        ("a.hevc", "libx265", ":open-gop=0"),
    ],
)
def test_key_frames_have_the_times_and_pixels_of_a_whole_decoding(name, codec, more, tmp_path):
    path = write(tmp_path / name, codec=codec, more=more)
    keys, whole = frames_of(path), frames_of(path, fps=None, key_gap=None)
    assert list(keys) == list(range(0, 24, 2))
    for offset, picture in keys.items():
        assert np.array_equal(picture, whole[offset])
        assert np.array_equal(picture, as_picture(key_frame_of(picture).decode()))
    assert list(frames_of(path, after=10)) == list(range(12, 24, 2))


def test_at_most_one_is_taken_each_second(tmp_path):
    assert [int(each) for each in frames_of(write(tmp_path / "a.mp4", 3))] == list(range(24))


@pytest.mark.parametrize("interval, expected", [(100, [0, 10, 20]), (120, list(range(24)))])
def test_rarer_ones_than_ten_seconds_lose_no_second(interval, expected, tmp_path):
    path = write(tmp_path / "a.mp4", interval)
    keys, whole = frames_of(path), frames_of(path, key_gap=None)
    assert list(keys) == expected
    assert all(np.array_equal(keys[offset], whole[offset]) for offset in keys)


def test_a_video_that_refreshes_gradually_is_decoded_whole(tmp_path):
    path = write(tmp_path / "a.mp4", more=":intra-refresh=1:bframes=0")
    assert set(frames_of(path)) >= set(range(8, 24))


def test_a_broken_key_frame_costs_only_itself(tmp_path):
    path = write(tmp_path / "a.mp4")
    with av.open(path) as container:
        place = [each.pos for each in container.demux(video=0) if each.is_keyframe][3]
    with open(path, "r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 8)
    assert list(frames_of(path)) == [offset for offset in range(0, 24, 2) if offset != 6]


def test_a_frame_that_its_container_turns_is_not_kept_as_a_key_frame(tmp_path):
    path = write(tmp_path / "a.mp4", rotation=90)
    assert np.array_equal(frames_of(path)[2], frames_of(path, key_gap=None)[2])
    assert key_frame_of(frames_of(path)[2]) is None
