"""Reproduces the paper, and runs alibi-detect's detectors on the same batches."""

import logging
from functools import cache, partial
from itertools import product

import baseline
import numpy as np
import rivals
from lab import ALPHA, LEVELS, MAIN_KINDS, TITLES, mix, open_lab, p_val, percent
from scipy.special import logit
from scipy.stats import binom
from tables import table

from abn_drift import shifts
from abn_drift.signals.families import PAPER
from abn_drift.signals.table import Signals

KINDS = (*MAIN_KINDS, "imbalance")
SHIFTS = [(kind, strength) for kind in MAIN_KINDS for strength in shifts.STRENGTHS]
READINGS = ("per family", "split", "pooled")
METHODS = ("ResNet-18 softmax", "ABN softmax", *READINGS)
# The % detected by the baseline and by the paper at n=100, and then at n=1,000.
PUBLISHED = {
    "blur": (53.3, 60.0, 57.8, 84.4),
    "noise": (24.4, 53.3, 26.7, 68.9),
    "geometry": (46.7, 66.7, 73.3, 86.7),
    "imbalance": (62.2, 73.3, 77.8, 82.2),
}


class Study:
    """One data set. Images are numbered: the test set, then each shifted copy of it.

    The validation images fit our whitening, and no trial holds them.
    """

    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.sets = [None, *SHIFTS]
        self.size = len(lab.data(name).test.x)
        self.model = baseline.trained(lab, name)
        self.everything = Signals.concatenate(lab.scaled(name, shift) for shift in self.sets)
        self.rows = self.everything.only([*(f.name for f in PAPER), "label", "predicted"])
        self.softmax = np.concatenate([self._softmax(shift) for shift in self.sets])
        self.baseline = Signals({"perception": logit(self.softmax.clip(1e-300, 1 - 1e-16))})
        self.view = cache(self.view)

    def view(self, name):
        """Return every image in the form that a rival reads: "images", "softmax" or "encoding"."""
        if name == "images":
            return np.concatenate([self.lab.images(self.name, shift) for shift in self.sets])
        return self.softmax if name == "softmax" else rivals.encoded(self.view("images"))

    def _softmax(self, shift):
        def compute():
            return {"p": baseline.softmax(self.model, self.lab.images(self.name, shift))}

        return self.lab.arrays(f"{self.name}-resnet18-{self.sets.index(shift)}", compute)["p"]

    def reference(self, rows, indices):
        return self.lab.test(self.name, rows.take(indices), [f for f in PAPER if f.name in rows])

    def draw(self, kind, n, trial):
        """Return the numbers of the reference's and the batch's images, the same for every method.

        Every trial, clean or shifted, splits the test set afresh.
        """
        rng = np.random.default_rng([n, trial, len(kind), ord(kind[0])])
        old, rest = np.split(rng.permutation(self.size), [n])
        strength, share = LEVELS[trial % len(LEVELS)]
        if kind == "imbalance":
            rest = rest[shifts.imbalance(self.rows["label"][rest], strength, seed=trial)]
        clean = np.arange(self.size)
        shifted = clean
        if kind in MAIN_KINDS:
            shifted = clean + self.size * self.sets.index((kind, strength))
        return old, mix(clean, shifted, rest, n, share, rng)

    def count(self, kind, is_slow):
        usual, few = (1000, 100) if kind == "clean" else (180, 27)
        return self.lab.trials(few if is_slow else usual, 9)

    def cell(self, kind, n):
        """For each method, the decision of every trial."""

        def compute(rng):
            found = {method: [] for method in METHODS}
            sizes = np.array([family.of(self.rows)[0].size for family in PAPER])
            for trial in range(self.count(kind, n > 1000)):
                old, new = self.draw(kind, n, trial)
                batch = self.rows.take(new)
                each = self.reference(self.rows, old).p_values(batch)
                split = np.array([each[family.name] for family in PAPER])
                p_values = [
                    p_val(self.reference(self.baseline, old), self.baseline.take(new)),
                    each["perception"] / 3,
                    split.min() / 3,
                    split.min(),
                    (split / (3 * sizes)).min() * sizes.sum(),
                ]
                for method, p in zip(METHODS, p_values):
                    found[method].append(int(p < ALPHA))
            return found

        return self.lab.result(f"paper-{self.name}-{kind}-{n}", compute)

    def contest(self, method, decide, n, is_slow=False):
        """One detector's decisions in every cell. A slow one gets the first trials."""

        def compute(rng):
            return {
                kind: [
                    int(decide(*self.draw(kind, n, trial)))
                    for trial in range(1 if self.lab.quick else self.count(kind, is_slow))
                ]
                for kind in (*KINDS, "clean")
            }

        return self.lab.result(f"contest-{self.name}-{method}-{n}", compute)

    def ours(self, old, new):
        reference = self.lab.test(self.name, self.everything.take(old))
        return p_val(reference, self.everything.take(new)) < ALPHA

    def theirs(self, rival, old, new):
        return rival.decide(*(self.view(rival.view)[part] for part in (old, new)))


