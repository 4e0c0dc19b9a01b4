"""Images, and ways of counting, that several test files use."""

import io
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.stats import binom, ks_2samp
from sklearn.datasets import load_digits

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
DATA = ROOT.parent / "shared" / "data"
# A test with this mark is marked slow too, so that the default run skips nothing in a fresh clone.
needs_data = pytest.mark.skipif(not (DATA / "mnist.npz").exists(), reason=f"no MNIST in {DATA}")


@cache
def _digits():
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.images))
    return np.rint(data.images[order] * 255 / 16).astype(np.uint8), data.target[order]


def digits(part):
    """Return the 8x8 images and the labels of the part "train", "reference" or "new"."""
    rows = {"train": slice(600), "reference": slice(600, 1300), "new": slice(1300, None)}[part]
    return tuple(array[rows].copy() for array in _digits())


def cifar10(n):
    """Return `n` of CIFAR-10's test images, shuffled."""
    with tarfile.open(DATA / "cifar10-jpeg.tar.xz") as tar:
        files = {
            m.name: tar.extractfile(m).read() for m in tar if "/test/" in m.name and m.isfile()
        }
    names = np.random.default_rng(0).permutation(sorted(files))[:n]
    return np.stack([Image.open(io.BytesIO(files[name])).convert("RGB") for name in names])


def scenes(n, seed, height=16, width=16):
    """Return smooth colour textures and their classes. A class is the direction of a bright bar."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    x = ndimage.gaussian_filter(rng.normal(size=(n, height, width, 3)), (0, 1, 1, 1))
    x = 110 + 130 * x + rng.normal(0, 10, (n, 1, 1, 3)) + rng.normal(0, 2, x.shape)
    rows, columns = np.mgrid[:height, :width]
    across = np.stack([rows, columns, (rows + columns) / 2])[y]
    x += 70 * (np.abs(across - rng.uniform(4, min(height, width) - 4, (n, 1, 1))) < 1.2)[..., None]
    return np.rint(x).clip(0, 255).astype(np.uint8), y


def held(x, frames, seed=0, noise=1.5):
    """Return a video that holds each image for some frames, under fresh sensor noise."""
    video = x.repeat(frames, 0)
    noisy = video + np.random.default_rng(seed).normal(0, noise, video.shape)
    return noisy.round().clip(0, 255).astype(np.uint8)


def write_folder(folder, images, labels=None, suffix=".png", **options):
    """Write numbered files, in a subfolder for each label if there are any, and return the folder."""
    for i, image in enumerate(images):
        path = Path(folder, "" if labels is None else str(labels[i]), f"{i}{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path, **options)
    return folder


def p_of(detector, x, **options):
    """Return the p-value of a batch."""
    return detector.predict(x, **options)["data"]["p_val"]


def scipy_ks(a, b):
    """Return SciPy's exact distances and p-values, column by column."""
    return np.transpose([ks_2samp(*pair, method="exact")[:2] for pair in zip(a.T, b.T)])


def assert_same(a, b):
    """Assert that two detectors' or two calls' signals agree to within rounding."""
    for name in ("perception", "attention_map", "layers", "spectrum", "layout"):
        np.testing.assert_allclose(a[name], b[name], atol=2e-3, err_msg=name)


def slow(*values, **options):
    """Return parameters for a variant of a test that only the slow run takes."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)


def assert_rate(alarms, level=0.05):
    """Assert that independent trials alarm no more often than `level` allows.

    A detector that keeps its promise fails this once in a thousand seeds. So it takes many trials to
    catch one that does not: at a level of 5%, 60 trials pass with 15% of alarms, and 300 with 9%.
    """
    assert sum(alarms) <= binom.ppf(0.999, len(alarms), level), f"{sum(alarms)} of {len(alarms)}"


def python(code, *arguments, without=(), **options):
    """Run code in a new process, in which the packages `without` cannot be imported."""
    hide = f"""
import sys
from importlib.machinery import PathFinder
class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in {list(without)} else PathFinder.find_spec(name, *rest)
sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""
    command = [sys.executable, "-c", hide + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
