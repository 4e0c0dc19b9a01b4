"""A 1080p camera's footage for `speed.py`, as files and as RTSP streams.

As a script it publishes streams: python footage.py URL_PREFIX SCHEDULE, where that is the JSON of a list with
[clip, faulty clip or null, the second at which the fault begins] for each stream.
"""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from pathlib import Path

import av
import cv2
import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from support.filming import free_port  # noqa: E402
from support.rtsp import rtsp_server  # noqa: E402

SIZE, RATE = (1920, 1080), 25
KEY_INTERVAL = 2 * RATE
N_FRAMES = 27 * KEY_INTERVAL
CODECS = {
    "H.264": ("libx264", {"preset": "veryfast", "x264-params": "scenecut=0"}),
    "H.265": (
        "libx265",
        {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:open-gop=0"},
    ),
}
FAULTS = {
    "covered": lambda frame: np.full_like(frame, 20),
    "turned": lambda frame: np.roll(frame, 240, 1),
    "blurred": lambda frame: cv2.blur(frame, (25, 25)),
}


def scene(lab, n_frames):
    """Yield frames of a fixed camera's clip, enlarged, and from its start again if it is too short."""

    def laps():
        while True:
            with av.open(lab.args.data / "videos" / "one-by-one-person-detection.mp4") as source:
                yield from source.decode(video=0)

    for small in islice(laps(), n_frames):
        yield cv2.resize(small.to_ndarray(format="rgb24"), SIZE, interpolation=cv2.INTER_CUBIC)


def clip(lab, codec="H.264", fault=None, n_frames=N_FRAMES, seed=0):
    """Return a file of the scene with sensor noise, at 4 Mbit/s with a key frame every 2 s."""
    path = lab.out / "1080p" / f"{codec}-{fault}-{n_frames}-{seed}.mp4"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 2, (SIZE[1] + 256, SIZE[0], 3)).round().astype(np.int16)
    encoder, options = CODECS[codec]
    with av.open(path.with_suffix(".partial"), "w", "mp4") as container:
        stream = container.add_stream(encoder, RATE, {**options, "g": str(KEY_INTERVAL), "bf": "0"})
        stream.width, stream.height, stream.bit_rate = *SIZE, 4_000_000
        for frame in scene(lab, n_frames):
            frame = FAULTS[fault](frame) if fault else frame
            frame = cv2.add(frame, noise[rng.integers(256) :][: SIZE[1]], dtype=cv2.CV_8U)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path.with_suffix(".partial").replace(path)


def earlier_key_frames(lab, codec):
    """Yield the key frames of a longer clip with other noise, which a feed would have learnt from."""
    with av.open(clip(lab, codec, n_frames=2 * N_FRAMES, seed=1)) as container:
        container.streams.video[0].codec_context.skip_frame = "NONKEY"
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24")


class Loop:
    """Gives a clip's packets again and again, without decoding them."""

    def __init__(self, path):
        self._container = av.open(path)
        self.stream = self._container.streams.video[0]
        packets = self._container.demux(self.stream)
        self._packets = [(bytes(each), each.is_keyframe) for each in packets if each.size]

    def packet(self, number, stream, start=0):
        data, is_key = self._packets[(start + number) % len(self._packets)]
        packet = av.Packet(data)
        packet.stream, packet.is_keyframe = stream, is_key
        packet.time_base = 1 / self.stream.average_rate
        packet.pts = packet.dts = number
        return packet


def recording(lab, codec, laps=6):
    """The clip several times over, as one file of more than five minutes."""
    path, loop = lab.out / "1080p" / f"{codec}-long.mp4", Loop(clip(lab, codec))
    with av.open(path, "w") as container:
        stream = container.add_stream_from_template(loop.stream)
        for number in range(laps * N_FRAMES):
            container.mux(loop.packet(number, stream))
    return path


@contextmanager
def streams(schedule):
    """Have MediaMTX serve a schedule from other processes, and give the streams' URLs."""
    port = free_port()
    prefix = f"rtsp://127.0.0.1:{port}/camera"
    command = [sys.executable, __file__, prefix, json.dumps(schedule, default=str)]
    with rtsp_server(port), subprocess.Popen(command, stdout=subprocess.PIPE) as publisher:
        try:
            publisher.stdout.readline()
            yield [f"{prefix}{number}" for number in range(len(schedule))]
        finally:
            publisher.kill()


def publish(prefix, schedule):
    loops = {path: Loop(path) for path in {path for each in schedule for path in each[:2] if path}}
    with ExitStack() as stack:
        outputs = []
        for number, (healthy, *_) in enumerate(schedule):
            options = {"rtsp_transport": "tcp"}
            output = stack.enter_context(av.open(f"{prefix}{number}", "w", "rtsp", options=options))
            outputs.append((output, output.add_stream_from_template(loops[healthy].stream)))
            output.start_encoding()
        print("ready", flush=True)
        began = time.monotonic()
        for number in count():
            for place, (output, stream) in enumerate(outputs):
                healthy, faulty, fault_at = schedule[place]
                start = place * 47  # Each camera shows another moment, and has its own key frames.
                last_key_frame = number - (start + number) % KEY_INTERVAL
                is_faulty = faulty and last_key_frame >= fault_at * RATE
                output.mux(loops[faulty if is_faulty else healthy].packet(number, stream, start))
            time.sleep(max(began + number / RATE - time.monotonic(), 0))


if __name__ == "__main__":
    publish(sys.argv[1], json.loads(sys.argv[2]))
