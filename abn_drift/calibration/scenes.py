"""Which images are one draw (a held scene, a stated group, copies), and whether a feed is frozen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba import njit

from ..images.labels import UNKNOWN
from ..signals.identity import FINGERPRINT, TILES
from ..table import Table

FROZEN_RUN = 5
FEWEST_SCENES = 8
_STILL_TILES = 0.75  # A ticking clock changes far less than the other quarter of the picture.
_RARE = 0.02  # The share of a reference under which its copies or still frames are accidents.


class Position(NamedTuple):
    """Where a stream stands: its scene's first frame, its last frame, and how long that has stood."""

    anchor: np.ndarray = np.full(FINGERPRINT + 1, np.inf, np.float32)
    digest: int = -1
    run: int = 0
    tiles: np.ndarray = np.zeros(TILES**2, np.uint8)


class Draws(NamedTuple):
    """Each image's draw, and for each draw the image that stands for it."""

    of_image: np.ndarray
    counted: np.ndarray
    frozen: bool = False


@dataclass(frozen=True)
class Scenes:
    """How alike the reference's images are.

    A frame continues a scene if it lies within `near` of the scene's first frame. `near` shrinks for
    frames with less than the usual `spread`, so that a dark or washed-out feed keeps its weight, and
    a frame with a contrast under `featureless` is never held. Images within `copy_radius` are copies;
    they are looked for in batches only if the reference `has_copies`. There is no radius where the
    reference is only a few pictures over and over, which are then common ones and count each time.

    A feed is frozen after `frozen_run` identical frames, or more of one that the reference `repeats`.
    With `by_tiles`, frames may differ in a small part, such as a clock. That is off where the
    reference's frames do the same, as a codec's often do.
    """

    near: float
    spread: float
    featureless: float
    copy_radius: float | None
    has_copies: bool
    frozen_run: int
    by_tiles: bool
    repeats: np.ndarray
    repeat_counts: np.ndarray

    @classmethod
    def fit(cls, identities: Table, classes: int, seed: int) -> Scenes:
        prints, n = identities["fingerprint"].astype(float), len(identities)
        apart = _random_distances(prints, seed)
        near = min(0.3 * np.median(apart), 0.5 * np.quantile(apart, 0.01))
        cuts, held = _cuts(prints, apart)
        is_video = cuts.sum() >= max(2 * classes, FEWEST_SCENES - 1)
        digests, counts = np.unique(identities["digest"], return_counts=True)
        identical, still = (_runs(identities, Position(), by_tiles) for by_tiles in (False, True))
        by_tiles = bool(np.mean(still > identical) < _RARE)
        scenes = cls(
            near=float(max(near, held * is_video)),
            spread=float(np.median(prints[:, 0])),
            featureless=0.1 * float(np.median(identities["contrast"])),
            copy_radius=0.4 * float(near),
            has_copies=False,
            frozen_run=max(FROZEN_RUN, 3 * int((still if by_tiles else identical).max())),
            by_tiles=by_tiles,
            repeats=digests[counts > 1],
            repeat_counts=counts[counts > 1],
        )
        is_copy = scenes.originals(identities) != np.arange(n)
        if n - is_copy.sum() < FEWEST_SCENES:
            return replace(scenes, copy_radius=None)
        recurring = is_copy & scenes.follow(identities, Position())[0]
        return replace(scenes, has_copies=bool(recurring.mean() >= _RARE))

    def is_featureless(self, signals: Table) -> np.ndarray:
        return signals["contrast"] <= self.featureless

    def follow(self, signals: Table, position: Position) -> tuple[np.ndarray, np.ndarray, Position]:
        """Whether each frame starts a scene, and how long it has been frozen; and the new position."""
        digests, anchor = signals["digest"], position.anchor.copy()
        starts = _starts(signals["fingerprint"], anchor, self.near, max(self.spread, 1e-30))
        runs = _runs(signals, position, self.by_tiles)
        frozen = np.where(runs >= self.frozen_run, runs, 0)
        if frozen.any() and len(self.repeats):
            place = np.searchsorted(self.repeats, digests).clip(max=len(self.repeats) - 1)
            frozen[(self.repeats[place] == digests) & (runs < 3 * self.repeat_counts[place])] = 0
        after = Position(anchor, int(digests[-1]), int(runs[-1]), signals["tiles"][-1].copy())
        return starts | self.is_featureless(signals), frozen, after

    def numbers(self, signals: Table) -> np.ndarray:
        """Each frame's scene, from 0."""
        return np.cumsum(self.follow(signals, Position())[0]) - 1

    def originals(self, signals: Table) -> np.ndarray:
        """For each image, the first that it is a copy of, or itself. A featureless frame is no copy."""
        original = np.arange(len(signals))
        if self.copy_radius is None:
            return original
        pictured = np.flatnonzero(~self.is_featureless(signals))
        _, first, same = np.unique(signals["digest"][pictured], True, True)
        distinct = np.sort(pictured[first])
        if self.copy_radius and len(distinct) > 1:
            from scipy.spatial import KDTree

            spreads, prints = np.split(signals["fingerprint"][distinct], [1], axis=1)
            radii = self.copy_radius * np.minimum(spreads[:, 0] / max(self.spread, 1e-30), 1)
            tree, free = KDTree(prints), np.ones(len(distinct), bool)
            nearest = tree.query(prints, [2], distance_upper_bound=self.copy_radius)[0][:, 0]
            for i in np.flatnonzero(nearest < radii):
                if free[i]:
                    copies = np.array(tree.query_ball_point(prints[i], radii[i]))
                    original[distinct[copies[free[copies]]]], free[copies] = distinct[i], False
        original[pictured] = original[pictured[first[same]]]
        return original

    def draws(self, signals: Table, copies: bool = False) -> Draws:
        """Join the frames of each scene, and the images of each group; with `copies`, those too."""
        starts, frozen, _ = self.follow(signals, Position())
        scene, counted = np.cumsum(starts) - 1, np.flatnonzero(starts)
        links = []
        if signals["group"][0] != UNKNOWN:
            _, first, group = np.unique(signals["group"], True, True)
            links.append(scene[first[group]])
        if copies or self.has_copies:
            twins = scene[self.originals(signals)]
            links += [twins] * bool((twins != scene).any())
        if not links:
            return Draws(scene, counted, bool(frozen.any()))
        from scipy.sparse import coo_array, csgraph

        pairs = np.tile(scene, len(links)), np.concatenate(links)
        graph = coo_array((np.ones(len(pairs[0])), pairs), (len(counted), len(counted)))
        draw = csgraph.connected_components(graph, directed=False)[1][scene]
        # The smallest digest is a random member, whatever the order within the draw.
        order = np.lexsort((signals["digest"], draw))
        return Draws(draw, order[np.unique(draw[order], return_index=True)[1]], bool(frozen.any()))


