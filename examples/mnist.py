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
pool = x[12_000:19_000]


def false_alarms(cd, signals):
    """The false-alarm rate holds on average over references, so every 50 batches get a fresh one."""
    alarms = {(source, n): [] for source in signals for n in (1, 10, 100, 1000)}
    for trial in range(args.trials):
        if trial % 50 == 0:
            reference, rest = np.split(rng.permutation(len(pool)), [3500])
            cd.set_reference(signals[cd.meta["backend"]].take(reference))
        for (source, n), found in alarms.items():
            batch = signals[source].take(rng.permutation(rest)[:n])
            found.append(cd.predict(batch)["data"]["is_drift"])
    return alarms


for backend in backends.installed():
    cd = ABNDrift(x[:12_000], backend, y_ref=y[:12_000], signals=args.signals)
    print(f"{backend}: held-out accuracy {cd.accuracy:.2%}")
    with tempfile.TemporaryDirectory() as folder:
        save_detector(cd, folder)
        before = cd.score(pool[:100])[0]
        after = load_detector(folder).score(pool[:100])[0]
        print("  p-value before and after a save:", before, after)
    moved = cd.signals(shifts.apply(pool[:1000], "geometry", "medium"))
    caught = [
        cd.predict(moved.take(rng.permutation(1000)[:100]))["data"]["is_drift"] for _ in range(200)
    ]
    print(f"  medium geometry caught in {np.mean(caught):.1%} of 200 batches of 100")
    signals = {
        b: ABNDrift.from_config({**cd.get_config(), "framework": b}).signals(pool)
        for b in backends.installed()
    }
    for (source, n), found in false_alarms(cd, signals).items():
        print(
            f"  alarms on {len(found)} clean batches of {n} from {source}: {np.mean(found):.1%}",
            flush=True,
        )
