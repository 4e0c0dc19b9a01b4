"""After `accept`: whether the old and the new condition are quiet, and a fault in either is found."""

import copy
import warnings

import cameras
import numpy as np
from feeds import Bench
from lab import open_lab
from tables import table

from abn_drift import ABNDriftOnline, shifts
from abn_drift.cautions import DriftWarning
from abn_drift.signals.table import Signals

ERT, BATCH = 1000, 50


def count_with(statuses, detector, batches):
    hits = [detector.predict(x)["data"]["status"] in statuses for x in batches]
    return f"{sum(hits)} of {len(hits)}"


def online_alarms(detector, old, new):
    """Stream batches of the two conditions in turns, and count the alarms."""
    online = ABNDriftOnline.from_detector(detector, ERT)
    turns = [batch for pair in zip(old, new) for batch in pair]
    alarms = 0
    for batch in turns:
        if online.predict_many(batch)["data"]["is_drift"].any():
            alarms += 1
            online.reset_state()
    return f"{alarms} in {sum(map(len, turns)):,}"


def measure(before, accepted, old, new, faults):
    """Return one row of the table.

    `old` and `new` are lists of batches of each condition. The first of `faults` leaves a batch healthy.
    """
    healthy, *real_faults = faults

    def signals_of(batches, faults):
        return [before.signals(fault(x)) for fault in faults for x in batches]

    clean_old, clean_new = signals_of(old, [healthy]), signals_of(new, [healthy])
    faulty_old, faulty_new = signals_of(old, real_faults), signals_of(new, real_faults)
    mixed = [
        Signals.concatenate([a.take(slice(len(a) // 2)), b.take(slice(len(b) // 2, None))])
        for a, b in zip(clean_old, clean_new)
    ]
    after = copy.deepcopy(before)
    after.accept(healthy(accepted))
    online = online_alarms(after, clean_old, clean_new)
    alarm = ["changed", "fault"]
    return [
        count_with(alarm, before, clean_new),
        count_with(alarm, after, clean_old),
        count_with(alarm, after, clean_new),
        count_with(alarm, after, mixed),
        count_with(["fault"], before, faulty_old),
        count_with(["fault"], after, faulty_old),
        count_with(["fault"], after, faulty_new),
        online,
    ]


def separate(lab, name):
    """Yield each case's title, its accepted images, and batches of the old and of the new condition."""
    x = lab.data(name).test.x[-lab.trials(4500, 300) :]
    changes = {
        "darker by half": lambda x: x // 2,
        "inverted": lambda x: 255 - x,
        "brighter by 4 levels": lambda x: shifts.apply(x, "brightness", 4),
    }
    first, second, accepted = np.split(np.arange(len(x)), np.array([4, 8]) * len(x) // 9)
    old, new = (np.array_split(x[rows], len(rows) // BATCH) for rows in (first, second))
    for title, change in changes.items():
        for n in (50, 500):
            yield f"{title}; {n} images", change(x[accepted][:n]), old, list(map(change, new))


def of_bay(bench):
    """The reference is the even weeks of the first 120 days. Their odd weeks are the old condition."""
    period, frames = bench.feed.period, bench.feed.frames
    last = bench.lab.trials(120, 20)
    is_reference = (period < last) & (period // 7 % 2 == 0)
    old = [frames[period == p] for p in np.unique(period[(period < last) & ~is_reference])[::2]]
    later = {"winter": [frames[period == p] for p in np.unique(period)[-30:]]}
    later |= dict(cameras.real_faults(bench.lab.args.data))
    cases = [
        (f"{title}; {k} day(s)", np.concatenate(later[title][:k]), old, later[title][k:])
        for title in ("winter", "nudged by 3 px")
        for k in bench.lab.trials((1, 7), (1,))
    ]
    return bench.fit(is_reference), cases


def main():
    lab = open_lab(__doc__, names=("cifar10", "mnist", "bay"))
    warnings.simplefilter("ignore", DriftWarning)
    rows = []
    for name in lab.names:

        def compute(_, name=name):
            if name == "bay":
                cd, cases = of_bay(Bench(lab, name))
                each = (np.asarray, cameras.defocus, cameras.noise, cameras.haze)
                faults = [lambda x, f=f: cameras.saved(f(x)) for f in each]
            else:
                cd, cases = lab.detector(name), separate(lab, name)
                kinds = ("blur", "noise", "occlusion")
                faults = [np.asarray, *(lambda x, k=k: shifts.apply(x, k) for k in kinds)]
            return [[name, title, *measure(cd, *case, faults)] for title, *case in cases]

        rows += lab.result(f"accept-{name}", compute)
    alarms = ["alarms on new, before", "on old", "on new", "on both"]
    found = ["faults found in old, before", "in old", "in new"]
    table("After accept", ["", "accepted", *alarms, *found, "online alarms, taking turns"], rows)


if __name__ == "__main__":
    main()