def few_kinds(identities: Table, seed: int) -> np.ndarray | None:
    """Each image's run, if they are a few runs of near-identical images, too few to be video."""
    prints = identities["fingerprint"].astype(float)
    cuts = _cuts(prints, _random_distances(prints, seed))[0]
    return np.cumsum([0, *cuts]) if 1 < cuts.sum() + 1 < FEWEST_SCENES else None


def _random_distances(prints: np.ndarray, seed: int) -> np.ndarray:
    """Between pairs that lie far apart in the order, so that few are from one scene."""
    n, rng = len(prints), np.random.default_rng(seed)
    lag = max(n // 20, min(50, n // 4), 1)
    first = rng.integers(n, size=20_000)
    second = (first + rng.integers(lag, n - lag + 1, size=len(first))) % n
    return np.linalg.norm(prints[first, 1:] - prints[second, 1:], axis=1)


def _cuts(prints: np.ndarray, apart: np.ndarray) -> tuple[np.ndarray, float]:
    """Where scenes change, and a `near`, for video in which even random pairs are often alike.

    There are no cuts unless alike frames follow each other far more often than chance would have it.
    """
    steps = np.linalg.norm(np.diff(prints[:, 1:], axis=0), axis=1)
    alike = 0.3 * np.quantile(apart, 0.9)
    cuts = steps >= alike
    if cuts.mean() >= 0.5 * (apart >= alike).mean():
        return np.zeros_like(cuts), 0.0
    return cuts, float(np.clip(3 * np.median(steps[~cuts]), 0.01 * alike, alike))


@njit(cache=True, nogil=True)
def _starts(prints: np.ndarray, anchor: np.ndarray, near: float, spread: float) -> np.ndarray:
    starts = np.empty(len(prints), np.bool_)
    for k in range(len(prints)):
        apart = 0.0
        for j in range(1, len(anchor)):
            apart += (np.float64(prints[k, j]) - anchor[j]) ** 2
        starts[k] = not np.sqrt(apart) < near * min(prints[k, 0] / spread, 1.0)
        if starts[k]:
            anchor[:] = prints[k]
    return starts


def _runs(signals: Table, position: Position, by_tiles: bool) -> np.ndarray:
    """For how many frames the picture has stood still, at each frame."""
    return _standing(signals["digest"], signals["tiles"], *position[1:], by_tiles)


@njit(cache=True, nogil=True)
def _standing(
    digests: np.ndarray, tiles: np.ndarray, digest: int, run: int, last: np.ndarray, by_tiles: bool
) -> np.ndarray:
    runs, last = np.empty(len(digests), np.int64), last.copy()
    for k in range(len(digests)):
        pictured = same = 0
        for j in range(len(last)):
            pictured += tiles[k, j] > 0 or last[j] > 0
            same += tiles[k, j] == last[j] and last[j] > 0
        still = by_tiles and same >= max(_STILL_TILES * pictured, TILES)
        runs[k] = run = run + 1 if still or digests[k] == digest else 1
        digest, last[:] = digests[k], tiles[k]
    return runs
