"""Reading from URLs, which are servers of the tests' own on the loopback address."""

import base64
import hashlib
import re
import time
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from itertools import chain, cycle, repeat
from pathlib import Path

import av
import numpy as np
import pytest
from support.commands import feeds, incidents
from support.feeds import days
from support.filming import (
    as_jpeg,
    free_port,
    listening,
    snapshot_camera,
    streaming_camera,
    wait_for,
    write_video,
)
from support.rtsp import needs_mediamtx, publishing, rtsp_server

from abn_drift.watch import frame_queue, streams
from abn_drift.watch.options import Options
from abn_drift.watch.streams import StreamReader

X = days(3, 1)
JPEG = as_jpeg(X[0], quality=75, subsampling=2)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(streams, "_FIRST_WAIT", 0.01)
    monkeypatch.setattr(streams, "_LONGEST_WAIT", 0.2)


@pytest.fixture
def reading(gate):
    """A function that gives a reader of a URL, until the block ends."""
    return lambda url, fps=50: closing(StreamReader(url, gate, Options(None, keep=0, fps=fps)))


def next_frames(reader, count):
    frames = []
    wait_for(lambda: frames.extend(reader.take(24)) or len(frames) >= count, seconds=60)
    return frames


@contextmanager
def serving_files(folder):
    def get(self):
        with suppress(OSError):
            content = Path(folder, self.path[1:]).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    with listening(do_GET=get) as address:
        yield address


@pytest.mark.parametrize("states_length", [True, False])
def test_a_snapshot_is_asked_for_again_for_each_frame(watch_once, tmp_path, states_length):
    with snapshot_camera(X, states_length) as address:
        done = watch_once(tmp_path / "state", f"door=http://{address}/now.jpg", "--fps", 50)
    assert "; 12 images" in done.stdout


