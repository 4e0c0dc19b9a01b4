"""Peak memory for fitting the built-in network to, then testing, folders of 224x224 JPEGs."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images
from tables import table


def measure(paths):
    from abn_drift import ABNDrift

    start = time.perf_counter()
    cd = ABNDrift(paths, "pytorch", epochs=1, verbose=0)
    cd.predict(paths[:100])
    stored = sum(column.nbytes for column in cd._core.reference.rows.columns.values()) / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return [
        f"{value:,.0f}"
        for value in (len(paths), peak, stored, peak - stored, time.perf_counter() - start)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 20_000])
    counts = parser.parse_args().files
    rng = np.random.default_rng(0)
    photographs = load_sample_images().images
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.jpg") for i in range(max(counts))]
        for i, path in enumerate(paths):
            top, left = rng.integers([200, 400])
            Image.fromarray(photographs[i % 2][top : top + 224, left : left + 224]).save(path)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            rows = [pool.apply(measure, [paths[:count]]) for count in counts]
    table("Memory, MiB", ["files", "peak", "stored signals", "peak less signals", "seconds"], rows)


if __name__ == "__main__":
    main()
