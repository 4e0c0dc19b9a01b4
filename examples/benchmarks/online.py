"""The online detector's run lengths and delays, beside alibi-detect's; and both detectors on video."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from alibi_detect.cd import LSDDDriftOnline, MMDDriftOnline
from lab import MAIN_KINDS, TITLES, mebibytes, open_lab, percent, unmap_large_blocks
from tables import table

from abn_drift import ABNDrift, ABNDriftOnline, shifts
from abn_drift.reference.reference import INDEX
from abn_drift.signals.families import EMBEDDING
from abn_drift.table import Table

WARM_UP, LONGEST_DELAY = 25, 200


def watcher(alarm):
    """Return a function that starts a fresh stream, and gives the time of its first alarm or its length."""

    def watch(rows):
        sums, began = np.zeros(len(alarm.weight)), np.zeros(len(alarm.weight), int)
        for t, row in enumerate(rows, 1):
            alarm.step(alarm.factors(row), sums, began, t)
            if alarm.weight @ sums > alarm.threshold:
                break
        return t

    return watch


def rival_watcher(detector):
    def watch(rows):
        detector.reset_state()
        for row in rows:
            if detector.predict(row)["data"]["is_drift"]:
                break
        return detector.t

    return watch


def draws(rows, count, rng):
    return (rows[i] for i in rng.integers(len(rows), size=count))


def mean(values):
    return f"{np.mean(values):,.1f} ± {1.96 * np.std(values) / np.sqrt(len(values)):,.1f}"


def run_lengths(lab, name, rng):
    """The cached images are the population, from which references and streams are both drawn."""
    own = lab.reference(name)
    population = Table.concatenate([own.rows.without([INDEX]), lab.scaled(name)])
    rows = own.sequential_test(100, 0).columns(population)

    def measure(m, ert, references, runs, rng):
        if lab.quick:
            m, ert = m // 20, ert // 10
        horizon = 30 * ert if ert < m else 5 * ert
        lengths = []
        for seed in range(lab.trials(references, 1)):
            reference = replace(own, rows=population.take(rng.integers(len(rows), size=m)))
            watch = watcher(reference.sequential_test(ert, seed).alarm)
            lengths.append(np.mean([watch(draws(rows, horizon, rng)) for _ in range(runs)]))
        return [
            TITLES[name],
            f"{m:,}",
            f"{ert:,}",
            mean(lengths),
            f"{len(lengths)} x {runs}",
            f"{horizon:,}",
        ]

    cases = [  # The size of the reference, the ert, the number of references, and the runs on each.
        (10_000, 100, 20, 40),
        (10_000, 1000, 20, 20),
        (10_000, 10_000, 8, 1),
        (500, 100, 40, 10),
    ]
    return [
        lab.result(f"run-length-{name}-{case[0]}-{case[1]}", partial(measure, *case))
        for case in cases
    ]


def delays(lab, name, rng):
    """With a simulated camera. Each detector sets its own threshold for an ert of 200, on one reference."""
    own = lab.reference(name, "camera")
    clean = lab.scaled(name, variant="camera")
    size = len(clean) // 5
    old, rest = clean.take(slice(-size, None)), clean.take(slice(-size))
    sets = [rest, *(lab.scaled(name, (kind, "medium"), size, "camera") for kind in MAIN_KINDS)]

    def embedding(signals):
        return own.scaler.whitenings[EMBEDDING.name].undo(EMBEDDING.of(signals)).astype("f")

    def ours(rng):
        test = replace(own, rows=old).sequential_test(200, 0)
        return race(watcher(test.alarm), [test.columns(s) for s in sets])

    def rival(cls, window, rng):
        torch.manual_seed(0)
        unmap_large_blocks()  # Each of MMD's bootstraps would else strand 16 MB in the heap.
        options = {"device": "cpu", "verbose": False, "n_bootstraps": lab.trials(2500, 500)}
        detector = cls(embedding(old), 200, window, backend="pytorch", **options)
        return race(rival_watcher(detector), list(map(embedding, sets)))

    def race(watch, rows):
        """Every detector sees the same streams."""
        quiet, *shifted = rows
        rng = np.random.default_rng(0)
        each = []
        lengths = [watch(draws(quiet, 3000, rng)) for _ in range(lab.trials(60, 2))]
        for changed in shifted:
            streams = (
                [*draws(quiet, WARM_UP, rng), *draws(changed, LONGEST_DELAY, rng)]
                for _ in range(lab.trials(40, 4))
            )
            each.append(np.mean([t - WARM_UP for t in map(watch, streams) if t > WARM_UP]))
        return [mean(lengths), *(f"{delay:.1f}" for delay in (*each, np.mean(each)))]

    field = {"ABNDriftOnline": ours}
    for cls in (MMDDriftOnline, LSDDDriftOnline):
        field |= {f"{cls.__name__}, window {w}": partial(rival, cls, w) for w in (10, 25)}
    return [
        [TITLES[name], method, *lab.result(f"delay-{name}-{method}", run)]
        for method, run in field.items()
    ]


def defocus(lab, name, rng):
    """Sigma rises by 0.1 every 100 frames, through the simulated camera."""
    reference = lab.reference(name, "camera")
    count = lab.trials(600, 100)
    sigmas = np.arange(11) / 10
    steps = [lab.scaled(name, ("blur", sigma), count, "camera") for sigma in sigmas]
    accuracy = np.array([(s["predicted"] == s["label"]).mean() for s in steps])
    test = reference.sequential_test(10_000, 0)
    watch = watcher(test.alarm)
    rows = [test.columns(s) for s in steps]
    times = [watch(row for step in rows for row in draws(step, 100, rng)) for _ in range(30)]
    at = (np.array(times) - 1) // 100  # The step at which each run alarmed.
    harmful = sigmas[accuracy < accuracy[0] - 0.05]
    return [
        [
            TITLES[name],
            f"{sigmas[at].min()} to {sigmas[at].max()}",
            f"{100 * (accuracy[0] - accuracy[at]).max():.1f}",
            harmful[0] if len(harmful) else "over 1",
        ]
    ]


def video(lab, name, rng):
    """Scenes held for 25 frames, and pans along a strip of images, under sensor noise."""
    x = lab.data(name).test.x
    found = []
    strip, width = np.hstack(x), x.shape[2]
    old, batches = lab.trials(3000, 500), lab.trials(30, 2)
    for title, speed in {
        "held for 25 frames": 0,
        "pan, 1 pixel in 4 frames": 0.25,
        "pan, 2 pixels a frame": 2,
    }.items():
        t = np.arange(old + 100 * batches)
        starts = (t * speed).astype(int) if speed else t // 25 * width
        frames = shifts.apply(np.stack([strip[:, s : s + width] for s in starts]), "noise", 2)
        cd = ABNDrift(frames[:old], model=lab.abn(name), verbose=0)
        signals = cd.signals(frames[old:])
        results = [
            cd.predict(signals.take(slice(i, i + 100)))["data"] for i in range(0, len(signals), 100)
        ]
        online = ABNDriftOnline.from_detector(cd, 100)
        alarms = 0
        for i in range(len(signals)):
            if online.predict_many(signals.take([i]))["data"]["is_drift"][0]:
                alarms += 1
                online.reset_state()
        counted = np.mean([r["n_counted"] for r in results])
        found.append(
            [
                TITLES[name],
                title,
                f"{counted:.0f}",
                percent([r["is_drift"] for r in results]),
                f"{alarms} in {len(signals):,} frames",
            ]
        )
    clean = lab.signals(name)
    by_class = clean.take(np.argsort(clean["label"]))
    counted = lab.detector(name).predict(by_class)["data"]["n_counted"]
    title = "independent images, sorted by class"
    return [*found, [TITLES[name], title, f"{100 * counted / len(clean):.1f}", "-", "-"]]


def endurance(lab, name, rng):
    start = time.perf_counter()
    online = ABNDriftOnline.from_detector(lab.detector(name), 1e7)
    clean = lab.signals(name)
    found = [["set an ert of 10 million", f"{time.perf_counter() - start:.1f} s", "-"]]
    rounds = lab.trials(1_000_000, 5000) // len(clean)
    before = mebibytes()
    for i in range(1, rounds + 1):
        start = time.perf_counter()
        online.predict_many(clean)
        taken = f"{1e6 * (time.perf_counter() - start) / len(clean):.0f} µs"
        if i in (2, rounds // 10, rounds):
            found.append([f"a frame, after {online.t:,}", taken, f"{mebibytes() - before:.1f} MiB"])
    return found


HEADERS = {
    run_lengths: ["data", "reference", "ert", "mean run length", "references x runs", "cut off at"],
    delays: ["data", "detector", "run length", *MAIN_KINDS, "mean delay"],
    defocus: [
        "data",
        "sigma at the alarm, 30 runs",
        "most accuracy lost by then",
        "sigma that costs 5 points",
    ],
    video: [
        "data",
        "stream",
        "observations, in 100 frames",
        "% alarms on batches of 100",
        "online alarms, ert=100",
    ],
    endurance: ["on cached signals", "time", "memory gained since the first frame"],
}


def main():
    parts = [part.__name__ for part in HEADERS]
    lab = open_lab(__doc__, ("--parts", {"nargs": "+", "choices": parts, "default": parts}))
    for part, header in HEADERS.items():
        if part.__name__ not in lab.args.parts:
            continue
        names = lab.names[:1] if part in (video, endurance) else lab.names
        rows = []
        for name in names:
            rows += lab.result(f"online-{part.__name__}-{name}", partial(part, lab, name))
        table(part.__name__.replace("_", " ").capitalize(), header, rows)


if __name__ == "__main__":
    main()
