"""The default signals' power and false alarms, beside the paper's and KS on raw pixels."""

import faults
import numpy as np
import torch
from baseline import as_tensor
from lab import ALPHA, MAIN_KINDS, SHARES, TITLES, mix, open_lab, p_val, percent
from rivals import ks_on_pixels
from tables import table

from abn_drift import shifts
from abn_drift.signals.families import PAPER
from abn_drift.stats import ks

METHODS = ("all", "paper", "raw pixels")
# The best % detected in "Failing Loudly" (Rabanser et al. 2019), by batch size.
FAILING_LOUDLY = {10: 22, 20: 29, 50: 47, 100: 47, 200: 51, 500: 65, 1000: 70, 10_000: 88}


class Bench:
    """The test set: a fifth supplies the batches, and the rest is the reference.

    The validation images fit the whitening, and are never tested here.
    """

    def __init__(self, lab, name, variant):
        self.lab, self.name, self.variant = lab, name, variant
        self.clean = lab.scaled(name, variant=variant)
        self.pixels = lab.images(name, variant=variant).reshape(len(self.clean), -1)
        self.default = lab.reference(name, variant)
        self.pool = np.arange(len(self.clean) // 5)
        self.sizes = [n for n in (10, 100, 1000) if 2 * n <= len(self.pool)]
        self.title = TITLES[name]
        if variant == "camera":
            self.title += " through a simulated camera"
        self._own = None

    def references(self, rows):
        return [
            self.lab.test(self.name, rows, families, self.variant) for families in (None, PAPER)
        ]

    def decide(self, signals, pixels):
        if self._own is None:
            rest = slice(len(self.pool), None)
            self._own = (
                *self.references(self.clean.take(rest)),
                ks.presort(self.pixels[rest].astype("f")),
            )
        everything, paper, raw = self._own
        found = everything.p_values(signals)
        p_values = min(found.values()), p_val(paper, signals), ks_on_pixels(raw, pixels)
        fired = [family for family, p in found.items() if p < ALPHA]
        return {**{method: int(p < ALPHA) for method, p in zip(METHODS, p_values)}, "fired": fired}

    def shifted(self, shift):
        count = None if self.variant == "plain" and isinstance(shift, tuple) else len(self.pool)
        pixels = self.lab.images(self.name, shift, count, self.variant)
        signals = self.lab.scaled(self.name, shift, count, self.variant)
        return signals, pixels.reshape(len(pixels), -1)

    def imbalanced_batch(self, strength, n, seed, rng):
        """Return the signals and the pixels of a batch in which one class is rarer."""
        kept = shifts.imbalance(self.clean["label"][self.pool], strength, seed=seed)
        picks = rng.permutation(kept)[:n]
        return self.clean.take(picks), self.pixels[picks]

    def mixed_batch(self, shifted, n, share, seed):
        """Return the signals and the pixels of one batch. `shifted` holds those of the shifted images."""
        return [
            mix(before, after, self.pool, n, share, np.random.default_rng(seed))
            for before, after in zip((self.clean, self.pixels), shifted)
        ]

    def trials(self, kind):
        """Return, by batch size, the decisions for one kind of shift or for one unseen fault's function."""
        is_unseen = callable(kind)

        def repeats(n):
            if not is_unseen:
                return self.lab.trials(20, 1)
            return self.lab.trials(10 if n < 1000 else 3, 1)

        def compute(rng):
            found = {n: [] for n in self.sizes}
            for strength in [None] if is_unseen else shifts.STRENGTHS:
                if kind != "imbalance":
                    shifted = self.shifted(kind if is_unseen else (kind, strength))
                for n in self.sizes:
                    for share in SHARES * repeats(n):
                        seed = rng.integers(2**32)
                        if kind == "imbalance":
                            batch = self.imbalanced_batch(strength, n, seed, rng)
                        else:
                            batch = self.mixed_batch(shifted, n, share, seed)
                        found[n].append(self.decide(*batch))
            return found

        title = kind.__name__ if is_unseen else kind
        found = self.lab.result(f"power-{self.name}-{self.variant}-{title}", compute)
        return {int(n): decisions for n, decisions in found.items()}

    def false_alarms(self):
        """Return, by batch size and method, each fresh reference's alarms on 50 clean batches."""

        def compute(rng):
            found = {n: {method: [] for method in METHODS[:2]} for n in self.sizes}
            for _ in range(self.lab.trials(40, 2)):
                new, old = np.split(rng.permutation(len(self.clean)), [len(self.pool)])
                references = self.references(self.clean.take(old))
                for n in self.sizes:
                    batches = [
                        self.clean.take(rng.permutation(new)[:n])
                        for _ in range(self.lab.trials(50, 5))
                    ]
                    for method, reference in zip(METHODS, references):
                        found[n][method].append([int(p_val(reference, b) < ALPHA) for b in batches])
            return found

        found = self.lab.result(f"false-alarms-{self.name}-{self.variant}", compute)
        return {
            int(n): {k: np.array(v) for k, v in methods.items()} for n, methods in found.items()
        }

    def raw_false_alarms(self, n):
        def compute(rng):
            picks = (rng.permutation(self.pool)[:n] for _ in range(self.lab.trials(100, 3)))
            return [self.decide(self.clean.take(i), self.pixels[i])["raw pixels"] for i in picks]

        return self.lab.result(f"raw-false-alarms-{self.name}-{self.variant}-{n}", compute)


def report(bench):
    cells = {kind: bench.trials(kind) for kind in (*MAIN_KINDS, "imbalance")}
    clean = bench.false_alarms()
    rows = []
    for n in bench.sizes:
        for method in METHODS:
            hits = {kind: [d[method] for d in cell[n]] for kind, cell in cells.items()}
            if method in clean[n]:
                alarms = clean[n][method]
                low, high = 100 * np.quantile(alarms.mean(1), [0.05, 0.95])
                spread = f"{low:.0f}-{high:.0f}"
            else:  # The raw pixels have only one reference.
                alarms = np.array(bench.raw_false_alarms(n))
                spread = "-"
            mean = percent([hit for kind in MAIN_KINDS for hit in hits[kind]])
            rows.append(
                [
                    f"{n:,}",
                    method,
                    *(percent(h, False) for h in hits.values()),
                    mean,
                    percent(alarms.ravel()),
                    spread,
                ]
            )
    header = ["n", "signals", *cells, "mean of the first three", "false alarms", "by reference"]
    table(f"{bench.title}: % detected", header, rows)


def unseen(benches):
    rows = []
    for bench in benches:
        for method in METHODS:
            rates = [
                100 * np.mean([np.mean([d[method] for d in ds]) for ds in bench.trials(f).values()])
                for f in faults.OTHER
            ]
            rows.append(
                [
                    TITLES[bench.name],
                    method,
                    *(f"{r:.0f}" for r in rates),
                    f"**{np.mean(rates):.1f}**",
                ]
            )
    header = ["data", "signals", *map(faults.marked, faults.OTHER), "mean"]
    table("Other faults on shuffled images: % detected", header, rows)


def contributions(benches):
    groups = {
        "blur, noise, geometry": MAIN_KINDS,
        "imbalance": ["imbalance"],
        "the other faults": faults.OTHER,
    }
    fired = {
        title: [
            d["fired"]
            for b in benches
            for kind in kinds
            for n, cell in b.trials(kind).items()
            if n <= 100
            for d in cell
        ]
        for title, kinds in groups.items()
    }

    def rates(family, each):
        at_all = percent([family in families for families in each], False)
        alone = percent([families == [family] for families in each], False)
        return f"{at_all} / {alone}"

    rows = [
        [family.name, *(rates(family.name, each) for each in fired.values())]
        for family in benches[0].default.families
    ]
    table(
        "Each set of signals: % of batches on which it fires / fires alone",
        ["signals", *groups],
        rows,
    )


def failing_loudly(lab, name):
    """Return, by batch size, the decisions on the ten shifts at three shares, and on clean batches.

    Both sides come from the test set, so the largest size is really half of it against the other half.
    """

    def adversarial(x):
        """Attack the ABN by the fast gradient sign method."""
        model = lab.abn(name)
        labels = lab.data(name).test.y
        step = 4 if name == "cifar10" else 25
        out = []
        for i in range(0, len(x), 100):
            images = as_tensor(x[i : i + 100]).requires_grad_()
            loss = torch.nn.functional.cross_entropy(
                model(images)[1], torch.tensor(labels[i : i + len(images)])
            )
            out.append(images + step * torch.autograd.grad(loss, images)[0].sign())
        return torch.cat(out).detach().clip(0, 255).permute(0, 2, 3, 1).byte().numpy()

    def compute(rng):
        clean = lab.scaled(name)
        moved = lab.scaled(name, ("geometry", "medium"))
        size, labels = len(clean), clean["label"]
        everyone, few = np.arange(size), np.arange(size // 5)
        cases = [
            (lab.scaled(name, (k, s)), None)
            for k in ("noise", "geometry")
            for s in shifts.STRENGTHS
        ]
        cases += [
            (lab.scaled(name, adversarial, len(few)), "adversarial"),
            (clean, "knock-out"),
            (moved, "moved and knock-out"),
            (moved, "only class 0"),
        ]
        pools = {"adversarial": few, "only class 0": np.flatnonzero(labels == 0)}
        found = {}
        for n in [n for n in FAILING_LOUDLY if n <= size]:
            found[n] = {"shifted": [], "clean": []}
            for share in SHARES * lab.trials(5 if n <= 1000 else 1, 1):
                for shifted, how in [*cases, (clean, "clean"), (clean, "clean")]:
                    pool = pools.get(how, everyone)
                    if how in ("knock-out", "moved and knock-out"):
                        pool = shifts.imbalance(labels, share, seed=rng.integers(2**32))
                    old = rng.permutation(size)[: min(n, size // 2)]
                    shifted_share = 0.5 if how == "moved and knock-out" else share
                    batch = mix(
                        clean, shifted, np.setdiff1d(pool, old), len(old), shifted_share, rng
                    )
                    is_drift = p_val(lab.test(name, clean.take(old)), batch) < ALPHA
                    found[n]["clean" if how == "clean" else "shifted"].append(int(is_drift))
        return found

    return lab.result(f"failing-loudly-{name}", compute)


def main():
    plain = {"action": "store_true", "help": "without the simulated camera too"}
    lab = open_lab(__doc__, ("--plain", plain))
    variants = ["camera", "plain"] if lab.args.plain else ["camera"]
    benches = [Bench(lab, name, variant) for variant in variants for name in lab.names]
    for bench in benches:
        report(bench)
    unseen(benches[: len(lab.names)])
    contributions(benches[: len(lab.names)])
    suites = [failing_loudly(lab, name) for name in lab.names]
    rows = [
        [
            f"{int(n):,}",
            *(
                percent([hit for suite in suites for hit in suite[n][key]])
                for key in ("shifted", "clean")
            ),
            FAILING_LOUDLY[int(n)],
        ]
        for n in suites[0]
    ]
    table(
        "Failing Loudly, n against n", ["n", "% detected", "% false alarms", "best published"], rows
    )


if __name__ == "__main__":
    main()
