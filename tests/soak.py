"""Runs `watch` on an RTSP feed, a snapshot URL and a folder, through disturbances, and prints its memory.

    python tests/soak.py VIDEO FOLDER [MINUTES]

All three cameras show VIDEO in a loop, with fresh noise. It needs Linux and `mediamtx`. In the first quarter
of the time `watch` is killed and restarted too. One process runs for the rest, so that its memory shows.
"""

import random
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import cycle
from pathlib import Path

import numpy as np
from support.commands import feeds, incidents
from support.feeds import to_bytes
from support.filming import as_jpeg, free_port, snapshot_camera, webhook
from support.rtsp import publishing, rtsp_server

from abn_drift import Video
from abn_drift.store.history import FILE

RATE = 5  # Frames a second, over RTSP.


def filmed(clip, seed):
    rng = np.random.default_rng(seed)
    return (to_bytes(frame + rng.normal(0, 2, frame.shape)) for frame in cycle(clip))


class Site:
    """The three cameras, what can happen to them, and the `watch` on them."""

    def __init__(self, clip, root, stack):
        self.root = root
        self.folder = root / "gate"
        self.folder.mkdir(parents=True)
        self.n_written = 0
        self.writing = threading.Lock()
        self.is_snapshot_broken = False
        self.rtsp = stack.enter_context(ExitStack())
        self.rtsp_port = free_port()
        self.rtsp_frames = filmed(clip, 0)
        self.start_rtsp()
        snapshots = stack.enter_context(
            snapshot_camera(map(self.snapshot, filmed(clip[::RATE], 1)))
        )
        hook, self.messages = stack.enter_context(webhook())
        threading.Thread(target=self.write, args=[filmed(clip[::RATE], 2)], daemon=True).start()
        self.command = [
            *(Path(sys.executable).with_name("abn-drift"), "watch", self.folder),
            *(f"dock=rtsp://127.0.0.1:{self.rtsp_port}/dock", f"door=http://{snapshots}/now.jpg"),
            *("--state", root / "state", "--learn", "7min", "--backend", "pytorch"),
            *("--notify", f"json://{hook}", "--metrics", "off", "--html", root / "page.html"),
        ]
        self.log = stack.enter_context((root / "log").open("w"))
        self.start_watch()
        stack.callback(lambda: self.process.kill())

    def snapshot(self, frame):
        jpeg = as_jpeg(frame, 85, 2)
        return jpeg[:999] if self.is_snapshot_broken else jpeg

    def write(self, frames):
        for frame in frames:
            with self.writing:
                path = self.folder / f"{datetime.now():%Y-%m-%dT%H-%M-%S}.jpg"
                path.write_bytes(as_jpeg(frame, 85, 2))
                self.n_written += 1
            time.sleep(1)

    def start_rtsp(self):
        self.rtsp.enter_context(rtsp_server(self.rtsp_port))
        url = f"rtsp://127.0.0.1:{self.rtsp_port}/dock"
        self.rtsp.enter_context(publishing(url, self.rtsp_frames, RATE))

    def start_watch(self):
        self.process = subprocess.Popen(self.command, stdout=self.log, stderr=self.log)

    def kill(self, _):
        self.process.kill()
        self.process.wait()
        self.start_watch()

    def restart(self, _):
        self.process.terminate()
        self.process.wait()
        self.start_watch()

    def stop_the_rtsp_server(self, seconds):
        self.rtsp.close()
        time.sleep(seconds)
        self.start_rtsp()

    def break_the_snapshots(self, seconds):
        self.is_snapshot_broken = True
        time.sleep(seconds)
        self.is_snapshot_broken = False

    def take_the_folder_away(self, seconds):
        with self.writing:
            away = self.folder.rename(self.root / "away")
            time.sleep(seconds)
            away.rename(self.folder)

    def add_a_bad_file(self, _):
        (self.folder / f"bad-{time.time_ns()}.jpg").write_bytes(b"\xff\xd8 half")

    def lock_the_history(self, seconds):
        path = self.root / "state" / FILE
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            time.sleep(seconds)

    def usage(self):
        """Return the MiB that `watch` holds beside its libraries' code, its open files and its threads."""
        of_process = Path(f"/proc/{self.process.pid}")
        _, resident, shared, *_ = map(int, (of_process / "statm").read_text().split())
        return (resident - shared) // 256, *(
            len(list((of_process / name).iterdir())) for name in ("fd", "task")
        )


def main(video, root, minutes=60):
    clip = [np.asarray(frame.resize((320, 180))) for frame in Video(video, RATE)]
    rng, done = random.Random(0), Counter()
    with ExitStack() as stack:
        site = Site(clip, Path(root), stack)
        outages = [site.stop_the_rtsp_server, site.break_the_snapshots, site.take_the_folder_away]
        outages += [site.add_a_bad_file, site.lock_the_history]
        began = time.monotonic()
        print("minute, MiB, open files, threads")
        while (minute := (time.monotonic() - began) / 60) < float(minutes):
            time.sleep(45)
            assert site.process.poll() is None, "watch has ended by itself."
            print(f"{minute:.0f}", *site.usage(), sep=", ", flush=True)
            is_early = minute < float(minutes) / 4
            disturb = rng.choice([*outages, site.kill, site.restart] if is_early else outages)
            disturb(rng.choice([3, 3, 10, 90]))
            done[disturb.__name__] += 1
        time.sleep(90)
        with site.writing:
            time.sleep(10)
            site.process.terminate()
            print("Exit status:", site.process.wait(), "Files written:", site.n_written)
    state = Path(root, "state")
    print("Disturbances:", dict(done))
    print("Images:", {name: (feed["images"], feed["state"]) for name, feed in feeds(state).items()})
    print(
        "Incidents:", Counter((each["cause_kind"], bool(each["end"])) for each in incidents(state))
    )
    texts = [message["message"] for message in site.messages if "Incident" in message["message"]]
    print("Announcements of incidents:", len(texts), "Different:", len(set(texts)))


if __name__ == "__main__":
    main(*sys.argv[1:])
