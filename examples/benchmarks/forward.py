"""The headline figures: learn a camera's first two weeks, and test each later day, beside alibi-detect.

Each day is tested as it was, and with each of the faults of `held_out_faults.py`.
"""

import argparse
import warnings
from datetime import datetime
from pathlib import Path

import cameras
import fleet
import numpy as np
import rivals
from held_out_faults import FAULTS
from lab import ALPHA
from PIL import Image
from tables import table

from abn_drift import ABNDrift
from abn_drift.cautions import DriftWarning

CAMERAS = ("valley", "river", "lake")
OURS = "ABNDrift"


def pixels_and_times(frames):
    pixels = np.stack([Image.open(path).convert("RGB") for path in frames.values()])
    return pixels, np.array(list(frames))


def hours_of(times):
    return np.array([time.hour + time.minute / 60 for time in times])


def detectors_for(x, times):
    """Return by name a function from a day's frames and times to a p-value and a statistic."""
    cd = ABNDrift(x, "pytorch", times=times, verbose=0)

    def ours(frames, times):
        p_val = cd.predict(frames, times=times)["data"]["p_val"]
        return p_val, -p_val

    theirs = rivals.for_camera(x, hours_of(times))
    return {
        OURS: ours,
        **{
            name: lambda frames, times, test=test: test(frames, hours_of(times))
            for name, test in theirs.items()
        },
    }


def replay(camera, args):
    """Return for each detector an array of (the day as it was, then each fault) x days x (p, statistic)."""
    healthy = camera._replace(frames=fleet.healthy_frames(camera, args))
    end = camera.midnight_after(fleet.LEARNT_DAYS - 1)
    x, times = pixels_and_times(healthy.between(datetime.min, end))
    detectors = detectors_for(cameras.saved(x), times)

    x, times = pixels_and_times(healthy.between(end, datetime.max))
    dates = np.array([time.date() for time in times])
    results = {name: [] for name in detectors}
    for fault in (np.asarray, *FAULTS):
        frames = cameras.saved(fault(x))
        for name, test in detectors.items():
            days = (dates == date for date in np.unique(dates))
            results[name].append([test(frames[day], times[day]) for day in days])
    return {name: np.array(result) for name, result in results.items()}


def alarms(result):
    return result[..., 0] < ALPHA


def alarms_with_hindsight(result):
    """Return the alarms at the threshold that 5% of this camera's healthy test days lie above."""
    statistic = result[..., 1]
    return statistic > np.quantile(statistic[0], 1 - ALPHA)


def percent(hits):
    return f"{100 * hits.mean():.0f}"


def healthy_and_faulty(found):
    """Format the alarms of `found`, whose first row is of the healthy days."""
    return [f"{found[0].sum()} of {found.shape[1]}", f"{percent(found[1:])}%"]


def report(replays):
    def of_all_cameras(name, decide):
        return np.hstack([decide(results[name]) for results in replays.values()])

    headline, by_fault = [], []
    for name in next(iter(replays.values())):
        usual, tuned = of_all_cameras(name, alarms), of_all_cameras(name, alarms_with_hindsight)
        of_tuned = ["", ""] if name == OURS else healthy_and_faulty(tuned)
        headline.append([name, *healthy_and_faulty(usual), *of_tuned])
        by_fault.append([name, *map(percent, (usual if name == OURS else tuned)[1:])])
    header = [
        "detector",
        "healthy days that alarm",
        "faulty days that alarm",
        "tuned: healthy days",
        "tuned: faulty days",
    ]
    table("Later days of three cameras", header, headline)
    titles = [fault.__name__.replace("_", " ") for fault in FAULTS]
    table("Later days, by fault: % that alarm", ["detector", *titles], by_fault)

    rows = []
    for camera, results in replays.items():
        rows.append([camera, *healthy_and_faulty(alarms(results[OURS]))])
    table("Later days, by camera", ["camera", *header[1:3]], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the frames")
    args = parser.parse_args()
    warnings.simplefilter("ignore", DriftWarning)
    report({name: replay(fleet.unpack(name, args), args) for name in CAMERAS})
