"""The rate, times, depth, colours and orientation of a video's frames."""

from fractions import Fraction

import av
import numpy as np
import pytest
from support import scenes
from support.filming import write_deep_video, write_video
from support.reading import read_all, spec_of

from abn_drift import Video
from abn_drift.images import decoding
from abn_drift.images.decoding import sampled
from abn_drift.images.timestamps import mend_timestamps

X = scenes(60, 3)[0]
THERMAL = (7000 + X[:8, ..., 0].astype(int)).astype(np.uint16)


def offsets_of(path, after=-1.0):
    with Video(path).opened() as container:
        return [
            (round(offset, 3), np.asarray(image).sum())
            for offset, image in sampled(container, None, after)
        ]


@pytest.mark.parametrize(
    "name, form", [("a.h264", "h264"), ("a.264", "h264"), ("a.m2ts", "mpegts")]
)
def test_a_recorders_file_has_the_rate_that_it_states(tmp_path, name, form):
    path = write_video(tmp_path / name, X[:20], rate=2, codec="libx264", form=form)
    assert [offset for offset, _ in offsets_of(path)] == [number / 2 for number in range(20)]
    assert Video(path).duration() == pytest.approx(10)


@pytest.mark.parametrize(
    "stamps, mended",
    [
        pytest.param([0, 1, 9000, 3, 4], [0, 1, 2, 3, 4], id="one far ahead"),
        pytest.param([50, 51, 0, 53, 54], [50, 51, 52, 53, 54], id="one far behind"),
        pytest.param([50, 51, 0, 1, 2], [50, 51, 52, 53, 54], id="a restart"),
        pytest.param([0, 1, 60, 61, 200], [0, 1, 60, 61, 200], id="gaps"),
        pytest.param([0, 10, 20, 30], [0, 10, 20, 30], id="a slower rate"),
    ],
)
def test_a_wrong_timestamp_moves_no_other(stamps, mended):
    frames = [(stamp, number) for number, stamp in enumerate(stamps)]
    assert list(mend_timestamps(frames, step=1)) == [
        (time, number) for number, time in enumerate(mended)
    ]


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.mp4", "a.h264"])
def test_a_video_resumes_without_decoding_what_was_read(tmp_path, name, monkeypatch):
    path = write_video(tmp_path / name, np.tile(X, (5, 1, 1, 1)), codec="libx264")
    whole = offsets_of(path)
    decoded = []

    def counting(frames, step):
        for frame in mend_timestamps(frames, step):
            decoded.append(frame)
            yield frame

    monkeypatch.setattr(decoding, "mend_timestamps", counting)
    assert offsets_of(path, after=whole[254][0] + 0.001) == whole[255:]
    assert len(decoded) < 80


def test_sixteen_bits_of_grey_are_kept(tmp_path):
    path = write_deep_video(tmp_path / "a.mkv", THERMAL, "gray16le")
    np.testing.assert_array_equal([np.asarray(frame) for frame in Video(path)], THERMAL)
    np.testing.assert_array_equal(read_all(path, spec_of(path))["pixels"][..., 0], THERMAL)


def test_ten_bits_of_colour_count_at_face_value(tmp_path):
    deep = 4 * X[:3].astype(np.uint16) + 1
    path = write_deep_video(tmp_path / "a.mkv", deep, "gbrp10le")
    np.testing.assert_array_equal([np.asarray(frame) for frame in Video(path)], deep)


def test_a_deep_video_has_eight_bits_against_a_reference_of_eight(tmp_path):
    path = write_deep_video(tmp_path / "a.mkv", 257 * X[:3].astype(np.uint16), "gbrp16le")
    assert np.abs(read_all(path, spec_of(X))["pixels"] - X[:3].astype(int)).max() <= 1


@pytest.mark.parametrize("is_full_range", [False, True])
def test_high_definition_red_is_red(tmp_path, is_full_range):
    # The luma and the two chromas of (220, 30, 30) by BT.709.
    levels = (70, 106, 223) if is_full_range else (76, 109, 211)
    planes = np.stack([np.full((32, 32), level, np.uint8) for level in levels])
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", Fraction(1), width=32, height=32, pix_fmt="yuv444p")
        frame = av.VideoFrame.from_ndarray(planes, "yuv444p")
        frame.colorspace = stream.codec_context.colorspace = 1
        frame.color_range = stream.codec_context.color_range = 2 if is_full_range else 1
        container.mux([*stream.encode(frame), *stream.encode()])
    (image,) = Video(tmp_path / "a.mkv")
    assert np.abs(np.asarray(image, int) - (220, 30, 30)).max() <= 2


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_video_is_turned_and_mirrored_as_it_says(tmp_path, quarter_turns, is_mirrored):
    marked = np.zeros((32, 48, 3), np.uint8)
    marked[:8, :16] = 255
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 10, width=48, height=32)
        stream.set_display_rotation(90 * quarter_turns, hflip=is_mirrored)
        container.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(marked, "rgb24")), *stream.encode()]
        )
    (image,) = Video(tmp_path / "a.mp4")
    turned = np.rot90(marked, quarter_turns)
    assert np.abs(np.asarray(image, int) - (turned[:, ::-1] if is_mirrored else turned)).mean() < 5
