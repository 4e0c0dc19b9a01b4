"""Replays a slow defocus through `abn-drift watch`, and measures the memory of many feeds."""

import argparse
import pickle
import tarfile
import tempfile
import time
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from fleet import watch
from lab import mebibytes
from PIL import Image
from scipy import ndimage
from tables import table

from abn_drift.reference.detector import Detector
from abn_drift.signals.encoder import Encoder
from abn_drift.signals.table import Signals
from abn_drift.store.history import History
from abn_drift.watch.feed import FeedRunner
from abn_drift.watch.frames import Frame, FrameReader
from abn_drift.watch.learner import Learner
from abn_drift.watch.options import Options

# A blur that grows evenly from nothing to a Gaussian of this sigma, in pixels.
DEFOCUS_START = datetime(2016, 8, 1)
DEFOCUS_DURATION = timedelta(days=40)
DEFOCUS_SIGMA = 2.0


def unpacked(data, name, folder):
    """Unpack a camera's archive into a folder, and return the folder of its frames."""
    with tarfile.open(data / f"{name}.tar.gz") as tar:
        tar.extractall(folder, filter="data")
    return folder / name


def to_the_minute(iso_time):
    return f"{datetime.fromisoformat(iso_time):%Y-%m-%d %H:%M}" if iso_time else ""


def defocus(args, scratch):
    """Blur `bay` a little more each day, and show how far that had gone when it was noticed."""
    folder = unpacked(args.data, "bay", scratch)
    for path in sorted(folder.iterdir()):
        sigma = sigma_at(datetime.strptime(path.stem, "%Y-%m-%dT%H-%M-%S"))
        if sigma > DEFOCUS_SIGMA:
            path.unlink()
        elif sigma > 0:
            blur_file(path, sigma)

    state = args.out / "defocus"
    rows = []
    for incident in watch(folder, state, "--learn", "30d", "--html", f"{state}.html"):
        times = [to_the_minute(incident[key]) for key in ("start", "noticed", "end")]
        sigma = sigma_at(datetime.fromisoformat(incident["noticed"]))
        rows.append([*times, incident["status"], incident["cause"], f"{sigma:.2f}"])
    header = ["began", "noticed", "ended", "status", "cause", "σ when noticed"]
    table("Incidents of a slow defocus", header, rows)


def sigma_at(moment):
    return DEFOCUS_SIGMA * ((moment - DEFOCUS_START) / DEFOCUS_DURATION)


def blur_file(path, sigma):
    """Blur a JPEG file in place, and compress it as the camera did."""
    with Image.open(path) as frame:
        tables = frame.quantization
        pixels = np.asarray(frame, np.float32)
    soft = ndimage.gaussian_filter(pixels, (sigma, sigma, 0))
    Image.fromarray(np.rint(soft).astype(np.uint8)).save(path, qtables=tables)


class LoopReader(FrameReader):
    """Replays recorded signals for ever, since a million frames would take hours to decode and encode.

    Its frames all show one blank picture. `latest` holds the signals of those that it last gave.
    """

    fps = 1.0
    is_drained = False

    def __init__(self, signals):
        self.signals = signals
        self.latest = None
        self.count = 0
        self.picture = Image.new("RGB", (32, 24))

    def take(self, count):
        laps, rows = np.divmod(self.count + np.arange(count), len(self.signals))
        self.count += count
        self.latest = self.signals.take(rows)
        lap_seconds = np.ptp(self.signals["time"]) + 3600
        return [Frame(self.picture, each) for each in self.latest["time"] + laps * lap_seconds]

    def mark_read(self, frame):
        pass

    def close(self):
        pass


@dataclass(frozen=True)
class LoopEncoder(Encoder):
    """Gives the signals of a `LoopReader`'s frames without running the network."""

    reader: LoopReader | None = None

    def observe(self, x, batch_size, verbose=0):
        if isinstance(x, Signals):
            return x
        return self.reader.latest


def looping_feed(name, detector, signals, history, learner, state):
    """Start a feed that has its own copy of a detector's reference set, and replays these signals."""
    reader = LoopReader(signals)
    record = history.feeds.get_or_add(name)
    feed = FeedRunner(record, reader, history, learner, Options(state, keep=0))
    parts = {field.name: getattr(detector.encoder, field.name) for field in fields(Encoder)}
    encoder = LoopEncoder(**parts, reader=reader)
    references = pickle.loads(pickle.dumps(detector.references))
    feed.start_testing(Detector(encoder, references, detector.settings))
    return feed


def images_of(feeds):
    return sum(feed.record.images for feed in feeds)


def memory(args, scratch):
    """Give each feed a reference from a month of `bay`, and let it replay the next two months."""
    paths = sorted(unpacked(args.data, "bay", scratch).iterdir())
    learnt = [str(path) for path in paths if path.name < "2016-07-05"]
    later = [str(path) for path in paths if "2016-07-05" <= path.name < "2016-09-05"]
    stages = [  # The number of feeds, and of frames in all by the end of the stage.
        (args.feeds // 10, args.frames / 100),
        (args.feeds, args.frames / 10),
        (args.feeds, args.frames),
    ]
    feeds = []
    rows = []
    with History(scratch, create=True) as history:
        learner = Learner(history, Options(scratch, keep=0))
        detector = learner.learn(learnt, None, 1)
        signals = detector.observe(later)
        memory_before = mebibytes()
        for feed_count, frame_count in stages:
            for number in range(len(feeds), feed_count):
                name = f"camera {number}"
                feeds.append(looping_feed(name, detector, signals, history, learner, scratch))
            images_before = images_of(feeds)
            began = time.perf_counter()
            while images_of(feeds) < frame_count:
                for feed in feeds:
                    feed.step(fitter=None)  # None of them learns.
            milliseconds = 1000 * (time.perf_counter() - began)
            disk = sum(path.stat().st_size for path in scratch.glob("history.*")) / 2**20
            figures = [
                milliseconds / (images_of(feeds) - images_before),
                (mebibytes() - memory_before) / feed_count,
                disk / feed_count,
            ]
            rows.append([feed_count, f"{images_of(feeds):,}", *(f"{each:.1f}" for each in figures)])
    header = ["feeds", "frames so far", "ms a frame", "memory of each, MiB", "disk of each, MiB"]
    table("Ten times the feeds", header, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (defocus, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--out", type=Path, required=True, help="a new folder for the states and pages"
    )
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--feeds", type=int, default=100)
    parser.add_argument("--frames", type=int, default=1_000_000)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](args, Path(scratch))
