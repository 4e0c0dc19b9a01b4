"""Whether a fault is told from the weather, and rightly named, on real feeds in their real order."""

import math
import warnings
from collections import Counter

import cameras
import faults
import numpy as np
from feeds import HEALTHY, REFERENCE_DAYS, Bench, title_of
from lab import open_lab, percent
from tables import table

from abn_drift.cautions import DriftWarning

NAMES = (*cameras.FIXED, "drives", *cameras.CLIPS[:2])
SIX = dict(
    zip(cameras.FAULTS, ("blur", "noise", "geometry", "local obstruction", "haze", "brightness"))
)
REAL = dict(zip(cameras.REAL_FAULTS, ("geometry", "haze", "brightness")))
UNNAMED_PERIODS = 20  # Of each feed.


def named(cd, x):
    """Return one result, as a list of the status, the cause and its runners-up."""
    found = cd.explain(x)
    return [found.status, found.cause_kind, *found.runners_up]


def forward(bench, seed):
    """Test each later period against the first days, or against the first half of a feed without days."""

    def compute():
        period = bench.feed.period
        first = 10 if bench.lab.quick else REFERENCE_DAYS.get(bench.name, period[-1] // 2 + 1)
        cd, later = bench.fit(period < first, seed=seed), np.unique(period[period >= first])
        return {
            title_of(fault): [named(cd, bench.frames(fault, period == p)) for p in later]
            for fault in (None, *SIX)
        }

    return bench.result(f"status-forward-{seed}", compute)


def unnamed(bench):
    """Test `faults.UNNAMED` on interleaved periods, so that the season raises no alarm."""

    def compute():
        old, new = bench.deal(0)
        cd, periods = bench.fit(old), bench.feed.period[new]
        some = np.unique(periods)
        step = math.ceil(len(some) / bench.lab.trials(UNNAMED_PERIODS, 2))
        some = some[::step]
        return {
            title_of(fault): [named(cd, bench.frames(fault, new[periods == p])) for p in some]
            for fault in faults.UNNAMED
        }

    return bench.result("status-unnamed", compute)


def real(bench, seed):
    def compute():
        cd = bench.fit(slice(None), seed=seed)
        return {
            title: [named(cd, cameras.saved(day)) for day in days]
            for title, days in cameras.real_faults(bench.lab.args.data)
        }

    return bench.result(f"status-real-{seed}", compute)


def held_out(run):
    """Keep the results of bay's odd weeks, since the design used the even ones."""
    first = REFERENCE_DAYS["bay"]
    return {
        title: [result for day, result in enumerate(results, first) if day // 7 % 2 == 1]
        for title, results in run.items()
    }


def tally(results):
    counts = Counter(cause or "no alarm" for _, cause, *_ in results)
    return ", ".join(f"{cause} {count}" for cause, count in counts.most_common())


def forward_row(title, runs):
    healthy = [status for run in runs for status, *_ in run[HEALTHY]]
    faulty, right = [], []
    for fault, expected in SIX.items():
        results = [result for run in runs for result in run[title_of(fault)]]
        faulty.append([status == "fault" for status, *_ in results])
        right += [cause == expected for status, cause, *_ in results if status == "fault"]
    return [
        title,
        len(healthy),
        *(percent([each == status for each in healthy], False) for status in ("changed", "fault")),
        *(f"{100 * np.mean(hits):.0f}" for hits in faulty),
        percent(np.concatenate(faulty), False),
        percent(right, False),
    ]


def main():
    lab = open_lab(__doc__, names=NAMES)
    warnings.simplefilter("ignore", DriftWarning)
    benches = {name: Bench(lab, name) for name in lab.names}
    seeds = range(lab.trials(3, 1))
    runs = {name: [forward(bench, seed) for seed in seeds] for name, bench in benches.items()}
    pooled = [run for name in cameras.FIXED for run in runs.get(name, [])]
    if "bay" in runs and not lab.quick:
        runs["bay, held-out weeks"] = [held_out(run) for run in runs["bay"]]
    header = ["feed", "trials", "healthy: changed", "healthy: fault", *map(title_of, SIX)]
    table(
        "Forward: % with each status, and of the faults found, % rightly named",
        [*header, "all six", "right cause"],
        [
            forward_row(title, each)
            for title, each in {**runs, "bay and lake": pooled}.items()
            if each
        ],
    )
    print("\nHealthy days of bay and lake:", tally(r for run in pooled for r in run[HEALTHY]))

    found = {name: unnamed(bench) for name, bench in benches.items()}
    rows, wrong = [], {}
    for fault, causes in faults.UNNAMED.items():
        results = [r for each in found.values() for r in each[title_of(fault)]]
        rows.append([title_of(fault), " or ".join(causes), tally(results)])
        for name, each in found.items():
            given = [cause for _, cause, *_ in each[title_of(fault)] if cause]
            wrong.setdefault(name, []).extend(cause not in (*causes, "unsure") for cause in given)
    table("Faults from outside the design", ["fault", "right", "named"], rows)
    wrong["all"] = np.concatenate(list(wrong.values()))
    rows = [[name, len(each), percent(each)] for name, each in wrong.items()]
    table("Their alarms with a wrong cause", ["feed", "alarms", "% with a wrong cause"], rows)

    if "bay" in benches:
        fits = [real(benches["bay"], seed) for seed in seeds]
        rows = []
        for title, cause in REAL.items():
            days = [r for fit in fits for r in fit[title]]
            causes_of_faults = [causes for status, *causes in days if status == "fault"]
            n_named = sum(cause in causes for causes in causes_of_faults)
            rows.append([title, len(days), len(causes_of_faults), n_named, tally(days)])
        header = ["fault", "trials", "status fault", "and its cause among three", "named first"]
        table("The real faults of bay, against all its healthy days", header, rows)


if __name__ == "__main__":
    main()
