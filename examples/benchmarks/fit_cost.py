"""What a fit costs in CPU time, beside another checkout of the product, in turns within one run.

python fit_cost.py --data DIR --against CHECKOUT
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import cameras
import corpora
import numpy as np
from tables import table

ROOT = Path(__file__).resolve().parents[2]
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), "1"
)
GIVEN = "given"  # In place of a backend: an ABN on PyTorch is passed as `model=`.


def cases(data, scratch):
    """Return each case's images and the backend to train on, by its title."""
    pictures = cameras.archive(data / "fleet-outdoor.tar.gz", within="valley")
    cifar10, mnist = (corpora.load(name, data, scratch, None).test.x for name in corpora.NAMES)
    return {
        "a camera, 434 frames of 256x192, given ABN": (np.stack(list(pictures.values())), GIVEN),
        "500 CIFAR-10 images, given ABN": (cifar10[:500], GIVEN),
        "1,000 MNIST images, given ABN": (mnist[:1000], GIVEN),
        "2,000 CIFAR-10 images, given ABN": (cifar10[:2000], GIVEN),
        "400 MNIST images, no labels or model, PyTorch": (mnist[:400], "pytorch"),
        "400 MNIST images, no labels or model, TensorFlow": (mnist[:400], "tensorflow"),
    }


def serve():
    """For each line of input, fit to the images that it names, and print CPU seconds.

    They are those of the fit, and of computing the signals of its images, which no fit can avoid.
    """
    from abn_drift import ABNDrift
    from abn_drift.networks import build_abn

    warnings.simplefilter("ignore")
    for line in sys.stdin:
        backend, path = line.strip().split(" ", 1)
        x = np.load(path)
        options = {"backend": backend}
        if backend == GIVEN:
            options = {"model": build_abn(x.shape[1:], 10, backend="pytorch")}
        start = time.process_time()
        cd = ABNDrift(x, verbose=0, **options)
        fitted = time.process_time()
        cd.signals(x)
        print(fitted - start, time.process_time() - fitted, flush=True)


class Worker:
    """A process that has imported the product from one checkout."""

    def __init__(self, checkout):
        environment = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(checkout)}
        command = [sys.executable, __file__, "--serve"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=environment, **pipes)

    def seconds(self, backend, path):
        print(backend, path, file=self.process.stdin, flush=True)
        return [float(number) for number in self.process.stdout.readline().split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="see docs/figures/README.md")
    parser.add_argument("--against", required=True, type=Path, help="the other checkout")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    workers = [Worker(ROOT), Worker(args.against.resolve())]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "images.npy")
        for number, (title, (x, backend)) in enumerate(cases(args.data, Path(scratch)).items()):
            if number == 0:  # Imports, and the compiling of kernels, are not timed.
                np.save(path, x[:12])
                for worker in workers:
                    worker.seconds(backend, path)
            np.save(path, x)
            times = [
                [worker.seconds(backend, path) for worker in workers] for _ in range(args.rounds)
            ]
            (ours, one_pass), (theirs, _) = np.median(times, axis=0)
            rows.append(
                [title, f"{ours:.1f}", f"{one_pass:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x"]
            )
    for worker in workers:
        worker.process.communicate()
    table(
        "A fit",
        ["reference", "CPU s", "of which the signals", "the other checkout", "cheaper by"],
        rows,
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        main()
