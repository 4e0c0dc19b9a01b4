"""How far the accuracy estimate and its verdict can be trusted, and what a few labels add."""

import warnings
from functools import partial

import numpy as np
import tasks
from lab import TITLES, open_lab, percent
from scipy.optimize import linear_sum_assignment
from scipy.special import expit
from tables import table

from abn_drift.cautions import DriftWarning
from abn_drift.signals.table import Signals
from abn_drift.stats import strata

BATCH, LABELS, SHARES = 200, 50, (0.1, 0.5, 1.0)
# The estimator's constants were chosen on the second half of the images, and on two office sources.
IMAGES, DESIGN_SOURCES = 2000, ("amazon", "dslr")


def is_right(signals):
    return signals["predicted"] == signals["label"]


def transported(batch, reference):
    """Confidence optimal transport (Lu et al. 2023): one less the cost of reaching the reference's labels."""
    probabilities = expit(batch["perception"])
    places = (np.arange(len(batch)) + 0.5) / len(batch)
    labels = np.quantile(reference["label"], places, method="nearest")
    costs = 1 - probabilities[:, labels]
    return 1 - costs[linear_sum_assignment(costs)].mean()


def record(cd, batch, before, rng):
    explanation = cd.explain(batch)
    right = is_right(batch)
    truth = right.mean()
    classes = cd._core.encoder.classes
    labels = {i: classes[batch["label"][i]] for i in explanation.to_label(LABELS)}
    labelled = explanation.with_labels(labels)
    drawn = rng.permutation(right)[:LABELS]
    at_random = strata.Sample(0, 0, 0), strata.Sample(len(right), len(drawn), drawn.sum())
    return {
        "truth": truth,
        "loss": before - truth,
        "alarm": explanation.is_drift,
        "level": explanation.harm_level,
        "estimate": explanation.estimated_accuracy,
        "confidence": explanation.confidence,
        "transport": transported(batch, cd._core.reference.labelled),
        "interval": explanation.accuracy_interval,
        "labelled": labelled.accuracy_interval,
        "random": strata.interval(at_random),
    }


def simulated(lab, task, defects, rng):
    """Put each fault on a part of a batch. The loss is on the same images before and after."""
    half = len(task.clean) // 2
    records = []
    is_defect = task.clean["label"][:half] == 1
    weights = np.where(is_defect, defects / 0.1, (1 - defects) / 0.9) if defects else np.ones(half)
    for shifted in task.shifted.values():
        for share in SHARES * lab.trials(2, 1):
            size = min(BATCH, half // 2)
            rows = rng.permutation(rng.choice(half, size, replace=False, p=weights / weights.sum()))
            faulty, clean = np.split(rows, [round(share * size)])
            batch = Signals.concatenate([shifted.take(faulty), task.clean.take(clean)])
            records.append(record(task.cd, batch, is_right(task.clean)[rows].mean(), rng))
    return records


def moved(lab, cd, signals, rng):
    """Record batches from another source, whose loss is against the reference's accuracy.

    A source with few images gives smaller batches.
    """
    size = min(BATCH, 3 * len(signals) // 4)
    batches = (signals.take(rng.permutation(len(signals))[:size]) for _ in range(lab.trials(5, 1)))
    return [record(cd, batch, cd.accuracy, rng) for batch in batches]


def column(records):
    def holds(key):
        widths = [100 * np.ptp(r[key]) for r in records]
        covered = [r[key][0] - 1e-9 <= r["truth"] <= r[key][1] + 1e-9 for r in records]
        return f"{percent(covered)}; {np.mean(widths):.1f}"

    def called(chosen, level):
        return f"{sum(r['level'] == level for r in chosen):,} of {len(chosen):,}"

    def error(key):
        return f"{100 * np.mean([abs(r[key] - r['truth']) for r in records]):.1f}"

    lost = [r for r in records if r["loss"] > 0.05 + 1e-9]
    kept = [r for r in records if r["loss"] < 0.01 - 1e-9 and r["alarm"]]
    return {
        "batches": f"{len(records):,}",
        "lost over 5 points: called harmless": called(lost, "harmless"),
        "lost over 5 points: called harmful": called(lost, "harmful"),
        "alarmed, and lost under 1 point: called harmless": called(kept, "harmless"),
        "alarmed, and lost under 1 point: called harmful": called(kept, "harmful"),
        "interval holds the truth, %; mean width": holds("interval"),
        "mean error, points": error("estimate"),
        "the same for plain confidence": error("confidence"),
        "the same for confidence optimal transport": error("transport"),
        f"`to_label({LABELS})`: holds the truth, %; mean width": holds("labelled"),
        f"{LABELS} random labels: the same": holds("random"),
    }


def main():
    lab = open_lab(__doc__)
    warnings.simplefilter("ignore", DriftWarning)
    each = {}
    for name in lab.names:
        task = tasks.ten_classes(lab, name, IMAGES)
        each[TITLES[name]] = lab.result(f"harm-{name}", partial(simulated, lab, task, 0))
        for share, task in tasks.defects(lab, name, IMAGES):
            found = lab.result(f"harm-{name}-{share}", partial(simulated, lab, task, share))
            each.setdefault(f"{share:.0%} defects", []).extend(found)
    held_out = []
    for source, other, cd, signals in tasks.Office(lab).pairs():
        found = lab.result(f"harm-{source}-{other}", partial(moved, lab, cd, signals))
        each.setdefault("`office`", []).extend(found)
        if source not in DESIGN_SOURCES:
            held_out += found
    each["all"] = [r for records in each.values() for r in records]
    for title, parts in (
        ("Harm", each),
        ("Sources that played no part in the design", {"`office`": held_out}),
    ):
        columns = [column(records) for records in parts.values()]
        table(title, ["", *parts], [[row, *(c[row] for c in columns)] for row in columns[0]])


if __name__ == "__main__":
    main()
