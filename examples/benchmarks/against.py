"""Times the work of `speed.py` in this checkout and in another, which take turns within one run.

python against.py --data DIR --out CACHE --against CHECKOUT

The baselines of its ratios are the same for both, so only the package's CPU time is compared. This checkout
leaves out novelty, which the other may lack.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image
from tables import table

ROOT = Path(__file__).resolve().parents[2]
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), "1"
)
ROUNDS = 5


def write_inputs(args, folder):
    import av
    import cameras
    import corpora
    import footage

    cifar10 = corpora.load("cifar10", args.data, folder, None).test
    with av.open(footage.clip(SimpleNamespace(out=args.out / "full", args=args))) as video:
        large = [
            each.to_ndarray(format="rgb24") for each in islice(video.decode(video=0), 0, None, 7)
        ]
    days = np.stack(list(cameras.archive(args.data / "bay.tar.gz").values())[:1100])
    for name, x in {"small": cifar10.x, "labels": cifar10.y, "large": large, "days": days}.items():
        np.save(folder / f"{name}.npy", x)
    for name, images in {"small": cifar10.x[-500:], "large": large[::6][:32]}.items():
        (folder / name).mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(folder / name / f"{number}.jpg", quality=90)


def works(folder, backend, is_ours):
    """Return a function for each row, from the public interface alone."""
    from abn_drift import ABNDrift, ABNDriftOnline
    from abn_drift.networks import build_abn, train_abn

    small, labels, large, days = (
        np.load(folder / f"{name}.npy", mmap_mode="r")
        for name in ("small", "labels", "large", "days")
    )

    def fitted(x, size):
        options = {"model": build_abn((*size, 3), 10, backend=backend), "verbose": 0}
        if is_ours:
            from abn_drift.signals.families import resolve

            tested = ABNDrift(x[:60], **options).predict(x[60:70])["data"]["families"]
            known = {family.name for family in resolve("all")}
            options["signals"] = sorted(known.intersection(tested) - {"novelty"})
        return ABNDrift(x, **options)

    frames = np.array(large[::6][:32])
    of_small = fitted(small[:2000], (32, 32))
    of_large = fitted([frame for number, frame in enumerate(large) if number % 6], (72, 128))
    of_days = fitted(days[:1000], (96, 128))
    day_signals = of_days.signals(days[1000:])
    new = np.array(small[2000:4000])
    small_online = ABNDriftOnline.from_detector(of_small, 1e6)
    large_online = ABNDriftOnline.from_detector(of_large, 1e6)
    return {
        "a 1080p frame in a batch": lambda: of_large.predict(frames),
        "the same frame online": lambda: [large_online.predict(frame) for frame in frames],
        "a 1080p JPEG in a folder": lambda: of_large.predict(folder / "large"),
        "a verdict on days, from signals": lambda: [
            of_days.predict(day_signals) for _ in range(10)
        ],
        "predict, 100 images": lambda: [of_small.predict(x) for x in np.split(new[:300], 3)],
        "predict, 2,000 images": lambda: of_small.predict(new),
        "online step": lambda: [small_online.predict(image) for image in new[:100]],
        "a folder of JPEGs": lambda: of_small.predict(folder / "small"),
        "an epoch": lambda: train_abn(
            new[:256], labels[:256], backend=backend, epochs=1, verbose=0
        ),
    }


def serve(folder, backend, side):
    """Print the rows' titles, and then for each title that comes the CPU seconds of its work."""
    warnings.simplefilter("ignore")
    by_title = works(Path(folder), backend, side == "ours")
    print("|".join(by_title), flush=True)
    for line in sys.stdin:
        began = time.process_time()
        by_title[line.strip()]()
        print(time.process_time() - began, flush=True)


def compared(folder, backend, checkout):
    """Return each row's ratio, by its title."""
    workers = [
        subprocess.Popen(
            [sys.executable, __file__, "--serve", folder, backend, side],
            env={**os.environ, **ONE_THREAD, "PYTHONPATH": str(path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for side, path in (("ours", ROOT), ("theirs", checkout))
    ]

    def seconds(worker, title):
        print(title, file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    ratios = {}
    titles, _ = [worker.stdout.readline() for worker in workers]
    for title in titles.strip().split("|"):
        turns = [[seconds(worker, title) for worker in workers] for _ in range(ROUNDS + 1)]
        ours, theirs = np.median(turns[1:], 0)  # The first turn warms up.
        ratios[title] = f"{ours / theirs:.2f}"
    for worker in workers:
        worker.communicate()
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--out", required=True, type=Path, help="the cache of speed.py")
    parser.add_argument("--against", required=True, type=Path, help="the other checkout")
    parser.add_argument("--backends", nargs="+", default=["tensorflow", "pytorch"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(args, Path(folder))
        results = [compared(folder, each, args.against.resolve()) for each in args.backends]
    rows = [[title, *(each[title] for each in results)] for title in results[0]]
    table("This checkout / the other", ["work", *args.backends], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(*sys.argv[2:])
    else:
        main()
