"""Whether `watch` finds as much in a video's key frames as in any others, and alarms no more often."""

import argparse
import os
import shutil
import tempfile
from collections import Counter
from datetime import timedelta
from itertools import islice, product
from pathlib import Path

import av
import cv2
import numpy as np
from clips import START
from fleet import watch
from tables import table

from abn_drift import ABNDrift, Video, save_detector

CLIPS = "one-by-one-person-detection", "bottle-detection"
CODECS = {
    "libx264": {"preset": "veryfast", "x264-params": "scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0"},
}
SIZE, RATE, BIT_RATE = (384, 216), 10, 150_000
KEY_INTERVAL = 2 * RATE
LEARNT, HEALTHY, FAULTY = 10, 10, 6  # In minutes.
FAULTS = {
    "blur": lambda frame: cv2.GaussianBlur(frame, (0, 0), 0.8),
    "colour": lambda frame: cv2.multiply(frame, (1.06, 1, 0.94, 0)),
    "move": lambda frame: np.roll(frame, 8, 1),
    "cover": lambda frame: cv2.rectangle(frame.copy(), (30, 60), (130, 160), (40, 40, 40), -1),
}
EACH_SECOND = "--fps", "1"


def film(path, frames, minutes, codec, seed, fault=None):
    """Film a clip forwards and backwards for some minutes, with fresh sensor noise, at a fixed bit rate."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 2, (4 * SIZE[1], SIZE[0], 3)).round().astype(np.int16)
    loop = [*frames, *frames[::-1]]
    first = rng.integers(len(frames))
    path.parent.mkdir(parents=True)
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, RATE, {**CODECS[codec], "g": str(KEY_INTERVAL)})
        stream.width, stream.height, stream.bit_rate = *SIZE, BIT_RATE
        for number in range(60 * minutes * RATE):
            frame = loop[(first + number) % len(loop)]
            frame = FAULTS[fault](frame) if fault else frame
            frame = cv2.add(frame, noise[rng.integers(3 * SIZE[1]) :][: SIZE[1]], dtype=cv2.CV_8U)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())
    os.utime(path, (0, 0))  # A file that has only just been written is not read yet.
    return path.parent


def replays(clip, codec, scratch):
    """Yield each way of learning and testing, its incidents when healthy, and the faults that it finds."""
    with av.open(clip) as video:
        step = round(video.streams.video[0].average_rate / RATE)
        decoded = islice(video.decode(video=0), 0, None, step)
        frames = [frame.reformat(*SIZE, "rgb24").to_ndarray() for frame in decoded]

    def folder(name, minute, minutes, fault=None):
        path = scratch / name / f"{START + timedelta(minutes=minute):%Y-%m-%dT%H-%M-%S}.mp4"
        return film(path, frames, minutes, codec, seed=minute, fault=fault)

    learnt, healthy = folder("learnt", 0, LEARNT), folder("healthy", LEARNT, HEALTHY)
    faulty = [folder(fault, LEARNT + HEALTHY, FAULTY, fault) for fault in FAULTS]
    of_all_types = islice(Video(next(learnt.iterdir())), 0, None, 11)
    save_detector(ABNDrift(of_all_types, "pytorch", verbose=0), scratch / "detector")
    learning = "--learn", f"{60 * LEARNT - 10}s", "--backend", "pytorch"
    detector = "--detector", str(scratch / "detector")
    ways = {
        ("a frame a second", "a frame a second"): ((*learning, *EACH_SECOND), EACH_SECOND),
        ("a frame a second", "key frames"): ((*learning, *EACH_SECOND), ()),
        ("key frames", "key frames"): (learning, ()),
        ("a detector of all types", "a frame a second"): ((*detector, *EACH_SECOND), EACH_SECOND),
        ("a detector of all types", "key frames"): (detector, ()),
    }
    for way, (first, later) in ways.items():
        state, copy = scratch / "state", scratch / "copy"
        shutil.rmtree(state, ignore_errors=True)
        if "--detector" in first:
            false = watch(healthy, state, *first)
        else:
            watch(learnt, state, *first)
            false = watch(healthy, state, *later)
        found = []
        for fault, source in zip(FAULTS, faulty):
            shutil.rmtree(copy, ignore_errors=True)
            if len(watch(source, shutil.copytree(state, copy), *later)) > len(false):
                found.append(fault)
        yield way, false, found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    counts = {}
    for name, codec in product(CLIPS, CODECS):
        with tempfile.TemporaryDirectory() as scratch:
            clip = args.data / "videos" / f"{name}.mp4"
            for way, false, found in replays(clip, codec, Path(scratch)):
                print(name, codec, way, [each["cause"] for each in false], found, flush=True)
                counts.setdefault(way, Counter()).update(["false"] * len(false) + found)
    rows = [[*way, *(count[key] for key in ("false", *FAULTS))] for way, count in counts.items()]
    table("Key frames", ["learnt from", "tested on", "false incidents", *FAULTS], rows)
