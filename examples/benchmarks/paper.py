"""Reproduces the paper, and runs alibi-detect's detectors on the same batches."""

import logging
import time
from functools import cache

import baseline
import numpy as np
import paper_plots
import rivals
from alibi_detect.cd import MMDDrift
from lab import ALPHA, LEVELS, MAIN_KINDS, TITLES, mix, open_lab, p_val, percent, table
from scipy.special import expit, logit

from abn_drift import shifts
from abn_drift.explain.place import attended_area
from abn_drift.signals.families import PAPER
from abn_drift.signals.table import Signals

KINDS = (*MAIN_KINDS, "imbalance")
SHIFTS = [(kind, strength) for kind in MAIN_KINDS for strength in shifts.STRENGTHS]
READINGS = ("per family", "split", "pooled")
METHODS = ("ResNet-18 softmax", "ABN softmax", *READINGS, "split, whole reference")
PUBLISHED = {  # The baseline and the paper at n=100, then at n=1,000; shares of AB / AM / PB.
    "blur": (53.3, 60.0, 57.8, 84.4, "47.9 / 12.6 / 39.5"),
    "noise": (24.4, 53.3, 26.7, 68.9, "34.9 / 8.9 / 56.2"),
    "geometry": (46.7, 66.7, 73.3, 86.7, "41.6 / 2.6 / 55.8"),
    "imbalance": (62.2, 73.3, 77.8, 82.2, "46.7 / 2.2 / 51.1"),
}
SLOW, TOO_SLOW = 0.06, 10.0  # Seconds for one trial.


