"""What the benchmarks share: arguments, and a cache of networks, detectors, signals and results.

Everything is cached under `--out` once it is whole, so an interrupted run resumes.
"""

import argparse
import ctypes
import gc
import io
import json
import zlib
from functools import cache
from pathlib import Path

import corpora
import numpy as np
from scipy.stats import binomtest

from abn_drift import ABNDrift, load_detector, save_detector, shifts
from abn_drift.atomic import replace_file
from abn_drift.calibration.exact import ExactTest
from abn_drift.calibration.marginals import Marginals
from abn_drift.networks import crop_and_flip, load_abn, save_abn, train_abn
from abn_drift.signals.table import Signals

ALPHA = 0.05
SHARES = (0.1, 0.5, 1.0)
MAIN_KINDS = ("blur", "noise", "geometry")
LEVELS = [(strength, share) for strength in shifts.STRENGTHS for share in SHARES]
TITLES = {"cifar10": "CIFAR-10", "mnist": "MNIST"}
EPOCHS = {"cifar10": 10, "mnist": 2}


def camera(x, seed=0):
    """Add what a camera adds to any scene: sensor noise, and then JPEG compression."""
    return shifts.apply(shifts.apply(x, "noise", 2, seed=seed), "jpeg", 90)


def open_lab(description, *extra, names=corpora.NAMES):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", required=True, type=Path, help="see docs/figures/README.md")
    parser.add_argument(
        "--out", required=True, type=Path, help="a cache folder outside the checkout"
    )
    parser.add_argument("--quick", action="store_true", help="everything, at toy size")
    parser.add_argument("--size", type=int, help="with --quick, the images in each part")
    parser.add_argument("--datasets", nargs="+", default=names, choices=names)
    parser.add_argument("--epochs", type=int, help=f"default: {EPOCHS}")
    parser.add_argument("--device")
    for name, options in extra:
        parser.add_argument(name, **options)
    return Lab(parser.parse_args())


class Lab:
    """A benchmark's arguments, and its cached data sets, networks, detectors and signals."""

    def __init__(self, args):
        self.args = args
        self.quick = args.quick
        self.names = args.datasets
        self.size = None
        folder_parts = []
        if args.quick:
            self.size = args.size or 600
            folder_parts.append(f"quick-{self.size}")
        if args.epochs:
            folder_parts.append(f"epochs-{args.epochs}")
        self.out = args.out / ("-".join(folder_parts) or "full")
        self.out.mkdir(parents=True, exist_ok=True)
        for method in ("data", "abn", "detector", "signals", "scaled"):
            setattr(self, method, cache(getattr(self, method)))

    def trials(self, full, quick):
        return quick if self.quick else full

    def epochs(self, name, defaults=EPOCHS):
        return self.args.epochs or (1 if self.quick else defaults[name])

    def data(self, name):
        return corpora.load(name, self.args.data, self.args.out, self.size)

    def abn(self, name):
        path = self.out / f"{name}-abn.safetensors"
        if not path.exists():
            model = train_abn(
                *self.data(name).train,
                backend="pytorch",
                epochs=self.epochs(name),
                batch_size=128,
                augment=crop_and_flip if name == "cifar10" else None,
                device=self.args.device,
            )
            save_abn(model, path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        return load_abn(path, "pytorch")

    def detector(self, name, variant="plain"):
        """Return the default detector, fitted on the validation images, after a save and a load."""
        path = self.out / f"{name}-{variant}-detector"
        if not (path / "config.toml").exists():
            x, y = self.data(name).validation
            x = camera(x) if variant == "camera" else x
            options = {"model": self.abn(name), "device": self.args.device, "verbose": 0}
            save_detector(ABNDrift(x, y_ref=y, **options), path)
        return load_detector(path)

    def images(self, name, shift=None, count=None, variant="plain"):
        """Return test images. `shift` is None, "validation", (kind, strength) or a function."""
        x = self._part(name, shift).x[:count]
        seed = zlib.crc32(_key(shift).encode())
        if callable(shift):
            x = shift(x)
        elif isinstance(shift, tuple):
            x = shifts.apply(x, *shift, seed=seed)
        return camera(x, seed + 1) if variant == "camera" else x

    def _part(self, name, shift):
        return self.data(name).validation if shift == "validation" else self.data(name).test

    def signals(self, name, shift=None, count=None, variant="plain"):
        def compute():
            found = self.detector(name, variant).signals(self.images(name, shift, count, variant))
            labels = self._part(name, shift).y[:count]
            return {**found.columns, "label": labels, "name": np.arange(len(found))}

        return Signals(self.arrays(f"{name}-{variant}-{_key(shift)}-{count}", compute))

    def scaled(self, name, shift=None, count=None, variant="plain"):
        """Return the `signals` on the scale on which the detector tests them."""
        scaled = self.reference(name, variant).scale(self.signals(name, shift, count, variant))
        return scaled.with_columns({"held_out": np.ones(len(scaled), bool)})

    def reference(self, name, variant="plain"):
        return self.detector(name, variant)._core.reference

    def test(self, name, rows, families=None, variant="plain"):
        """Return an exact test with the scaled `rows` as its reference, by default on the usual families."""
        own = self.reference(name, variant)
        return ExactTest(Marginals(rows, own.scaler.tolerances), families or own.families)

    def arrays(self, key, compute):
        """Return the dictionary of arrays that `compute` gives, which is cached under `key`."""
        path = self.out / "signals" / f"{key}.npz"
        if not path.exists():
            buffer = io.BytesIO()
            np.savez(buffer, **compute())
            replace_file(path, buffer.getvalue())
        with np.load(path) as saved:
            return dict(saved)

    def result(self, key, compute):
        """Return what `compute(rng)` gives, which is cached as JSON. The `key` also seeds `rng`."""
        path = self.out / "results" / f"{key}.json"
        if not path.exists():
            value = compute(np.random.default_rng(zlib.crc32(key.encode())))
            replace_file(path, json.dumps(value, default=lambda v: v.tolist()).encode())
        return json.loads(path.read_text())


def _key(shift):
    if callable(shift):
        return shift.__name__
    if isinstance(shift, tuple):
        return "-".join(map(str, shift))
    return str(shift)


def mix(clean, shifted, pool, n, share, rng):
    """Draw n from the indices in `pool`, of which a share is shifted. Takes arrays or signals."""
    picks = rng.permutation(pool)[:n]
    n_shifted = round(share * len(pool))
    count = rng.hypergeometric(n_shifted, len(pool) - n_shifted, len(picks))
    if isinstance(clean, Signals):
        return Signals.concatenate([clean.take(picks[count:]), shifted.take(picks[:count])])
    return np.concatenate([clean[picks[count:]], shifted[picks[:count]]])


def p_val(test, batch):
    return min(test.p_values(batch).values())


def percent(hits, interval=True):
    """Format a rate in percent, by default with its 95% Wilson interval."""
    if not len(hits):
        return "-"
    rate = f"{100 * np.mean(hits):.1f}"
    if not interval:
        return rate
    low, high = binomtest(int(np.sum(hits)), len(hits)).proportion_ci(method="wilson")
    return f"{rate} ({100 * low:.0f}-{100 * high:.0f})"


def mebibytes():
    """Return this process's resident memory on Linux, once freed memory has been given back."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages / 256  # A page has 4 KiB.


def unmap_large_blocks():
    """On Linux, fix glibc's M_MMAP_THRESHOLD at 4 MiB."""
    ctypes.CDLL("libc.so.6").mallopt(-3, 2**22)
