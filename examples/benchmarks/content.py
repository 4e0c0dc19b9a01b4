"""New content and a failing model, on real parts and photos. docs/figures/content.md gives the method."""

import warnings
from collections import Counter, defaultdict

import lots
import new_content
import numpy as np
import parts
from lab import open_lab, percent
from new_content import DEFAULT, DINO, RESNET, SHARES
from tables import table

from abn_drift.cautions import DriftWarning

NETWORKS = {
    **dict.fromkeys(["solar", "pcb", "ballscrew", "poly", "tiles", "smears"], (DEFAULT, DINO)),
    "office": (RESNET,),
}
DETECTORS = ("ABNDrift", "MMDDrift", "KSDrift")
# One reference's chance quirks show in all its batches, so the cases that hang on a few images get more.
N_REFERENCES = defaultdict(lambda: 5, office=15, real=15)


def pooled(lab, name, measure, *arguments):
    """Join the lists that `measure` gives for each of several references."""
    found = defaultdict(list)
    for seed in range(lab.trials(N_REFERENCES[name], 1)):
        key = "-".join(map(str, ["content", lab.args.half, name, *arguments[1:], seed]))
        result = lab.result(key, lambda _, seed=seed: measure(lab, *arguments, seed))
        for outcome, values in result.items():
            found[outcome] += values
    return found


def rate(hits):
    return f"{100 * np.mean(hits):.0f}" if len(hits) else "-"


def new_images(lab):
    results = {
        (title, network): pooled(lab, title, new_content.measure, title, network)
        for title in lab.names
        for network in NETWORKS[title]
    }

    def of_detector(found, name):
        return " / ".join(rate(found[f"{name} {share}"]) for share in SHARES)

    table(
        "New images among normal ones: % of batches that alarm, with 0 / 5 / 10 / 20% new",
        ["set", "network", "healthy batches", *DETECTORS],
        [
            [*case, len(found["ABNDrift 0"]), *(of_detector(found, name) for name in DETECTORS)]
            for case, found in results.items()
        ],
    )

    def explained(title, network, found):
        causes = (rate(found[name]) for name in ("is unfamiliar", "is fault"))
        return [title, network, f"{np.mean(found['top']):.2f}", len(found["is fault"]), *causes]

    designed_on = [
        found for (title, _), found in results.items() if title not in ("tiles", "smears")
    ]
    outcomes = next(iter(results.values()))
    together = {name: [value for each in designed_on for value in each[name]] for name in outcomes}
    table(
        "What the explanation makes of them",
        ["set", "network", "new at the top", "alarms", "% unfamiliar content", "% a fault"],
        [
            *(explained(*case, found) for case, found in results.items()),
            explained("all but tiles and smears", "", together),
        ],
    )
    if ("office", RESNET) in results:
        photos(results["office", RESNET])


def photos(found):
    table(
        "After an alarm on photos",
        ["measure", "result", "batches"],
        [
            ["% of intervals that hold the accuracy", percent(found["holds"]), len(found["holds"])],
            *(
                [title, f"{np.mean(found[name]):.2f}", len(found[name])]
                for title, name in [
                    ("share of a cluster that is of its commonest class", "purity"),
                    ("recall of bikes after labelling `to_retrain(20)`", "to_retrain"),
                    ("the same after labelling 20 at random", "random"),
                ]
            ),
        ],
    )


def of_lots(lab):
    results = {
        (reference, kind): records
        for reference, measure in (("alike", lots.measure_alike), ("real", lots.measure_real))
        for kind, records in pooled(lab, reference, measure).items()
    }
    rows = []
    for case, records in results.items():
        each = {name: [record[name] for record in records] for name in records[0]}
        causes = Counter(filter(None, each["cause"])).most_common(2)
        rows.append(
            [
                *case,
                len(records),
                rate(each["alarm"]),
                rate(np.equal(each["harm"], "harmful")),
                *map(rate, (each["accuracy"], each["estimate"], each["holds"])),
                ", ".join(f"{cause} {count}" for cause, count in causes),
            ]
        )
    header = ["alarm", "harmful", "accuracy", "estimate", "interval holds", "commonest causes"]
    table("Lots of solar cells, %", ["lots", "kind", "trials", *header], rows)

    rows = []
    mistakes = [record["mistakes"] for records in results.values() for record in records]
    for name in "missed", "wrongly_flagged":
        shares = [each[name] for each in mistakes if name in each]
        usual, estimate, truth = np.transpose(shares)
        rows.append(
            [f"`{name}`", len(truth), *(rate(np.abs(each - truth)) for each in (estimate, usual))]
        )
    header = ["of defects", "lots", "our estimate", "the reference's figure"]
    table("The mean error on those lots, in points", header, rows)


def main():
    each_part = {"images": new_images, "lots": of_lots}
    lab = open_lab(
        __doc__,
        ("--parts", {"nargs": "+", "choices": each_part, "default": list(each_part)}),
        ("--half", {"choices": parts.HALVES, "default": "report"}),
        names=list(NETWORKS),
    )
    warnings.simplefilter("ignore", DriftWarning)
    for name in lab.args.parts:
        each_part[name](lab)


if __name__ == "__main__":
    main()
