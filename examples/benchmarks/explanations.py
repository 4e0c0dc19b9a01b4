"""How often the cause is right, and how well images are ranked."""

from collections import Counter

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
    n, records = len(pool) // 5, []

    def record(batch, kind, strength, expected):
        found = cd.explain(batch).cause_kind
        records.append({"kind": kind, "strength": strength, "expected": expected, "found": found})

    kinds = shifts.kinds_for(lab.data(name).test.x.shape[3])
    cases = [((k, s), k, s, CAUSES.get(k, k)) for k in kinds for s in shifts.STRENGTHS]
    aurocs = {}
    for shift, kind, strength, expected in [
        *cases,
        *((f, f.__name__, *about) for f, about in VARIANTS.items()),
    ]:
        shifted = lab.signals(name, shift, None if kind in MAIN_KINDS else len(pool))
        for share in SHARES * lab.trials(2 if strength == "small" else 4, 1):
            record(mix(clean, shifted, pool, n, share, rng), kind, strength, expected)
        if strength not in ("small", "large"):
            hit = len(pool) // 10
            ranking = cd.explain(
                Signals.concatenate([shifted.take(pool[:hit]), clean.take(pool[hit:])])
            ).ranking
            aurocs[kind] = roc_auc_score(ranking < hit, -pool)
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


def main():
    lab = open_lab(__doc__)
    results = {
        name: lab.result(f"explain-{name}", lambda rng, name=name: measure(lab, name, rng))
        for name in lab.names
    }
    rows = {}
    for result in results.values():
        records = result["records"]
        detected = [r for r in records if r["found"]]
        designed = [v for k, v in result["aurocs"].items() if k in shifts.KINDS]

        figures = {
            "right cause, medium and large shifts, %": percent(
                [
                    r["found"] in r["expected"].split(" or ")
                    for r in detected
                    if r["strength"] in ("medium", "large")
                ]
            ),
            "right cause, motion blur and salt and pepper, %": percent(
                [
                    r["found"] in r["expected"].split(" or ")
                    for r in detected
                    if r["strength"] == "related"
                ]
            ),
            "right cause, unseen faults, %": percent(
                [
                    r["found"] in r["expected"].split(" or ")
                    for r in detected
                    if r["strength"] == "unseen"
                ]
            ),
            "ranking AUROC, mean of medium shifts": f"{np.mean(designed):.3f}",
            "ranking AUROC, those under 0.95": ", ".join(
                f"{k} {v:.2f}" for k, v in result["aurocs"].items() if v < 0.95
            )
            or "none",
            "smudge covered / frame marked": "{:.0%} / {:.0%}".format(*result["smudge"]),
            "5,000 images brighter by 1/255": result["faint"],
        }
        for title, value in figures.items():
            rows.setdefault(title, [title]).append(value)
    table("Explanations", ["", *(TITLES[name] for name in results)], rows.values())
    found = {}
    for r in (
        r for result in results.values() for r in result["records"] if r["strength"] != "small"
    ):
        found.setdefault(r["kind"].replace("_", " "), Counter())[r["found"]] += 1
    rows = [
        [kind, *(counts[cause] or "" for cause in (*COLUMNS, None))]
        for kind, counts in found.items()
    ]
    table("Shift (rows) against the cause named (columns)", ["", *COLUMNS, "no alarm"], rows)


if __name__ == "__main__":
    main()
