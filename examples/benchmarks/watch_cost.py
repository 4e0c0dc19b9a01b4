"""The parts of `speed.py` on what `watch` costs: time, memory, writes and lost frames. They need Linux."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import count, islice, product
from pathlib import Path

import av
import footage
import full_size
import numpy as np
import psutil
from PIL import Image
from tables import table
from timing import race

from abn_drift.networks import backends
from abn_drift.store.history import History
from abn_drift.watch import summary
from abn_drift.watch.addresses import parse
from abn_drift.watch.folders import Folder
from abn_drift.watch.options import Options, Plan
from abn_drift.watch.watcher import watch

COMMAND = Path(sys.executable).with_name("abn-drift")
DECODER = """
import av, sys
for _ in av.open(sys.argv[1], options={"rtsp_transport": "tcp"}).decode(video=0):
    pass
"""
WARM_UP = 60  # Seconds of a stream that are not measured.
DAY = 86400
# A feed learns from its key frames. A detector that a user has fitted may hold the frames between them.
KEY_FRAMES, OTHER_FRAMES = REFERENCES = "key frames", "other frames"


def detector(lab, backend="pytorch", codec="H.264", reference=OTHER_FRAMES):
    """Return the folder of a detector whose `reference` is one of `REFERENCES`."""
    if reference == KEY_FRAMES:
        frames = partial(footage.earlier_key_frames, lab, codec)
        return full_size.saved(lab, f"key-frames-{codec}", backend, frames)
    name = "camera" if codec == "H.264" else f"camera-{codec}"
    return full_size.saved(lab, name, backend, partial(full_size.frames, lab, 1, 5, codec))


@contextmanager
def running(*command):
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def watching(state, *arguments):
    return running(COMMAND, "watch", *arguments, "--state", state, "--metrics", "off")


def rates(processes, seconds):
    """Return each process's CPU seconds and written bytes in a second, after a warm-up."""

    def totals():
        return np.array(
            [[sum(each.cpu_times()[:2]), each.io_counters().write_bytes] for each in processes]
        )

    time.sleep(WARM_UP)
    before = totals()
    time.sleep(seconds)
    return (totals() - before) / seconds


def records(state):
    with History(state) as history:
        return history.feeds.all(), summary.as_json(history)


def in_ms(ours, theirs):
    return f"{ours / theirs:.2f} ({1000 * ours:,.1f} / {1000 * theirs:,.1f} ms)"


def recordings(lab, _):
    """The whole command, from a new state folder, but for its imports."""
    rows = []
    for codec, reference in product(footage.CODECS, REFERENCES):
        path, row = footage.recording(lab, codec), [codec, reference]
        for backend in lab.args.backends:
            with tempfile.TemporaryDirectory() as scratch:
                states = (Path(scratch, str(number)) for number in count())
                saved = detector(lab, backend, codec, reference)

                def ours(path=path, saved=saved, states=states):
                    options = Options(next(states), 1e9, once=True, detector=saved)
                    watch(Plan.of(parse([str(path)], options.state), options), io.StringIO())

                def theirs(path=path):  # A lap of the clip stands for the others.
                    with av.open(path) as container:
                        sum(1 for _ in islice(container.decode(video=0), footage.N_FRAMES))

                with av.open(path) as container:
                    seconds = [container.duration / 1e6, footage.N_FRAMES / footage.RATE]
                row.append(in_ms(*race(ours, theirs, rounds=2) / seconds))
        rows.append(row)
    header = ["codec", "learnt from", *lab.args.backends]
    table("`watch` on a second of a 1080p file / decoding it", header, rows)


def rtsp(lab, _):
    """One stream of each codec, read at once by a `watch` in each state, and by a bare decoder."""
    rows = []
    for codec in footage.CODECS:
        of_keys, of_others = (detector(lab, codec=codec, reference=each) for each in REFERENCES)
        with (
            tempfile.TemporaryDirectory() as scratch,
            footage.streams([[footage.clip(lab, codec), None, 0]]) as (url,),
            watching(Path(scratch, "a"), url, "--backend", "pytorch") as learning,
            watching(Path(scratch, "b"), url, "--detector", of_keys) as learnt,
            watching(Path(scratch, "c"), url, "--detector", of_others) as given,
            running(sys.executable, "-c", DECODER, url) as decoder,
        ):
            *ours, (theirs, _) = rates([learning, learnt, given, decoder], lab.trials(240, 20))
        titles = "learning", *(f"learnt from {each}" for each in REFERENCES)
        for title, (cpu, written) in zip(titles, ours):
            rows.append([codec, title, in_ms(cpu, theirs), f"{written * DAY / 1e6:.0f}"])
    table(
        "One RTSP stream",
        ["codec", "feed", "CPU for a second / decoding it", "MB written a day"],
        rows,
    )


