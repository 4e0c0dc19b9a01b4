"""A real RTSP server on the loopback address, and a camera that publishes to it."""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import pytest

from support.filming import wait_for

needs_mediamtx = pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx")


def _free_pair_of_udp_ports():
    for port in range(21000, 22000, 2):
        first, second = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        with suppress(OSError), first, second:
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port
    raise OSError("No two ports are free.")


@contextmanager
def rtsp_server(port, transport="tcp"):
    """Run MediaMTX with RTSP alone, over "tcp" or "udp"."""
    media_port = _free_pair_of_udp_ports()
    settings = {
        **dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics"], False),
        "rtspAddress": f"127.0.0.1:{port}",
        "rtpAddress": f"127.0.0.1:{media_port}",
        "rtcpAddress": f"127.0.0.1:{media_port + 1}",
        "rtspTransports": [transport],
        "paths": {"all_others": None},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mediamtx.yml").write_text(json.dumps(settings))
        with subprocess.Popen(["mediamtx"], cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for(lambda: socket.create_connection(("127.0.0.1", port)), 10).close()
                yield
            finally:
                server.kill()


@contextmanager
def publishing(url, frames, rate=10, transport="tcp"):
    """Send frames as H.264 at their own pace, until they or the block end, or the server goes."""
    stopping = threading.Event()

    def publish():
        options = {"rtsp_transport": transport}
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", options=options) as container:
            stream = container.add_stream("libx264", rate, {"tune": "zerolatency", "g": str(rate)})
            began = time.monotonic()
            for number, frame in enumerate(frames):
                if number == 0:
                    stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
                if stopping.wait(began + number / rate - time.monotonic()):
                    return

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
