"""Compares tasks for training with no labels, on validation images through the simulated camera."""

import numpy as np
from lab import LEVELS, MAIN_KINDS, TITLES, camera, mix, open_lab, percent
from sklearn.cluster import KMeans
from tables import table

from abn_drift import ABNDrift, shifts
from abn_drift.networks import build_abn


def measure(lab, name, rng):
    x, y = lab.data(name).validation
    size = min(len(x) // 2, 2000)
    old, new = camera(x[:size]), x[size : size + size // 4]
    # Many batches from a small pool would all share its chance differences from the reference.
    others, labels = camera(x[size : 3 * size], 1), y[size : 3 * size]
    pool = np.arange(len(new))
    large_batch = len(pool) // 5
    training = {"epochs": lab.trials(5, 1)}
    clusters = KMeans(10, n_init=1, random_state=0).fit_predict(old.reshape(size, -1))
    tasks = {
        "labels": {"y_ref": y[:size], **training},
        "orientation, 20 steps (the default)": {},
        "orientation, about 200 steps": {"epochs": lab.trials(12, 1)},
        "k-means clusters": {"y_ref": clusters, **training},
        "untrained": {"model": build_abn(x.shape[1:], 10, backend="pytorch"), "train_size": 0.5},
    }
    rows = []
    for task, options in tasks.items():
        cd = ABNDrift(old, "pytorch", verbose=0, **options)
        clean = cd.signals(others)
        shifted = {
            (k, s): cd.signals(camera(shifts.apply(new, k, s), 2))
            for k in MAIN_KINDS
            for s in shifts.STRENGTHS
        }
        row = [TITLES[name], task]
        draw = np.random.default_rng(0)
        for n in (10, large_batch):
            cases = [(k, *level) for k in MAIN_KINDS for level in LEVELS] * lab.trials(8, 1)
            batches = (
                mix(clean, shifted[kind, strength], pool, n, share, draw)
                for kind, strength, share in cases
            )
            row.append(percent([cd.predict(batch)["data"]["is_drift"] for batch in batches]))
        for kept in (np.flatnonzero(labels > 0), np.arange(len(others))):
            batches = (
                clean.take(draw.permutation(kept)[:large_batch]) for _ in range(lab.trials(100, 5))
            )
            row.append(percent([cd.predict(batch)["data"]["is_drift"] for batch in batches], False))
        rows.append(row)
    return rows


def main():
    lab = open_lab(__doc__)
    rows = [
        row
        for name in lab.names
        for row in lab.result(f"tasks-{name}", lambda rng, n=name: measure(lab, n, rng))
    ]
    table(
        "% detected, by training task",
        ["data", "task", "n=10", "n=100", "class 0 removed, n=100", "false alarms, n=100"],
        rows,
    )


if __name__ == "__main__":
    main()