class Study:
    """One data set. Images are numbered: validation, then test, then each shifted test set."""

    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.sets = ["validation", None, *SHIFTS]
        self.size = len(lab.data(name).test.x)
        self.model = baseline.trained(lab, name)
        parts = [lab.scaled(name, shift) for shift in self.sets]
        self.everything = Signals.concatenate(parts)
        self.rows = self.everything.only([*(f.name for f in PAPER), "label", "predicted"])
        probabilities = np.concatenate(
            [self._softmax(i, shift) for i, shift in enumerate(self.sets)]
        )
        self.baseline = Signals({"perception": logit(probabilities.clip(1e-300, 1 - 1e-16))})
        self.whole = self.reference(self.rows, np.arange(self.size))
        self.images = cache(
            lambda: np.concatenate([lab.images(name, shift) for shift in self.sets])
        )

    def _softmax(self, i, shift):
        def compute():
            return {"p": baseline.softmax(self.model, self.lab.images(self.name, shift))}

        return self.lab.arrays(f"{self.name}-resnet18-{i}", compute)["p"]

    def reference(self, rows, indices):
        return self.lab.test(self.name, rows.take(indices), [f for f in PAPER if f.name in rows])

    def draw(self, kind, n, trial):
        """The reference's and the batch's numbers in one trial, the same for every method."""
        rng = np.random.default_rng([n, trial, len(kind), ord(kind[0])])
        if kind == "clean":  # A fresh split of one pool, since MNIST's two sets really differ.
            order = rng.permutation(2 * self.size)
            return order[:n], order[-n:]
        old, test = rng.permutation(self.size)[:n], np.arange(self.size, 2 * self.size)
        strength, share = LEVELS[trial % len(LEVELS)]
        if kind == "unshifted":
            return old, rng.permutation(test)[:n]
        if kind == "imbalance":
            kept = shifts.imbalance(self.rows["label"][test], strength, seed=trial)
            return old, rng.permutation(test[kept])[:n]
        shifted = self.size * self.sets.index((kind, strength)) + np.arange(self.size)
        return old, mix(test, shifted, np.arange(self.size), n, share, rng)

    def count(self, kind, n):
        usual, largest = {"clean": (1000, 200), "unshifted": (180, 1)}.get(kind, (180, 45))
        return self.lab.trials(usual if n <= 1000 else largest, 9)

    def cell(self, kind, n):
        """For each method, the decision of every trial; and each trial's strongest family."""

        def compute(rng):
            found = {method: [] for method in (*METHODS, "family")}
            sizes = np.array([family.of(self.rows)[0].size for family in PAPER])
            whole = self.whole
            for trial in range(self.count(kind, n)):
                old, new = self.draw(kind, n, trial)
                batch = self.rows.take(new)
                each = self.reference(self.rows, old).p_values(batch)
                split = np.array([each[family.name] for family in PAPER])
                against_whole = batch
                if kind == "clean":  # A fresh whole reference for every 25 small batches.
                    if trial % 25 == 0 or n > 1000:
                        order = rng.permutation(2 * self.size)
                        whole = self.reference(self.rows, order[: self.size])
                    against_whole = self.rows.take(rng.permutation(order[self.size :])[:n])
                p_values = [
                    p_val(self.reference(self.baseline, old), self.baseline.take(new)),
                    each["perception"] / 3,
                    split.min() / 3,
                    split.min(),
                    (split / (3 * sizes)).min() * sizes.sum(),
                    p_val(whole, against_whole),
                ]
                for method, p in zip(METHODS, p_values):
                    found[method].append(int(p < ALPHA))
                found["family"].append(min(each, key=each.get))
            return found

        return self.lab.result(f"paper-{self.name}-{kind}-{n}", compute)

    def contest(self, method, fit, n):
        """One detector's decisions on the first trials of every cell, and its seconds for each."""

        def decide(kind, trial):
            old, new = self.draw(kind, n, trial)
            start = time.perf_counter()
            return fit(self.images()[old])(self.images()[new]), time.perf_counter() - start

        def compute(rng):
            seconds = decide("clean", 0)[1]
            seconds = seconds if seconds > 2 * TOO_SLOW else decide("clean", 1)[1]
            most = (
                0 if seconds > TOO_SLOW else 1 if self.lab.quick else 27 if seconds > SLOW else 1000
            )
            trials = {
                kind: [decide(kind, t) for t in range(min(most, self.count(kind, n)))]
                for kind in (*KINDS, "clean")
            }
            times = [taken for cell in trials.values() for _, taken in cell] or [seconds]
            return {
                "seconds": np.median(times),
                **{kind: [hit for hit, _ in cell] for kind, cell in trials.items()},
            }

        return self.lab.result(f"rival-{self.name}-{method}-{n}", compute)

    def ours(self, n):
        """The default signals in the same contest, n against n, from cached signals."""

        def decide(kind, trial):
            old, new = (self.everything.take(i) for i in self.draw(kind, n, trial))
            return int(p_val(self.lab.test(self.name, old), new) < ALPHA)

        def compute(rng):
            detector, images = (
                self.lab.detector(self.name),
                self.images()[self.size : self.size + n],
            )
            times = [timed(detector.predict, images) for _ in range(3)]
            cells = {
                kind: [decide(kind, t) for t in range(self.count(kind, n))]
                for kind in (*KINDS, "clean")
            }
            return {"seconds": min(times), **cells}

        return self.lab.result(f"ours-{self.name}-{n}", compute)

    def maps_alone(self, n):
        """KS and MMD on the attention map, on the same batches with no drift."""

        def compute(rng):
            found, maps = {"KS": [], "MMD": []}, self.rows["attention_map"]
            for trial in range(self.lab.trials(200 if n < 1000 else 27, 3)):
                old, new = self.draw("clean", n, trial)
                each = self.reference(self.rows, old).p_values(self.rows.take(new))
                found["KS"].append(int(each["attention_map"] / 3 < ALPHA))
                old, new = (expit(maps[i]).reshape(n, -1) for i in (old, new))
                mmd = MMDDrift(old, backend="pytorch", device="cpu", n_permutations=100)
                found["MMD"].append(int(mmd.predict(new)["data"]["is_drift"]))
            return found

        return self.lab.result(f"maps-{self.name}-{n}", compute)


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def report(study, sizes):
    lab, title = study.lab, TITLES[study.name]
    test = slice(study.size, 2 * study.size)
    labels = study.rows["label"][test]
    accuracies = [
        ("ABN", lab.epochs(study.name), study.rows["predicted"][test]),
        (
            "ResNet-18",
            lab.epochs(study.name, baseline.EPOCHS),
            study.baseline["perception"][test].argmax(1),
        ),
    ]
    table(
        f"{title}: networks",
        ["network", "epochs", "test accuracy"],
        [(a, b, f"{(c == labels).mean():.1%}") for a, b, c in accuracies],
    )

    def pooled(kinds, n, method):
        return [hit for kind in kinds for hit in study.cell(kind, n)[method]]

    for heading, kinds in (
        ("% detected, mean of the four shifts", KINDS),
        ("% false alarms", ["clean"]),
        ("% alarms on the unshifted test set", ["unshifted"]),
    ):
        rows = [
            [method, *(percent(pooled(kinds, n, method), False) for n in sizes)]
            for method in METHODS
        ]
        rows.append(["trials", *(len(pooled(kinds, n, "split")) for n in sizes)])
        table(f"{title}: {heading}", ["method", *(f"n={n:,}" for n in sizes)], rows)
    for column, n in enumerate([n for n in (100, 1000) if n in sizes] or sizes[-1:]):
        rows = [
            [method, *(percent(study.cell(kind, n)[method]) for kind in (*KINDS, "clean"))]
            for method in METHODS
        ]
        if study.name == "cifar10" and n >= 100:
            rows += [
                [f"published {who}", *(PUBLISHED[k][2 * column + i] for k in KINDS), "-"]
                for i, who in enumerate(["baseline", "paper"])
            ]
        table(f"{title}: % detected by shift, n={n:,}", ["method", *KINDS, "false alarms"], rows)
    rows = []
    for kind in KINDS:
        fired = [
            f
            for n in sizes
            for f, hit in zip(*map(study.cell(kind, n).get, ("family", "split")))
            if hit
        ]
        shares = (
            100 * fired.count(f) / max(len(fired), 1)
            for f in ("attention", "attention_map", "perception")
        )
        rows.append([kind, " / ".join(f"{share:.1f}" for share in shares), PUBLISHED[kind][4]])
    table(
        f"{title}: share of detections, AB / AM / PB",
        ["shift", "measured", "published (CIFAR-10)"],
        rows,
    )
    clean = lab.signals(study.name)["attention_map"]
    rows = [
        [
            kind,
            *(
                f"{attended_area(m, clean):.1%}"
                for m in (
                    clean,
                    *(
                        lab.signals(study.name, (kind, s))["attention_map"]
                        for s in shifts.STRENGTHS
                    ),
                )
            ),
        ]
        for kind in ("blur", "noise")
    ]
    table(f"{title}: attended area", ["shift", "clean", *shifts.STRENGTHS], rows)
    return {method: [pooled(KINDS, n, method) for n in sizes] for method in METHODS}