def test_a_snapshot_gives_the_signals_of_its_file(reading, camera, tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    with snapshot_camera(repeat(JPEG)) as address, reading(f"http://{address}/") as reader:
        frame = next_frames(reader, 1)[0]
    of_url, of_file = (camera.signals([each]) for each in (frame.picture, tmp_path / "a.jpg"))
    for name in "digest", "spectrum":
        np.testing.assert_array_equal(of_url[name], of_file[name])


def test_half_a_snapshot_is_refused_and_counted(reading, gate):
    answers = chain([JPEG[: len(JPEG) - 50]], repeat(JPEG))
    with snapshot_camera(answers) as address, reading(f"http://{address}/") as reader:
        assert {frame.picture.data for frame in next_frames(reader, 3)} == {JPEG}
    assert gate.dropped == 1


@pytest.mark.parametrize("n_before", [0, 2])
def test_a_snapshot_url_that_once_answers_with_a_clip_is_asked_again(reading, tmp_path, n_before):
    clip = write_video(tmp_path / "a.mkv", X[:5]).read_bytes()
    answers = chain([JPEG] * n_before, [clip, clip], repeat(JPEG))
    with snapshot_camera(answers) as address, reading(f"http://{address}/") as reader:
        assert next_frames(reader, 12)[-1].picture.data == JPEG
        assert reader.is_live


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
def test_a_login_is_sent_only_as_the_camera_asks_for_it(reading, scheme):
    sent = []

    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    def get(self):
        sent.append(self.headers["Authorization"])
        proof = md5(f"{md5('admin:cam:a#b')}:1:{md5('GET:/now')}")
        if scheme == "Basic":
            proof = base64.b64encode(b"admin:a#b").decode()
        self.send_response(200 if proof in (sent[-1] or "") else 401)
        self.send_header("WWW-Authenticate", f'{scheme} realm="cam", nonce="1"')
        self.end_headers()
        self.wfile.write(JPEG)

    with listening(do_GET=get) as address, reading(f"http://admin:a%23b@{address}/now") as reader:
        next_frames(reader, 2)
    assert sent[0] is None
    assert {header.split()[0] for header in sent if header} == {scheme}


def test_a_stream_that_drops_is_connected_to_again(reading):
    camera = streaming_camera(cycle(X), per_connection=4)
    with camera as (address, connections), reading(f"http://{address}/video", 25) as reader:
        next_frames(reader, 6)
    assert len(connections) > 1


def test_live_frames_that_find_no_room_are_dropped_and_counted(reading, gate, monkeypatch):
    monkeypatch.setattr(frame_queue, "_MOST_FRAMES", 4)
    monkeypatch.setattr(streams, "_QUEUE_TIMEOUT", 0.001)
    camera = streaming_camera(X[:12], per_connection=12)
    with camera as (address, _), reading(f"http://{address}/video", fps=1e9) as reader:
        wait_for(lambda: reader.problem, seconds=20)
        taken = reader.take(24)
    assert gate.dropped > 0
    assert len(taken) + gate.dropped == 12


def test_a_recording_is_read_once(watch_once, tmp_path):
    write_video(tmp_path / "a.mkv", X)
    with serving_files(tmp_path) as address:
        for _ in range(2):
            done = watch_once(tmp_path / "state", f"clip=http://{address}/a.mkv", "--fps", 10)
            assert f"; {len(X)} images" in done.stdout


@pytest.mark.parametrize("says_it_has_ended", [True, False])
def test_an_hls_encoder_that_restarts_is_read_again(
    reading, tmp_path, monkeypatch, says_it_has_ended
):
    monkeypatch.setattr(streams, "_TIMEOUT", 2)

    def publish(first_number, frames, last_line=""):
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{first_number}"]
        write_video(tmp_path / f"{first_number}.ts", frames, codec="libx264")
        lines += ["#EXTINF:1,", f"{first_number}.ts", last_line]
        (tmp_path / "new").write_text("\n".join(lines))
        (tmp_path / "new").replace(tmp_path / "live.m3u8")

    publish(500, X)
    with serving_files(tmp_path) as address, reading(f"http://{address}/live.m3u8") as reader:
        next_frames(reader, 5)
        if says_it_has_ended:
            publish(500, X, "#EXT-X-ENDLIST")
            wait_for(lambda: reader.take(24) == [] and reader.problem, seconds=30)
        publish(0, np.zeros_like(X))
        assert wait_for(lambda: any(np.max(f.picture) < 9 for f in reader.take(24)), seconds=40)


def test_a_stream_whose_video_stops_while_its_sound_goes_on_is_connected_to_again(
    reading, monkeypatch
):
    monkeypatch.setattr(streams, "_TIMEOUT", 1)
    connections = []

    def get(self):
        self.send_response(200)
        self.end_headers()
        connections.append(time.monotonic())
        with suppress(OSError, av.FFmpegError), av.open(self.wfile, "w", "flv") as container:
            video = container.add_stream("flv", 10, width=32, height=32)
            sound = container.add_stream("pcm_s16le", 11025, layout="mono")
            for frame in X[:3]:
                container.mux(video.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            for number in range(3000):
                samples = av.AudioFrame.from_ndarray(np.zeros((1, 11025), np.int16), "s16", "mono")
                samples.sample_rate, samples.time_base, samples.pts = 11025, Fraction(1), number
                container.mux(sound.encode(samples))
                time.sleep(0.01)

    with listening(do_GET=get) as address, reading(f"http://{address}/live") as reader:
        assert wait_for(
            lambda: reader.take(24) == [] and "no more pictures" in (reader.problem or ""), 20
        )
        n_connections = len(connections)
        wait_for(lambda: len(connections) > n_connections, seconds=20)


@needs_mediamtx
@pytest.mark.slow
@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_an_rtsp_camera_is_read_over_what_it_offers_and_after_its_restart(reading, transport):
    url = f"rtsp://127.0.0.1:{(port := free_port())}/gate"
    with reading(url) as reader:
        for _ in range(2):
            with rtsp_server(port, transport), publishing(url, cycle(X), transport=transport):
                assert next_frames(reader, 10)[-1].picture.pixels.shape == (32, 32, 3)
            wait_for(lambda: reader.take(24) == [] and reader.problem, seconds=40)


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_camera_that_is_off_fails_a_single_look_without_its_password(
    watch_once, tmp_path, scheme
):
    url = f"{scheme}://admin:hunter2@127.0.0.1:{free_port()}/hunter2"
    done = watch_once(tmp_path / "state", url, status=2)
    assert re.search("WARNING .*Connection refused", done.stderr)
    assert "hunter2" not in done.stdout + done.stderr
    assert [feed["state"] for feed in feeds(tmp_path / "state").values()] == ["silent"]
    assert "Connection refused" in incidents(tmp_path / "state")[0]["cause"]
