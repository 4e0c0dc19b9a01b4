"""Train on MNIST with each installed backend, and count alarms: python mnist.py PATH/mnist.npz"""

import argparse
import tempfile

import numpy as np
from alibi_detect.saving import load_detector, save_detector

from abn_drift import ABNDrift, shifts
from abn_drift.networks import backends

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="an .npz with x_train and y_train")
parser.add_argument("--trials", type=int, default=1000)
parser.add_argument("--signals", default="all", choices=["all", "paper"])
args = parser.parse_args()

rng = np.random.default_rng(0)
with np.load(args.path) as data:
    order = rng.permutation(len(data["x_train"]))
    x, y = data["x_train"][order], data["y_train"][order]
pool = x[20_000:28_000]


def alarm_rate(cd, old, new, n):
    """The promise is over the reference too, so a fresh one is drawn for every 50 batches."""
    alarms = []
    for trial in range(args.trials):
        if trial % 50 == 0:
            reference, rest = np.split(rng.permutation(len(pool)), [5000])
            cd.set_reference(old.take(reference))
        alarms.append(cd.predict(new.take(rng.permutation(rest)[:n]))["data"]["is_drift"])
    return f"{np.mean(alarms):.1%}"


for backend in backends.installed():
    cd = ABNDrift(x[:20_000], backend, y_ref=y[:20_000], signals=args.signals)
    print(f"{backend}: held-out accuracy {cd.accuracy:.2%}")
    with tempfile.TemporaryDirectory() as folder:
        save_detector(cd, folder)
        print(
            "  p-value before and after a save:",
            *(d.score(pool[:100])[0] for d in (cd, load_detector(folder))),
        )
    moved = cd.signals(shifts.apply(pool[:2000], "geometry", "medium"))
    caught = [
        cd.predict(moved.take(rng.permutation(2000)[:100]))["data"]["is_drift"] for _ in range(200)
    ]
    print(f"  medium geometry caught in {np.mean(caught):.1%} of 200 batches of 100")
    signals = {
        b: ABNDrift.from_config({**cd.get_config(), "framework": b}).signals(pool)
        for b in backends.installed()
    }
    for source, new in signals.items():
        rates = {n: alarm_rate(cd, signals[backend], new, n) for n in (1, 10, 100, 1000)}
        print(
            f"  false alarms in {args.trials} batches from {source}, by size: {rates}", flush=True
        )