def contest(study, sizes):
    title = TITLES[study.name]
    rows = [
        [n, *map(percent, study.maps_alone(n).values()), len(study.maps_alone(n)["KS"])]
        for n in sizes
    ]
    table(f"{title}: % false alarms on the attention map", ["n", "KS", "MMD", "trials"], rows)
    field = rivals.build(study.lab.data(study.name).test.x.shape[1:], study.model)
    for n in sizes:
        results = {
            "ABNDrift": study.ours(n),
            **{method: study.contest(method, fit, n) for method, fit in field.items()},
        }
        rows = [
            [
                method,
                *(percent(r[kind], False) for kind in KINDS),
                percent([hit for kind in KINDS for hit in r[kind]]),
                percent(r["clean"]),
                f"{len(r['blur'])} / {len(r['clean'])}",
                f"{r['seconds']:.2f}",
            ]
            for method, r in results.items()
        ]
        header = ["detector", *KINDS, "mean", "false alarms", "trials: cell / clean", "seconds"]
        table(f"{title}: % detected, {n:,} against {n:,}", header, rows)


def main():
    logging.getLogger("alibi_detect").setLevel(logging.ERROR)
    lab = open_lab(__doc__)
    sizes = [n for n in (10, 20, 50, 100, 200, 500, 1000, 10_000) if 2 * n <= (lab.size or 2 * n)]
    studies = [Study(lab, name) for name in lab.names]
    paper_plots.rates(
        {study.name: report(study, sizes) for study in studies}, sizes, lab.out / "rates.png"
    )
    paper_plots.attention(lab, lab.out / "attention.png")
    for study in studies:
        contest(study, [n for n in (10, 100, 1000) if n in sizes])
    print(f"\nPlots: {lab.out / 'rates.png'} and {lab.out / 'attention.png'}")


if __name__ == "__main__":
    main()
