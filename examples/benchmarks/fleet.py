"""Replays seven real cameras through `abn-drift watch`, as they were and with gross mishaps put on them."""

import argparse
import contextlib
import csv
import io
import json
import os
import shutil
import tarfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import feeds
import mishaps
import numpy as np
from held_out_mishaps import HELD_OUT
from PIL import Image
from scipy import ndimage
from tables import table

from abn_drift import ABNDrift
from abn_drift.cli import main as command
from abn_drift.networks import train_abn
from abn_drift.store.history import History
from abn_drift.watch import summary

ARCHIVES = {
    "bay": "bay",
    "tray": "fleet-indoor",
    "skyline": "fleet-outdoor",
    "bench": "fleet-indoor",
    "valley": "fleet-outdoor",
    "river": "fleet-outdoor",
    "lake": "lake",
}
DESIGN = ("bay", "tray", "skyline", "bench")  # The limits and waits were chosen on these.
WITH_MISHAPS = ("bay", "bench", "valley", "river", "lake")
WITHOUT_NIGHTS = ("bay",)
LEARN = {"tray": "9d"}  # It is carried off on its tenth day.
TRAY_MOVED = datetime(2021, 6, 1)
DEALS = 10
# The days of `bay` that are not healthy. `fleet/events.csv` lists those of the others, but for `lake`.
BAY_HEALTHY_UNTIL = datetime(2016, 12, 21)

DAY = timedelta(days=1)
# A mishap must be announced within this, and last until this before its end.
DEADLINE = timedelta(hours=30)
LEARNT_DAYS, MISHAP_DAYS, LATER_DAYS = 14, 5, 2
LOST_OR_MOVED = (*mishaps.NINE[:4], *mishaps.SMALL_MOVES)
# If this word is among the options of a replay, its feed ignores these areas: a clock, and a road.
IGNORING = "ignoring"
IGNORED = [[0, 0, 0.4, 0.08], [0.5, 0.65, 1, 1]]
FAINT_BLURS = (0.4, 0.5, 0.6)  # Their σ in pixels.


class Camera(NamedTuple):
    """A camera's frames by their times, and a folder for whatever is made of them."""

    name: str
    frames: dict[datetime, Path]
    folder: Path

    def midnight_after(self, days):
        """Return the first midnight that lies at least so many days after the first frame."""
        moment = min(self.frames) + days * DAY
        return datetime.combine(moment.date(), datetime.min.time()) + DAY

    def between(self, start, stop):
        return {time: path for time, path in self.frames.items() if start <= time < stop}


def unpack(name, args):
    frames = args.out / "frames"
    pattern = f"**/{name}/*.jpg"
    if not any(frames.glob(pattern)):
        with tarfile.open(args.data / f"{ARCHIVES[name]}.tar.gz") as tar:
            tar.extractall(frames, filter="data")
    by_time = {
        datetime.strptime(p.stem, "%Y-%m-%dT%H-%M-%S"): p for p in sorted(frames.glob(pattern))
    }
    return Camera(name, by_time, args.out / name)


