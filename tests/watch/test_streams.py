"""Reading from URLs, which are servers of the tests' own on the loopback address."""

from contextlib import closing

from support.feeds import days
from support.filming import free_port, snapshot_camera, streaming_camera, wait_for

from abn_drift.watch import streams
from abn_drift.watch.streams import StreamReader


def test_a_snapshot_is_asked_for_again_for_each_frame(watch_once, tmp_path):
    with snapshot_camera(days(3, 1)) as address:
        done = watch_once(tmp_path / "state", f"door=http://{address}/now.jpg", "--fps", 50)
    assert f"; {12} images" in done.stdout


def test_a_stream_that_drops_is_connected_to_again(gate, monkeypatch):
    monkeypatch.setattr(streams, "_FIRST_WAIT", 0.01)
    with streaming_camera(days(3, 1), per_connection=4) as (address, connections):
        reader = StreamReader(f"http://{address}/video", 25, False, gate)

        def has_reconnected():
            reader.take(24)
            return len(connections) > 1

        with closing(reader):
            assert wait_for(has_reconnected, seconds=20)


def test_live_frames_that_find_no_room_are_dropped_and_counted(gate, monkeypatch):
    monkeypatch.setattr(streams, "_QUEUE_PATIENCE", 0.001)
    with streaming_camera(days(1, 1), per_connection=12) as (address, _):
        every_frame = 1e9  # Frames a second.
        reader = StreamReader(f"http://{address}/video", every_frame, False, gate)
        with closing(reader):
            wait_for(lambda: reader.problem, seconds=20)
            taken = reader.take(24)
    assert gate.dropped > 0
    assert len(taken) + gate.dropped == 12


def test_a_camera_that_refuses_is_logged_without_its_password(watch_once, tmp_path):
    done = watch_once(tmp_path / "state", f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/hunter2")
    assert "Connection refused" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