def thirty_streams(lab, _):
    """Thirty streams for ten minutes, of which three get a fault half-way."""
    seconds, healthy = lab.trials(600, 120), footage.clip(lab)
    faulty = [[healthy, footage.clip(lab, fault=fault), seconds / 2] for fault in footage.FAULTS]
    schedule = [*faulty, *[[healthy, None, 0]] * (30 - len(faulty))]
    names = [*footage.FAULTS, *(f"healthy-{number}" for number in range(30))]
    saved = detector(lab, reference=KEY_FRAMES)
    with tempfile.TemporaryDirectory() as state, footage.streams(schedule) as urls:
        sources = [f"{name}={url}" for name, url in zip(names, urls)]
        with (
            watching(state, *sources, "--detector", saved) as process,
            running(sys.executable, "-c", DECODER, urls[-1]) as decoder,
        ):
            (cpu, written), (theirs, _) = rates([process, decoder], seconds)
            memory = process.memory_info().rss
        feeds, incidents = records(Path(state))
    rows = [
        [
            "frames tested; dropped",
            f"{sum(x.images for x in feeds):,}; {sum(x.dropped for x in feeds)}",
        ],
        ["cores used; cameras for each core", f"{cpu:.2f}; {len(urls) / cpu:.0f}"],
        ["CPU for a second of each / decoding it", in_ms(cpu / len(urls), theirs)],
        ["memory", f"{memory / 2**20:,.0f} MiB"],
        ["written, for each stream and day", f"{written * DAY / len(urls) / 1e6:.0f} MB"],
        ["incidents", "; ".join(f"{each['feed']}: {each['cause_kind']}" for each in incidents)],
    ]
    table("Thirty RTSP streams", ["measure", "result"], rows)


def write_files(folder, n_files, picture):
    folder.mkdir(parents=True)
    for number in range(n_files):
        path = folder / f"{time.strftime('%Y-%m-%dT%H-%M-%S', time.gmtime(1e9 + 600 * number))}.jpg"
        path.write_bytes(picture(number))
        os.utime(path, (0, 1e9 + 600 * number))
    return folder


def lost_frames(lab, _):
    """A stream that is learnt for two minutes and then fitted, beside 29 folders with a backlog."""
    jpegs = []
    for frame in islice(full_size.frames(lab, 2, 5), 200):
        Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=60)
        jpegs.append(file.getvalue())
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_files(
            Path(scratch, "files"), 2000, lambda number: jpegs[number % len(jpegs)]
        )
        tables = [
            f"[feeds.{n}]\nsource = '{folder}'\ndetector = '{detector(lab)}'" for n in range(29)
        ]
        state, config = Path(scratch, "state"), Path(scratch, "watch.toml")
        with footage.streams([[footage.clip(lab), None, 0]]) as (url,):
            stream = f"backend = 'pytorch'\n[feeds.stream]\nsource = '{url}'\nlearn = '2min'"
            config.write_text("\n".join([stream, *tables]))
            with watching(state, "--config", config):
                time.sleep(120)
                sizes = []
                while records(state)[0][0].learnt_until is None:
                    sizes = [
                        path.stat().st_size for path in state.glob("learning/1/*.key")
                    ] or sizes
                    time.sleep(2)
        (feed, *folders), _ = records(state)
    row = [
        feed.images,
        feed.dropped,
        f"{sum(x.images for x in folders):,}",
        f"{np.mean(sizes) / 1e3:.0f}",
    ]
    header = ["its frames", "dropped", "files tested meanwhile", "kB of a frame that it learns"]
    table("A stream through its fit, beside 29 busy folders", header, [row])


def polls(lab, _):
    """The CPU time of a folder in which nothing changes, over polls that include whole listings."""
    with tempfile.TemporaryDirectory() as scratch, History(Path(scratch), create=True) as history:
        folders = []
        for n_files in 50_000, 5_000:
            path = write_files(Path(scratch, str(n_files)), n_files, lambda number: b"%d" % number)
            feed = history.feeds.get_or_add(path.name)
            folders.append(Folder(str(path), history, feed, Options(Path(scratch), 1e9)))
            folders[-1].listing.refresh()
            with history.transaction():
                for file in os.listdir(os.fsencode(path)):
                    history.files.mark_done(feed.id, file, None)
            folders[-1].next_frames(1)
        turns = []
        for _ in range(lab.trials(100, 10)):
            time.sleep(2)
            turns.append([cpu_seconds(folder.next_frames, 1) for folder in folders])
    row = [in_ms(*np.median(turns, 0)), in_ms(*np.mean(turns, 0))]
    table("A poll of 50,000 files / of 5,000", ["median", "mean"], [row])


def cpu_seconds(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def start(lab, _):
    """`watch --once` on three files, with a state folder that it has used before."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        Image.fromarray(next(full_size.frames(lab, 2, 5))).save(file := io.BytesIO(), "JPEG")
        for backend in lab.args.backends:
            state, turns = Path(scratch, backend), []
            for turn in range(6):
                folder = Path(scratch, "files")
                shutil.rmtree(folder, ignore_errors=True)
                write_files(folder, 3 * turn + 3, lambda number: file.getvalue() + b"%d" % number)
                ours = (
                    COMMAND,
                    "watch",
                    folder,
                    "--state",
                    state,
                    "--once",
                    "--detector",
                    detector(lab, backend),
                )
                theirs = sys.executable, "-c", f"import {backends.FRAMEWORKS[backend]}"
                turns.append([seconds_and_memory(each) for each in (ours, theirs)])
            (seconds, memory), (their_seconds, their_memory) = np.median(turns[1:], 0)
            of_memory = f"{memory / their_memory:.2f} ({memory:.0f} / {their_memory:.0f} MiB)"
            rows.append([backend, in_ms(seconds, their_seconds), of_memory])
    table(
        "`watch` with one feed / importing its framework", ["backend", "time", "peak memory"], rows
    )


def seconds_and_memory(command):
    """A child's peak counts that of its parent, so a small process in between starts it."""
    code = (
        "import resource, subprocess, sys, time; began = time.perf_counter()\n"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True)\n"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    return list(map(float, subprocess.check_output([sys.executable, "-c", code, *command]).split()))


PARTS = recordings, rtsp, thirty_streams, lost_frames, polls, start
