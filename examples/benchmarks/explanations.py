"""How often the cause is right, and how well images are ranked."""

from collections import Counter, defaultdict
from functools import partial

import faults
import numpy as np
from lab import MAIN_KINDS, SHARES, TITLES, mix, open_lab, percent
from sklearn.metrics import roc_auc_score
from tables import table

from abn_drift import shifts
from abn_drift.signals.table import Signals

CAUSES = {"jpeg": "compression", "occlusion": "local obstruction", "imbalance": "class mix"}
VARIANTS = {
    faults.motion_blur: ("related", "blur"),
    faults.salt_and_pepper: ("related", "noise"),
    faults.disc_defocus: ("unseen", "blur"),
    faults.shot_noise: ("unseen", "noise"),
    faults.haze: ("unseen", "haze or contrast"),
    faults.smudge: ("unseen", "local obstruction"),
}
COLUMNS = [
    "blur",
    "noise",
    "geometry",
    "brightness",
    "contrast",
    "haze",
    "colour",
    "compression",
    "local obstruction",
    "class mix",
    "unfamiliar content",
    "new conditions",
    "unsure",
]


def measure(lab, name, rng):
    cd, clean = lab.detector(name), lab.signals(name)
    pool = np.arange(min(len(clean), 1000))
    n = len(pool) // 5
    records = []

    def record(batch, kind, strength, expected):
        found = cd.explain(batch).cause_kind
        records.append({"kind": kind, "strength": strength, "expected": expected, "found": found})

    kinds = shifts.kinds_for(lab.data(name).test.x.shape[3])
    cases = [
        ((kind, strength), kind, strength, CAUSES.get(kind, kind))
        for kind in kinds
        for strength in shifts.STRENGTHS
    ]
    cases += [(fault, fault.__name__, *about) for fault, about in VARIANTS.items()]
    aurocs = {}
    for shift, kind, strength, expected in cases:
        shifted = lab.signals(name, shift, None if kind in MAIN_KINDS else len(pool))
        for share in SHARES * lab.trials(2 if strength == "small" else 4, 1):
            record(mix(clean, shifted, pool, n, share, rng), kind, strength, expected)
        if strength not in ("small", "large"):
            n_shifted = len(pool) // 10
            parts = shifted.take(pool[:n_shifted]), clean.take(pool[n_shifted:])
            ranking = cd.explain(Signals.concatenate(parts)).ranking
            aurocs[kind] = roc_auc_score(ranking < n_shifted, -pool)
    for strength in ("medium", "large") * lab.trials(6, 1):
        kept = shifts.imbalance(clean["label"], strength, seed=rng.integers(2**32))
        record(clean.take(rng.permutation(kept)[: len(pool)]), "imbalance", strength, "class mix")
    x = lab.images(name, count=5000)
    faint = cd.explain(shifts.apply(x, "brightness", 1))
    region = cd.explain(lab.signals(name, faults.smudge, len(pool)).take(pool[:n])).where.marked
    return {
        "records": records,
        "aurocs": aurocs,
        "faint": f"p = {faint.p_val:.2g}, distance {faint.distance:.3f}. Its harm: {faint.harm_level}.",
        "smudge": [region[4:8, 6:10].mean(), region.mean()],
    }


def right_cause(records, *strengths):
    """Format the share of the alarms on shifts of these strengths that name the right cause."""
    alarms = [each for each in records if each["found"] and each["strength"] in strengths]
    return percent([each["found"] in each["expected"].split(" or ") for each in alarms])


def figures_of(result):
    """Return one data set's column of the first table, by the rows' titles."""
    records, aurocs = result["records"], result["aurocs"]
    designed = [auroc for kind, auroc in aurocs.items() if kind in shifts.KINDS]
    poor = [f"{kind} {auroc:.2f}" for kind, auroc in aurocs.items() if auroc < 0.95]
    return {
        "right cause, medium and large shifts, %": right_cause(records, "medium", "large"),
        "right cause, motion blur and salt and pepper, %": right_cause(records, "related"),
        "right cause, unseen faults, %": right_cause(records, "unseen"),
        "ranking AUROC, mean of medium shifts": f"{np.mean(designed):.3f}",
        "ranking AUROC, those under 0.95": ", ".join(poor) or "none",
        "smudge covered / frame marked": "{:.0%} / {:.0%}".format(*result["smudge"]),
        "5,000 images brighter by 1/255": result["faint"],
    }


def main():
    lab = open_lab(__doc__)
    results = {
        name: lab.result(f"explain-{name}", partial(measure, lab, name)) for name in lab.names
    }
    columns = [figures_of(result) for result in results.values()]
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    table("Explanations", ["", *(TITLES[name] for name in results)], rows)

    named = defaultdict(Counter)
    for result in results.values():
        for record in result["records"]:
            if record["strength"] != "small":
                named[record["kind"].replace("_", " ")][record["found"]] += 1
    rows = [
        [kind, *(counts[cause] or "" for cause in (*COLUMNS, None))]
        for kind, counts in named.items()
    ]
    table("Shift (rows) against the cause named (columns)", ["", *COLUMNS, "no alarm"], rows)


if __name__ == "__main__":
    main()
