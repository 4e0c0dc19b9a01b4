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


def measure(cd, accepted, old, new, faults):
    """`old` and `new` are lists of batches. The first of `faults` leaves a batch healthy."""
    clean, *faulty = ([[cd.signals(f(x)) for x in each] for each in (old, new)] for f in faults)
    mixed = [
        Signals.concatenate([a.take(slice(len(a) // 2)), b.take(slice(len(b) // 2, None))])
        for a, b in zip(*clean)
    ]

    def share(detector, batches, statuses):
        hits = [detector.predict(x)["data"]["status"] in statuses for x in batches]
        return f"{sum(hits)} of {len(hits)}"

    alarm, after = ("changed", "fault"), copy.deepcopy(cd)
    after.accept(faults[0](accepted))
    online, alarms = ABNDriftOnline.from_detector(after, ERT), 0
    turns = [each[i] for i in range(min(map(len, clean))) for each in clean]
    for batch in turns:
        if online.predict_many(batch)["data"]["is_drift"].any():
            alarms += 1
            online.reset_state()
    return [
        share(cd, clean[1], alarm),
        *(share(after, batches, alarm) for batches in (*clean, mixed)),
        share(cd, [x for each in faulty for x in each[0]], ["fault"]),
        *(share(after, [x for each in faulty for x in each[k]], ["fault"]) for k in (0, 1)),
        f"{alarms} in {sum(map(len, turns)):,}",
    ]


def separate(lab, name):
    """Each case's title, accepted images, and batches of either condition."""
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
