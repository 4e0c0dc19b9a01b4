"""Replays videos of a room through `abn-drift watch`: people who walk past, a covered lens, other codecs."""

import argparse
import os
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
from cameras import CLIPS
from fleet import watch
from tables import table

ROOM = "one-by-one-person-detection"  # People walk in, stand for some seconds and leave.
SIZE = 384, 216
START = datetime(2024, 3, 1, 12)
MINUTES = 20
COVERED = range(13 * 60, 17 * 60)  # In seconds.
SENSOR_NOISE = 2  # In levels.


def each_second(path):
    """Return one frame for each second of a video."""
    with av.open(str(path)) as video:
        step = round(float(video.streams.video[0].average_rate))
        return [
            frame.reformat(*SIZE, "rgb24").to_ndarray()
            for number, frame in enumerate(video.decode(video=0))
            if number % step == 0
        ]


def write(folder, frames, minute=0, codec="libx264", size=SIZE):
    """Film frames at one a second, with fresh noise and a key frame every ten. Return the video's path."""
    rng = np.random.default_rng(minute)
    path = folder / f"{START + timedelta(minutes=minute):%Y-%m-%dT%H-%M-%S}.mp4"
    folder.mkdir(exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, 1, {"g": "10", "x265-params": "log-level=none"})
        stream.codec_context.width, stream.codec_context.height = size
        for frame in frames:
            noisy = np.clip(frame + rng.normal(0, SENSOR_NOISE, frame.shape), 0, 255)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(noisy.astype(np.uint8), "rgb24")))
        video.mux(stream.encode())
    os.utime(path, (0, 0))  # A file that has only just been written is not read yet.
    return path


def cases(data, scratch):
    """Yield the title, the source and the options of each replay."""
    for name in CLIPS:
        yield f"`{name}`, as it is", data / "videos" / f"{name}.mp4", ()

    clip = each_second(data / "videos" / f"{ROOM}.mp4")
    there_and_back = [*clip, *clip[::-1]]
    busy = [there_and_back[second % len(there_and_back)] for second in range(60 * MINUTES)]
    empty = [clip[0]] * len(busy)
    covered = [
        np.full_like(frame, 12) if second in COVERED else frame for second, frame in enumerate(busy)
    ]
    for title, frames in ("people walk past", busy), ("an empty room", empty):
        path = write(scratch / title, frames)
        yield title, path, ()
        yield f"{title}, while it learns", path, ("--learn", "14d")
    path = write(scratch / "covered", covered)
    yield "covered from 13:00 to 17:00", path, ()
    yield "the same, while it learns", path, ("--learn", "14d")

    changes = {"H.265": {"codec": "libx265"}, "half the size": {"size": (192, 108)}}
    for title, change in changes.items():
        write(scratch / title, busy[: 13 * 60])
        write(scratch / title, busy[13 * 60 :], minute=13, **change)
        yield f"{title} from 13:00 on", scratch / title, ("--learn", "10min")


def in_words(incident):
    def minutes(key):
        return f"{datetime.fromisoformat(incident[key]):%M:%S}"

    ended = f"ended {minutes('end')}" if incident["end"] else "open"
    return f"{incident['cause']} (began {minutes('start')}, noticed {minutes('noticed')}, {ended})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for title, source, options in cases(args.data, Path(scratch)):
            incidents = watch(source, Path(scratch, f"state-{len(rows)}"), *options)
            rows.append([title, "; ".join(map(in_words, incidents)) or "none"])
    table("Videos", ["video", "incidents, in minutes and seconds"], rows)