def write_frames(folder, frames, mishap=None):
    """Save frames again as JPEG at quality 90, with a mishap if one is given."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for time, path in frames.items():
        pixels = np.asarray(Image.open(path).convert("RGB"), float)
        if mishap:
            pixels = mishap.apply(pixels, time.hour + time.minute / 60, rng)
        picture = Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8))
        picture.save(folder / path.name, quality=90)
        # A file that has only just been written is not read yet.
        os.utime(folder / path.name, (0, 0))


def watch(source, state, *options):
    """Run `watch --once`, and return all the incidents so far, less those of silence."""
    config = state.with_name("watch.toml")
    areas = IGNORED if IGNORING in options else []
    config.write_text(f"[feeds.camera]\nsource = '{source.resolve()}'\nignore = {areas}")
    arguments = ["--config", str(config), "--state", str(state), "--once", *options]
    with contextlib.redirect_stdout(io.StringIO()):
        status = command(["watch", *(each for each in arguments if each != IGNORING)])
    assert status == 0
    with History(state) as history:
        return [each for each in summary.as_json(history) if each["cause_kind"] != "silent"]


def cached(folder, replay):
    """Return the incidents that `replay` gives for an empty folder, with their times as `datetime`s."""
    result = folder.with_suffix(".json")
    if not result.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        result.write_text(json.dumps(replay(folder)))
    incidents = json.loads(result.read_text())
    for incident in incidents:
        for key in "start", "noticed", "end":
            if incident[key]:
                incident[key] = datetime.fromisoformat(incident[key])
    return incidents


def staged(camera, mishap, learnt_days, healthy_days, *options):
    """Replay a mishap from a state that all share, and return its start, its end and the incidents."""
    start = camera.midnight_after(learnt_days) + healthy_days * DAY
    end = start + MISHAP_DAYS * DAY
    stage = camera.folder / "-".join(map(str, [learnt_days, *options]))

    def learn(folder):
        write_frames(folder / "frames", camera.between(datetime.min, start))
        return watch(folder / "frames", folder / "state", *options)

    def replay(folder):
        shutil.copytree(stage / "learnt" / "state", folder / "state")
        write_frames(folder / "frames", camera.between(start, end), mishap)
        write_frames(folder / "frames", camera.between(end, end + LATER_DAYS * DAY))
        incidents = watch(folder / "frames", folder / "state", *options)
        shutil.rmtree(folder)
        return incidents

    cached(stage / "learnt", learn)
    incidents = cached(stage / mishap.apply.__name__, replay)
    return start, end, [each for each in incidents if each["noticed"] >= start]


class Outcome(NamedTuple):
    """What `watch` made of one mishap. It `is_held` if a fault opened and lasted as `DEADLINE` asks."""

    camera: str
    mishap: mishaps.Mishap
    is_held: bool
    is_announced: bool
    has_wrong_cause: bool
    is_left_open: bool
    is_repeated: bool


def mishaps_for(camera, kinds):
    """Return those of the mishaps that are staged on this camera."""
    if camera.name not in WITH_MISHAPS:
        return []
    return [each for each in kinds if not (each.needs_nights and camera.name in WITHOUT_NIGHTS)]


def outcome_of(camera, mishap, start, end, incidents):
    during = [each for each in incidents if each["noticed"] < end + DAY]
    faults = [each for each in during if each["status"] == "fault"]
    held = [
        each
        for each in faults
        if each["noticed"] <= start + DEADLINE and (each["end"] or end) >= end - DEADLINE
    ]
    return Outcome(
        camera.name,
        mishap,
        is_held=bool(held),
        is_announced=bool(during),
        has_wrong_cause=bool(held) and held[0]["cause_kind"] not in (*mishap.causes, "unsure"),
        is_left_open=any(each["end"] is None for each in faults),
        is_repeated=len(faults) > 1,
    )


def mishaps_part(cameras, args):
    kinds = [*mishaps.NINE, *mishaps.SIX, *HELD_OUT]
    outcomes = [
        outcome_of(camera, mishap, *staged(camera, mishap, LEARNT_DAYS, 1))
        for camera in cameras
        for mishap in mishaps_for(camera, kinds)
    ]
    groups = {
        "cameras of the design": [each for each in outcomes if each.camera in DESIGN],
        "the other cameras": [each for each in outcomes if each.camera not in DESIGN],
        "the first nine mishaps": [each for each in outcomes if each.mishap in mishaps.NINE],
        "six later ones": [each for each in outcomes if each.mishap in mishaps.SIX],
        "six that were held out": [each for each in outcomes if each.mishap in HELD_OUT],
        "all": outcomes,
    }
    rows = [
        [
            title,
            len(group),
            sum(each.is_held for each in group),
            sum(not each.is_announced for each in group),
            sum(each.has_wrong_cause for each in group),
            sum(each.is_left_open for each in group),
            sum(each.is_repeated for each in group),
        ]
        for title, group in groups.items()
    ]
    header = [
        "",
        "mishaps",
        "held",
        "nothing announced",
        "wrong cause",
        "left open",
        "announced twice",
    ]
    table("Mishaps", header, rows)

    def cameras_with(mishap, has_failed):
        return ", ".join(
            each.camera for each in outcomes if each.mishap == mishap and has_failed(each)
        )

    failures = [
        lambda each: each.is_announced and not each.is_held,
        lambda each: not each.is_announced,
        lambda each: each.has_wrong_cause,
        lambda each: each.is_left_open,
    ]
    rows = [[title_of(kind), *(cameras_with(kind, each) for each in failures)] for kind in kinds]
    header = ["mishap", "late, or only as changed", "nothing announced", "wrong cause", "left open"]
    table("Where a mishap fails", header, [row for row in rows if any(row[1:])])


def first_day_part(cameras, args):
    """Lose or move the view after one whole day, and replay three healthy weeks from that day on."""
    rows = []
    for camera in cameras:
        if camera.name not in WITH_MISHAPS:
            continue
        row = [camera.name]
        for options in (), ("--learn", "1d"):
            found = 0
            for mishap in LOST_OR_MOVED:
                start, _, incidents = staged(camera, mishap, 1, 0, *options)
                faults = [each for each in incidents if each["status"] == "fault"]
                if any(each["noticed"] <= start + DAY for each in faults):
                    found += 1

            def healthy(folder, camera=camera, options=options):
                write_frames(
                    folder / "frames", camera.between(datetime.min, camera.midnight_after(22))
                )
                return watch(folder / "frames", folder / "state", *options)

            incidents = cached(camera.folder / "-".join(["weeks", *options]), healthy)
            row += [f"{found} of {len(LOST_OR_MOVED)}", len(false_faults(camera, incidents, args))]
        rows.append(row)
    header = [
        "camera",
        "found within a day",
        "false faults",
        "with --learn 1d: found",
        "false faults",
    ]
    table("Lost or moved views after one day", header, rows)


def unhealthy_spans(camera, args):
    """Return the start and the stop of each span in which a camera was faulty, or may have been."""
    spans = [(BAY_HEALTHY_UNTIL, datetime.max)] if camera.name == "bay" else []
    for path in args.out.glob("frames/fleet/events.csv"):
        for event in csv.DictReader(path.read_text().splitlines()):
            if event["camera"] == camera.name and event["state"] != "change":
                first, last = (datetime.fromisoformat(event[key]) for key in ("start", "end"))
                spans.append((first, last + DAY))
    return spans


def false_faults(camera, incidents, args):
    """Return the faults that began, and were noticed, on days that are healthy or only changed."""
    spans = unhealthy_spans(camera, args)
    return [
        each
        for each in incidents
        if each["status"] == "fault"
        and not any(start <= each["noticed"] and each["start"] < stop for start, stop in spans)
    ]


def real_part(cameras, args):
    totals, listed = [], []
    for camera in cameras:

        def replay(folder, camera=camera):
            options = ("--learn", LEARN[camera.name]) if camera.name in LEARN else ()
            source = next(iter(camera.frames.values())).parent
            return watch(source, folder / "state", *options, "--html", str(folder / "page.html"))

        incidents = cached(camera.folder / "real", replay)
        false = false_faults(camera, incidents, args)
        statuses = [each["status"] for each in incidents]
        days = len({time.date() for time in camera.frames})
        totals.append(
            [camera.name, days, statuses.count("fault"), len(false), statuses.count("changed")]
        )
        for each in incidents:
            times = [
                f"{each[key]:%Y-%m-%d %H:%M}" if each[key] else ""
                for key in ("start", "noticed", "end")
            ]
            status = f"{each['status']} (false)" if each in false else each["status"]
            listed.append([camera.name, *times, status, each["cause_kind"]])
    table(
        "Seven cameras as they were",
        ["camera", "days", "faults", "of those false", "changes"],
        totals,
    )
    table("Their incidents", ["camera", "began", "noticed", "ended", "status", "cause"], listed)


def options_part(cameras, args):
    """Replay the cameras that played no part in the design with each sensitivity, and with ignored areas."""
    settings = {
        "the defaults": (),
        "sensitivity low": ("--sensitivity", "low"),
        "sensitivity high": ("--sensitivity", "high"),
        "a fifth of the frame ignored": (IGNORING,),
    }
    rows = []
    for title, options in settings.items():
        false = changes = 0
        gross, faint = [], []
        for camera in (each for each in cameras if each.name not in DESIGN):

            def replay(folder, camera=camera, options=options):
                return watch(next(iter(camera.frames.values())).parent, folder / "state", *options)

            def outcomes(kinds, camera=camera, options=options):
                return [
                    outcome_of(camera, kind, *staged(camera, kind, LEARNT_DAYS, 1, *options))
                    for kind in mishaps_for(camera, kinds)
                ]

            incidents = cached(camera.folder / "-".join(["real", *options]), replay)
            false += len(false_faults(camera, incidents, args))
            changes += sum(each["status"] == "changed" for each in incidents)
            gross += [each.is_held for each in outcomes(mishaps.NINE)]
            faint += [each.is_announced for each in outcomes(map(faint_blur, FAINT_BLURS))]
        rows.append([title, false, changes, *(f"{sum(x)} of {len(x)}" for x in (gross, faint))])
    header = ["with", "false faults", "changes", "gross mishaps held", "faint blurs announced"]
    table("A feed's options", header, rows)


def faint_blur(sigma):
    def apply(pixels, hour, rng):
        return ndimage.gaussian_filter(pixels, (sigma, sigma, 0))

    apply.__name__ = f"blur_{round(100 * sigma)}"
    return mishaps.Mishap(apply, ("blur",))


def interleaved_part(cameras, args):
    """Deal each camera's healthy days at random into a reference and a test half, and test each day."""
    rows = []
    for camera in cameras:
        frames = healthy_frames(camera, args)
        paths = np.array(list(frames.values()))
        day = np.unique([time.date() for time in frames], return_inverse=True)[1]
        network = train_abn(list(paths), backend="pytorch", verbose=0)
        trials = []
        for seed in range(DEALS):
            days = np.random.default_rng(seed).permutation(day.max() + 1)
            learnt, tested = np.array_split(days, 2)
            cd = ABNDrift(list(paths[np.isin(day, learnt)]), model=network, verbose=0)
            trials += [[each, *feeds.verdict(cd, list(paths[day == each]))] for each in tested]
        rows.append(feeds.healthy_row([camera.name, day.max() + 1], trials))
    header = ["camera", "days", "trials", "% at 0.05", "% at 0.01", "unknown"]
    table("Healthy days that alarm, interleaved, on seven cameras", header, rows)


def healthy_frames(camera, args):
    """Return the frames of a camera's healthy days. For `tray` those are the days in its new place."""
    if camera.name == "tray":
        return camera.between(TRAY_MOVED, datetime.max)
    spans = unhealthy_spans(camera, args)
    return {
        time: path
        for time, path in camera.frames.items()
        if not any(start <= time < stop for start, stop in spans)
    }


def title_of(mishap):
    return mishap.apply.__name__.replace("_", " ")


if __name__ == "__main__":
    parts = {
        "real": real_part,
        "mishaps": mishaps_part,
        "first-day": first_day_part,
        "options": options_part,
        "interleaved": interleaved_part,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--out", type=Path, required=True, help="a folder for the replays, which can resume"
    )
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--cameras", nargs="+", choices=list(ARCHIVES), default=list(ARCHIVES))
    args = parser.parse_args()
    cameras = [unpack(name, args) for name in args.cameras]
    for name in args.parts:
        parts[name](cameras, args)
