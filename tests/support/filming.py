"""Made-up frames as folders, videos and streams, and listeners on the loopback address."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
from PIL import Image

START = datetime(2024, 3, 1, 6)


def time_of(number):
    """Hourly, for twelve hours a day."""
    return START + timedelta(days=number // 12, hours=number % 12)


def write_days(folder, frames, first=0):
    Path(folder).mkdir(exist_ok=True)
    for number, frame in enumerate(frames, first):
        Image.fromarray(frame).save(Path(folder, f"{time_of(number):%Y-%m-%dT%H-%M-%S}.png"))
    return folder


def write_video(path, frames, rate=10, codec="ffv1", rotation=0, **metadata):
    """Without loss, unless another codec is named."""
    with av.open(str(path), "w") as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, rate)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "bgr0" if codec == "ffv1" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError):
            if found := condition():
                return found
        time.sleep(0.1)
    raise TimeoutError


@contextmanager
def listening(**methods):
    """An HTTP server whose handler has these methods. It gives its host and port."""
    handler = type(
        "Handler", (BaseHTTPRequestHandler,), {**methods, "log_message": lambda *_: None}
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def webhook(refusals=0):
    """Its address, and the messages that it has taken after refusing so many."""
    taken, left = [], [refusals]

    def post(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        left[0] -= 1
        taken.extend([message] * (left[0] < 0))
        self.send_response(200 if left[0] < 0 else 503)
        self.end_headers()

    with listening(do_POST=post) as address:
        yield address, taken
