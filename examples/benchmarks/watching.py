"""Replays real cameras through `abn-drift watch`, and measures its memory."""

import argparse
import json
import pickle
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from lab import mebibytes
from PIL import Image
from scipy import ndimage
from tables import table

from abn_drift.reference.detector import Detector
from abn_drift.store.history import History
from abn_drift.watch.feed import Feed
from abn_drift.watch.folders import Frame
from abn_drift.watch.learning import Learner, Lessons, Span

DEFOCUS = datetime(2016, 8, 1), 40, 2.0  # Its start, its days and its last sigma.


def unpacked(data, name, folder):
    with tarfile.open(data / f"{name}.tar.gz") as tar:
        tar.extractall(folder, filter="data")
    return folder / name


def time_of(path):
    return datetime.strptime(path.stem, "%Y-%m-%dT%H-%M-%S")


def replay(folder, learn, state):
    """The incidents, less those of silence, with the command's defaults."""
    command = [Path(sys.executable).with_name("abn-drift")]
    watch = ["watch", folder, "--state", state, "--learn", learn, "--once"]
    subprocess.run(
        [*command, *watch, "--html", f"{state}.html"], check=True, stdout=subprocess.DEVNULL
    )
    listed = subprocess.run([*command, "history", state, "--json"], check=True, capture_output=True)
    found = json.loads(listed.stdout)
    incidents = [each for each in found if each["cause_kind"] != "silent"]
    return incidents


def listed(title, incidents, more=None):
    """`more` gives a last column its title, and its value for an incident."""
    header = ["began", "noticed", "ended", "status", "cause"]
    rows = [
        [
            *((each[key] or "")[:16].replace("T", " ") for key in ("start", "noticed", "end")),
            each["status"],
            each["cause"],
            *(value(each) for value in (more or {}).values()),
        ]
        for each in incidents
    ]
    table(title, [*header, *(more or {})], rows or [["none", *[""] * 4]])


def bay(args, scratch):
    listed("Incidents of bay", replay(unpacked(args.data, "bay", scratch), "30d", args.out / "bay"))


def lake(args, scratch):
    folder = unpacked(args.data, "lake", scratch)
    listed("Incidents of lake", replay(folder, "14d", args.out / "lake"))


def defocus(args, scratch):
    folder, (start, days, most) = unpacked(args.data, "bay", scratch), DEFOCUS
    for path in sorted(folder.iterdir()):
        sigma = most * ((time_of(path) - start) / timedelta(days))
        if sigma > most:
            path.unlink()
        elif sigma > 0:
            with Image.open(path) as frame:
                tables, pixels = frame.quantization, np.asarray(frame, "f")
            soft = ndimage.gaussian_filter(pixels, (sigma, sigma, 0))
            Image.fromarray(np.rint(soft).astype(np.uint8)).save(path, qtables=tables)

    def reached(incident):
        return f"{most * ((datetime.fromisoformat(incident['noticed']) - start) / timedelta(days)):.2f}"

    incidents = replay(folder, "30d", args.out / "defocus")
    listed("Incidents of a slow defocus", incidents, {"σ when noticed": reached})


class Recorded:
    """Stands for a source and for the network, since a million frames would take hours in those."""

    is_live, problem, fps = False, None, 1.0

    def __init__(self, signals, times):
        self.signals, self.times, self.count = signals, times, 0
        self.picture = Image.new("RGB", (32, 24))

    def take(self, count):
        self.rows = (self.count + np.arange(count)) % len(self.times)
        laps = (self.count + np.arange(count)) // len(self.times)
        self.count += count
        return [
            Frame(self.picture, t)
            for t in self.times[self.rows] + laps * (np.ptp(self.times) + 3600)
        ]

    def observe(self, pictures, batch_size):
        return self.signals.take(self.rows)

    def mark(self, frame):
        pass


def memory(args, scratch):
    """Each feed has its own copy of a baseline from a month of `bay`, and replays the next two."""
    paths = sorted(unpacked(args.data, "bay", scratch).iterdir())
    learnt, later = (
        [str(p) for p in paths if a <= p.name < b]
        for a, b in (("", "2016-07-05"), ("2016-07-05", "2016-09-05"))
    )
    with History(scratch, create=True) as history, ThreadPoolExecutor(1) as fitter:
        learner = Learner(scratch, history, {}, None, False, None, None)
        first = learner.learn(learnt, None, 1)
        signals, before, feeds, rows = first.observe(later), mebibytes(), [], []
        for count, part in (args.feeds // 10, 100), (args.feeds, 10), (args.feeds, 1):
            while len(feeds) < count:
                row, source = (
                    history.feed(f"camera {len(feeds)}"),
                    Recorded(signals, signals["time"]),
                )
                feed = Feed(
                    row, source, history, Lessons(scratch, history, row), learner, Span(), False
                )
                normal = pickle.loads(pickle.dumps(first.references))
                feed.start(Detector(first.encoder, normal, first.settings), True)
                feed.encoder = source
                feeds.append(feed)
            began, done = time.perf_counter(), sum(feed.row["images"] for feed in feeds)
            while (total := sum(feed.row["images"] for feed in feeds)) < args.frames / part:
                for feed in feeds:
                    feed.step(fitter)
            taken = 1000 * (time.perf_counter() - began) / (total - done)
            size = sum(path.stat().st_size for path in scratch.glob("history.*")) / 2**20
            sizes = (mebibytes() - before) / count, size / count
            rows.append([count, f"{total:,}", *(f"{value:.1f}" for value in (taken, *sizes))])
    header = ["feeds", "frames so far", "ms a frame", "memory of each, MiB", "disk of each, MiB"]
    table("Ten times the feeds", header, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bay, lake, defocus, memory)}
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
