"""Made-up frames as folders, videos and streams, and listeners on the loopback address."""

import io
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import av
from PIL import Image

START = datetime(2024, 3, 1, 6)


def time_of(number):
    """Return the time of a made-up camera's frame. It takes one each hour, for twelve hours a day."""
    return START + timedelta(days=number // 12, hours=number % 12)


def write_days(folder, frames, first=0):
    """Write frames as PNG files that are named by their times, from the frame number `first` on."""
    Path(folder).mkdir(exist_ok=True)
    for number, frame in enumerate(frames, first):
        Image.fromarray(frame).save(Path(folder, f"{time_of(number):%Y-%m-%dT%H-%M-%S}.png"))
    return folder


def write_video(
    path, frames, rate=10, codec="ffv1", rotation=0, form=None, options=None, **metadata
):
    """Write frames as a video, without loss unless another codec is named, and with a key frame in ten."""
    with av.open(str(path), "w", form) as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, rate, options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "bgr0" if codec == "ffv1" else "yuv420p"
        stream.codec_context.gop_size = 10
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_deep_video(path, frames, form):
    """Write uint16 frames without loss, in one of FFmpeg's pixel formats."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 10)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = form
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, form)))
        container.mux(stream.encode())
    return path


def as_jpeg(frame, quality=100, subsampling=0):
    """Return a frame as the bytes of a JPEG, which by default loses next to nothing."""
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=quality, subsampling=subsampling)
    return file.getvalue()


def free_port():
    """Return a port of the loopback address on which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    """Call a function until it gives a true value, and return that. It may fail meanwhile."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError):
            if found := condition():
                return found
        time.sleep(0.1)
    raise TimeoutError


@contextmanager
def listening(**methods):
    """Run an HTTP server whose handler has these methods, and give its "host:port"."""
    handler = type(
        "Handler", (BaseHTTPRequestHandler,), {**methods, "log_message": lambda *_: None}
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def webhook(refusals=0):
    """Run a webhook, and give its address and the messages that it takes after refusing so many."""
    taken = []
    refused = []

    def post(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if len(refused) < refusals:
            refused.append(message)
            self.send_response(503)
        else:
            taken.append(message)
            self.send_response(200)
        self.end_headers()

    with listening(do_POST=post) as address:
        yield address, taken


@contextmanager
def snapshot_camera(frames, states_length=True):
    """Run a camera that answers each request with its next frame or bytes, and give its address."""
    frames = iter(frames)

    def get(self):
        frame = next(frames)
        content = frame if isinstance(frame, bytes) else as_jpeg(frame)
        self.send_response(200)
        if states_length:
            self.send_header("Content-Length", len(content))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(content)

    with listening(do_GET=get) as address:
        yield address


@contextmanager
def streaming_camera(frames, per_connection):
    """Run a Motion JPEG camera that drops each connection after so many frames, as real ones do.

    It gives its address, and a list of the "Authorization" header of each connection.
    """
    frames = iter(frames)
    connections = []

    def get(self):
        connections.append(self.headers["Authorization"])
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):  # The client may hang up first.
            for frame in islice(frames, per_connection):
                jpeg = as_jpeg(frame)
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.01)

    with listening(do_GET=get) as address:
        yield address, connections
