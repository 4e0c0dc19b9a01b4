"""Which images count as evidence: one for each held scene or stated group."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import xxhash
from numba import njit
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..cautions import caution
from ..images.pictures import Views
from ..images.resize import resize, working_size
from ..stats.whitening import project
from .table import Signals

FINGERPRINT = 32
FROZEN_RUN = 5
FEWEST_SCENES = 8


def identify(views: Views) -> dict[str, np.ndarray]:
    """Each image's digest, and its fingerprint.

    A fingerprint is a thumbnail's contrast, then a random projection of it. That keeps distances
    between images, and too little to rebuild one.
    """
    pixels = views["pixels"]
    n, height, width, _ = pixels.shape
    hashed = [
        np.ascontiguousarray(views[k], np.float32) for k in ("pixels", "detail") if k in views
    ]
    digests = [sum(xxhash.xxh3_64_intdigest(v[i].data) for v in hashed) % 2**63 for i in range(n)]
    small = resize(hashed[0], *working_size(height, width, 16)).reshape(n, -1).clip(-1e15, 1e15)
    fingerprints = np.column_stack([small.std(1), project(small, _projection(small.shape[1]))])
    return {"digest": np.array(digests, np.int64), "fingerprint": fingerprints}


@lru_cache(maxsize=8)
def _projection(size: int) -> np.ndarray:
    """Signs from a hash, so that saved fingerprints outlive any change to NumPy's generators."""
    bits = np.array([xxhash.xxh3_64_intdigest(b"%d" % i) for i in range(size)], "<u8")
    signs = np.unpackbits(bits.view(np.uint8).reshape(size, 8), axis=1)[:, :FINGERPRINT] * 2.0 - 1
    return np.ascontiguousarray(signs / np.sqrt(size * FINGERPRINT), np.float32)


class Position(NamedTuple):
    """Where a stream stands: its last counted frame, and its run of identical frames."""

    anchor: np.ndarray = np.full(FINGERPRINT + 1, np.inf, np.float32)
    digest: int = -1
    run: int = 0


@dataclass(frozen=True)
class Scenes:
    """The reference's scale of likeness.

    A frame continues a scene if it lies within `near` of the scene's first frame. `near` shrinks for
    frames with less than the usual `contrast`, so that a dark or washed-out feed keeps its weight.
    A feed is frozen after `frozen_run` identical frames, unless the reference `repeats` that frame.
    """

    near: float
    contrast: float
    frozen_run: int
    repeats: np.ndarray

    @classmethod
    def fit(cls, identities: Signals, classes: int, seed: int) -> Scenes:
        prints, n = identities["fingerprint"].astype(float), len(identities)
        # Pairs lie far apart in the order, so that few are from one scene.
        lag = max(n // 20, min(50, n // 4), 1)
        rng = np.random.default_rng(seed)
        first = rng.integers(n, size=20_000)
        second = (first + rng.integers(lag, n - lag + 1, size=len(first))) % n
        apart = np.linalg.norm(prints[first, 1:] - prints[second, 1:], axis=1)
        near = min(0.3 * np.median(apart), 0.5 * np.quantile(apart, 0.01))
        near = max(
            near,
            _held_scale(np.linalg.norm(np.diff(prints[:, 1:], axis=0), axis=1), apart, classes),
        )
        digests, counts = np.unique(identities["digest"], return_counts=True)
        longest = _runs(identities["digest"], -1, 0).max()
        frozen_run = max(FROZEN_RUN, 3 * int(longest))
        return cls(float(near), float(np.median(prints[:, 0])), frozen_run, digests[counts > 1])

    def follow(
        self, signals: Signals, position: Position
    ) -> tuple[np.ndarray, np.ndarray, Position]:
        """Whether each frame starts a scene, and how long it has been frozen; and the new position."""
        digests, anchor = signals["digest"], position.anchor.copy()
        starts = _starts(signals["fingerprint"], anchor, self.near, max(self.contrast, 1e-30))
        runs = _runs(digests, position.digest, position.run)
        frozen = np.where(runs >= self.frozen_run, runs, 0)
        if frozen.any():
            frozen[np.isin(digests, self.repeats)] = 0
        return starts, frozen, Position(anchor, int(digests[-1]), int(runs[-1]))

    def units(self, signals: Signals, groups: np.ndarray | None) -> Units:
        """Join the frames of each scene, and the images of each group (given as codes)."""
        starts, frozen, _ = self.follow(signals, Position())
        unit, counted = np.cumsum(starts) - 1, np.flatnonzero(starts)
        if groups is not None:
            size = len(counted) + groups.max() + 1
            links = coo_array((np.ones(len(unit)), (unit, len(counted) + groups)), (size, size))
            unit = np.unique(
                connected_components(links, directed=False)[1][unit], return_inverse=True
            )[1]
            # The smallest digest is a random member, whatever the order within the group.
            order = np.lexsort((signals["digest"], unit))
            counted = order[np.unique(unit[order], return_index=True)[1]]
        return Units(unit, counted, bool(frozen.any()))


def _held_scale(steps: np.ndarray, apart: np.ndarray, classes: int) -> float:
    """A scale for video whose scenes are long or recur, so that even random pairs are often alike.

    It is 0 unless alike frames follow each other far more often than chance would have them, and
    something other than an order by class explains that.
    """
    alike = 0.3 * np.quantile(apart, 0.9)
    cuts = steps >= alike
    if not len(steps) or cuts.mean() >= 0.5 * (apart >= alike).mean() or cuts.sum() < 2 * classes:
        return 0.0
    if cuts.sum() + 1 < FEWEST_SCENES:
        caution(
            f"The reference is {cuts.sum() + 1} runs of near-identical images. They are taken as separate "
            "parts sorted by kind. If they are held scenes, clean batches will alarm: record more scenes."
        )
        return 0.0
    return float(np.clip(3 * np.median(steps[~cuts]), 0.01 * alike, alike))


class Units(NamedTuple):
    """Each image's unit of evidence, and for each unit the image that stands for it."""

    of_image: np.ndarray
    counted: np.ndarray
    frozen: bool


@njit(cache=True, nogil=True)
def _starts(prints: np.ndarray, anchor: np.ndarray, near: float, contrast: float) -> np.ndarray:
    starts = np.empty(len(prints), np.bool_)
    for k in range(len(prints)):
        apart = 0.0
        for j in range(1, len(anchor)):
            apart += (np.float64(prints[k, j]) - anchor[j]) ** 2
        starts[k] = not np.sqrt(apart) < near * min(prints[k, 0] / contrast, 1.0)
        if starts[k]:
            anchor[:] = prints[k]
    return starts


@njit(cache=True, nogil=True)
def _runs(digests: np.ndarray, last: int, run: int) -> np.ndarray:
    runs = np.empty(len(digests), np.int64)
    for k in range(len(digests)):
        runs[k] = run = run + 1 if digests[k] == last else 1
        last = digests[k]
    return runs