def best_on_imbalance(n, classes=10):
    """The mean power of the Neyman-Pearson test, which knows every label and the reference's true mix."""
    usual = 1 / classes
    powers = []
    edge = binom.ppf(ALPHA, n, usual)
    chance = (ALPHA - binom.cdf(edge - 1, n, usual)) / binom.pmf(edge, n, usual)
    for strength in shifts.STRENGTHS:
        labels = np.arange(1000 * classes) % classes
        share = (labels[shifts.imbalance(labels, strength)] == 0).mean()
        powers.append(binom.cdf(edge - 1, n, share) + chance * binom.pmf(edge, n, share))
    return np.mean(powers)


def networks(studies):
    rows = []
    for study in studies:
        lab, test = study.lab, slice(study.size)
        for name, epochs, predicted in (
            ("ABN", lab.epochs(study.name), study.rows["predicted"]),
            ("ResNet-18", lab.epochs(study.name, baseline.EPOCHS), study.softmax.argmax(1)),
        ):
            accuracy = (predicted[test] == study.rows["label"][test]).mean()
            rows.append([TITLES[study.name], name, epochs, f"{accuracy:.1%}"])
    table("Networks", ["data", "network", "epochs", "test accuracy"], rows)


def both_rates(decisions):
    """Format the power and the false alarms. `decisions` takes a kind of shift, or "clean"."""
    shifted = [hit for kind in KINDS for hit in decisions(kind)]
    return f"{100 * np.mean(shifted):.0f} / {percent(decisions('clean'), False)}"


def at_every_size(studies, sizes):
    rows = [
        [
            TITLES[study.name],
            method,
            *(both_rates(lambda kind, s=study, n=n, m=method: s.cell(kind, n)[m]) for n in sizes),
        ]
        for study in studies
        for method in METHODS
    ]
    table("% detected / false alarms", ["data", "method", *(f"n={n:,}" for n in sizes)], rows)


def report(study, sizes):
    title = TITLES[study.name]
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


def contest(studies, sizes):
    rows = {method: [method] for method in ("ABNDrift", *rivals.FIELD)}
    for study, n in product(studies, sizes):
        rows["ABNDrift"].append(both_rates(study.contest("ABNDrift", study.ours, n).get))
        for method, rival in rivals.FIELD.items():
            is_slow = n >= rival.slow_from
            found = study.contest(method, partial(study.theirs, rival), n, is_slow)
            rates = both_rates(found.get)
            rows[method].append(f"{rates} †" if is_slow else rates)
    header = ["detector", *(f"{TITLES[s.name]}, {n:,}" for s, n in product(studies, sizes))]
    table(
        "Beside alibi-detect on shuffled images: % detected / false alarms", header, rows.values()
    )


def main():
    logging.getLogger("alibi_detect").setLevel(logging.ERROR)
    lab = open_lab(__doc__)
    sizes = [10, 20, 50, 100, 200, 500, 1000, 4000]
    if lab.size:
        sizes = [n for n in sizes if 2 * n <= lab.size]
    few = [n for n in (10, 100, 1000) if n in sizes]
    studies = [Study(lab, name) for name in lab.names]
    networks(studies)
    at_every_size(studies, sizes)
    for study in studies:
        report(study, sizes)
    best = [[f"{n:,}", f"{100 * best_on_imbalance(n):.1f}"] for n in (100, 1000)]
    table("Imbalance: % detected by the best possible test", ["n", "mean of the strengths"], best)
    contest(studies, few)


if __name__ == "__main__":
    main()
