"""Finds which images repeat each other, and whether a feed is frozen.

The exact tests assume independent images. So images that repeat each other are joined into one
independent *unit*, which counts once: the frames of a *scene* that a video holds, the images of a
group that the user states, and the copies of one picture.

Everything here works on the columns of `signals.identity.identify`. A distance is one between the
projections in two fingerprints, in the units of the pixels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba import njit

from ..images.labels import UNKNOWN
from ..signals.identity import FINGERPRINT, TILES
from ..table import Table

FROZEN = "frozen"  # What fires, in place of a family, when the picture has stopped changing.

# A feed is frozen after this many identical frames, and after no fewer than the margin times as many
# as the reference itself shows.
FROZEN_RUN = 5
_FROZEN_MARGIN = 3
# A decoder that is stuck may show the frames in its buffer in turn. A loop of up to so many stands still.
_LONGEST_LOOP = 4
# Frames count as identical if this share of their tiles with any detail is. A ticking clock changes
# far less than the other quarter. The identical tiles must be at least as many as one row has.
_STILL_TILES = 0.75
_FEWEST_STILL_TILES = TILES
# Copies or still frames that make up less than this share of a reference are accidents.
_RARE = 0.02

# A reference with fewer scenes or distinct pictures than this shows a few kinds of thing, not video.
FEWEST_SCENES = 8
# Images that are sorted by class have a cut for each class, so video must have this many times more.
_CUTS_PER_CLASS = 2
# Two frames are alike within this share of a typical distance between unrelated ones.
_ALIKE = 0.3
# They must also be within this share of the distance at a low quantile, so that images that all look
# alike, as on a production line, still count separately.
_SHARE_OF_CLOSEST = 0.5
_CLOSEST_QUANTILE = 0.01
# Copies are within this share of the distance at which frames are alike.
_COPY_SHARE = 0.4
# A frame with at most this share of the reference's median contrast is featureless.
_FEATURELESS_SHARE = 0.1

# The distances between unrelated frames are estimated from this many pairs.
_RANDOM_PAIRS = 20_000
# In a video of few scenes many random pairs are from one scene, so a typical distance between
# unrelated frames is taken at this quantile.
_UNRELATED_QUANTILE = 0.9
# Images are in scenes only if neighbours differ less than this share as often as random pairs do.
_CUT_RATE = 0.5
# A scene's radius is this many times the median step within scenes. Where most steps are 0, it is the
# following share of the step that makes a cut.
_STEPS_IN_RADIUS = 3
_LEAST_RADIUS_SHARE = 0.01
# It keeps a division by the spread of a blank reference finite.
_LEAST_SPREAD = 1e-30


class Position(NamedTuple):
    """What `Scenes.follow` must remember of a stream. The default is the start of one.

    Attributes
    ----------
    anchor : ndarray of shape (1 + FINGERPRINT,)
        The fingerprint of the first frame of the present scene.
    digest : int
        The digest of the last frame.
    run : int
        For how many frames, up to and including the last, the picture has stood still.
    tiles : ndarray of shape (TILES**2,)
        The hashes of the last frame's tiles.
    earlier : ndarray of shape (_LONGEST_LOOP - 1,)
        The digests of the frames before the last, the latest first.
    """

    anchor: np.ndarray = np.full(FINGERPRINT + 1, np.inf, np.float32)
    digest: int = -1
    run: int = 0
    tiles: np.ndarray = np.zeros(TILES**2, np.uint8)
    earlier: np.ndarray = np.full(_LONGEST_LOOP - 1, -1, np.int64)

    def after(self, signals: Table, runs: np.ndarray, anchor: np.ndarray) -> Position:
        """Return the position after further frames, given their `still_runs` and the new anchor."""
        latest = np.concatenate(
            [signals["digest"][::-1][:_LONGEST_LOOP], [self.digest], self.earlier]
        )
        tiles = signals["tiles"][-1].copy()
        return Position(anchor, int(latest[0]), int(runs[-1]), tiles, latest[1:_LONGEST_LOOP])


class Units(NamedTuple):
    """A division of images into independent units.

    Attributes
    ----------
    of_image : ndarray of shape (n,)
        The unit that each image belongs to, numbered from 0.
    counted : ndarray of shape (n_units,)
        The index of the one image that represents each unit.
    frozen : bool
        Whether the feed was frozen at any of the images.
    """

    of_image: np.ndarray
    representatives: np.ndarray
    frozen: bool = False


@dataclass(frozen=True)
class Scenes:
    """The limits, learnt from a reference, within which images repeat each other.

    Attributes
    ----------
    near : float
        A frame continues a scene if it lies within this distance of the scene's first frame.
    spread : float
        The median standard deviation of the reference's thumbnails. `near` and `copy_radius` shrink
        in proportion for a frame with less, so that a dark or washed-out feed is not one long scene.
    featureless : float
        A frame with no more contrast than this always starts a scene, and is never a copy.
    copy_radius : float or None
        Images within this distance are copies. It is None where the reference is only a few pictures
        over and over. Those are then common pictures, and count each time.
    has_copies : bool
        Whether the reference has copies apart from its scenes. Only then are batches searched for them.
    frozen_run : int
        A feed is frozen after this many identical frames.
    by_tiles : bool
        Whether frames count as identical if they differ only in a small part, such as a clock. It is
        False where the reference's own frames do that, as a codec's often do.
    repeats, repeat_counts : ndarray of shape (n_repeats,)
        The sorted digests that the reference holds more than once, and how often it holds each. Such
        a frame must stand for longer before the feed is frozen.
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
        """Learn the limits from a reference's images in their order, which have so many `classes`."""
        fingerprints = identities["fingerprint"].astype(float)
        unrelated = _random_distances(fingerprints, seed)
        alike = min(
            _ALIKE * np.median(unrelated),
            _SHARE_OF_CLOSEST * np.quantile(unrelated, _CLOSEST_QUANTILE),
        )
        is_cut, scene_radius = _cuts(fingerprints, unrelated)
        is_video = is_cut.sum() >= max(_CUTS_PER_CLASS * classes, FEWEST_SCENES - 1)
        frozen_run, by_tiles = _frozen_rule(identities)
        digests, counts = np.unique(identities["digest"], return_counts=True)
        scenes = cls(
            near=float(max(alike, scene_radius) if is_video else alike),
            spread=float(np.median(fingerprints[:, 0])),
            featureless=_FEATURELESS_SHARE * float(np.median(identities["contrast"])),
            copy_radius=_COPY_SHARE * float(alike),
            has_copies=False,
            frozen_run=frozen_run,
            by_tiles=by_tiles,
            repeats=digests[counts > 1],
            repeat_counts=counts[counts > 1],
        )
        return scenes._with_copy_rule(identities)

    def _with_copy_rule(self, identities: Table) -> Scenes:
        """Settle `copy_radius` and `has_copies`, by the copies that the other limits find."""
        is_copy = self.originals(identities) != np.arange(len(identities))
        if np.count_nonzero(~is_copy) < FEWEST_SCENES:
            return replace(self, copy_radius=None)
        starts_scene, _, _ = self.follow(identities, Position())
        recurs_later = is_copy & starts_scene
        return replace(self, has_copies=bool(recurs_later.mean() >= _RARE))

    def is_featureless(self, signals: Table) -> np.ndarray:
        """Return whether each frame is all but blank, with shape (n,)."""
        return signals["contrast"] <= self.featureless

    def follow(self, signals: Table, position: Position) -> tuple[np.ndarray, np.ndarray, Position]:
        """Follow a stream through its next n frames, from the `position` after the earlier ones.

        Returns
        -------
        starts_scene : bool ndarray of shape (n,)
        frozen_for : ndarray of shape (n,)
            For how many frames the picture has stood still, where the feed is frozen, and else 0.
        position : Position
            That after the last frame.
        """
        digests = signals["digest"]
        anchor = position.anchor.copy()
        spread = max(self.spread, _LEAST_SPREAD)
        starts_scene = _scene_starts(signals["fingerprint"], anchor, self.near, spread)
        starts_scene |= self.is_featureless(signals)

        runs = still_runs(signals, position, self.by_tiles, in_loops=self.copy_radius is not None)
        is_frozen = runs >= self.frozen_run
        if is_frozen.any():
            is_frozen &= runs >= _FROZEN_MARGIN * self._times_repeated(digests)
        return starts_scene, np.where(is_frozen, runs, 0), position.after(signals, runs, anchor)

    def _times_repeated(self, digests: np.ndarray) -> np.ndarray:
        """Return how often the reference holds each frame, or 0 if it does not repeat it."""
        if not len(self.repeats):
            return np.zeros(len(digests), int)
        places = np.searchsorted(self.repeats, digests).clip(max=len(self.repeats) - 1)
        return np.where(self.repeats[places] == digests, self.repeat_counts[places], 0)

    def numbers(self, signals: Table) -> np.ndarray:
        """Return each frame's scene, numbered from 0, with shape (n,)."""
        starts_scene, _, _ = self.follow(signals, Position())
        return np.cumsum(starts_scene) - 1

    def originals(self, signals: Table) -> np.ndarray:
        """Return the index of the image that each is a copy of, or else its own, with shape (n,)."""
        originals = np.arange(len(signals))
        if self.copy_radius is None:
            return originals
        candidates = np.flatnonzero(~self.is_featureless(signals))
        first_identical = candidates[_first_equal(signals["digest"][candidates])]
        distinct = np.unique(first_identical)
        if self.copy_radius > 0 and len(distinct) > 1:
            fingerprints = signals["fingerprint"][distinct]
            originals[distinct] = distinct[
                _near_copies(fingerprints, self.copy_radius, self.spread)
            ]
        originals[candidates] = originals[first_identical]
        return originals

    def units(self, signals: Table, copies: bool = False) -> Units:
        """Divide images, in their order, into independent units.

        The frames of a scene are joined, and so are the images of a stated group. Copies are joined
        if `copies` is True, or if the reference has some.
        """
        starts_scene, frozen_for, _ = self.follow(signals, Position())
        scene = np.cumsum(starts_scene) - 1
        is_frozen = bool(frozen_for.any())

        # Each of these gives, for every image, a scene that is in one unit with the image's own.
        links = []
        if signals["group"][0] != UNKNOWN:
            links.append(scene[_first_equal(signals["group"])])
        if copies or self.has_copies:
            scene_of_original = scene[self.originals(signals)]
            if (scene_of_original != scene).any():
                links.append(scene_of_original)
        if not links:
            return Units(scene, np.flatnonzero(starts_scene), is_frozen)

        unit = _joined(scene, links)
        # The image with the smallest digest is a random member, whatever the order within the unit.
        order = np.lexsort((signals["digest"], unit))
        _, firsts = np.unique(unit[order], return_index=True)
        return Units(unit, order[firsts], is_frozen)


def few_kinds(identities: Table, seed: int) -> np.ndarray | None:
    """Find out whether the images are a few runs of near-identical ones, too few to be video.

    If they are, it returns each image's run, numbered from 0, with shape (n,). Otherwise it is None.
    """
    fingerprints = identities["fingerprint"].astype(float)
    is_cut, _ = _cuts(fingerprints, _random_distances(fingerprints, seed))
    n_runs = is_cut.sum() + 1
    if 1 < n_runs < FEWEST_SCENES:
        return np.concatenate([[0], np.cumsum(is_cut)])
    return None


def _first_equal(values: np.ndarray) -> np.ndarray:
    """Return, for each value, the index at which it first occurs."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return firsts[inverse]


def _joined(scene: np.ndarray, links: list[np.ndarray]) -> np.ndarray:
    """Return each image's unit: its scene's connected component, in the graph of the links."""
    from scipy.sparse import coo_array, csgraph

    n_scenes = scene[-1] + 1
    sources = np.tile(scene, len(links))
    targets = np.concatenate(links)
    graph = coo_array((np.ones(len(sources)), (sources, targets)), (n_scenes, n_scenes))
    _, unit_of_scene = csgraph.connected_components(graph, directed=False)
    return unit_of_scene[scene]


def _near_copies(fingerprints: np.ndarray, radius: float, usual_spread: float) -> np.ndarray:
    """Return the index of each fingerprint's original.

    In order, each image that is not yet a copy claims all unclaimed images within its radius.
    """
    from scipy.spatial import KDTree

    spreads, points = fingerprints[:, 0], fingerprints[:, 1:]
    radii = radius * np.minimum(spreads / max(usual_spread, _LEAST_SPREAD), 1)
    tree = KDTree(points)
    # The nearest point to each is itself, so the second nearest is asked for.
    distances, _ = tree.query(points, k=[2], distance_upper_bound=radius)

    originals = np.arange(len(points))
    is_claimed = np.zeros(len(points), bool)
    for i in np.flatnonzero(distances[:, 0] < radii):
        if is_claimed[i]:
            continue
        neighbours = np.array(tree.query_ball_point(points[i], radii[i]))
        originals[neighbours[~is_claimed[neighbours]]] = i
        is_claimed[neighbours] = True
    return originals


def _random_distances(fingerprints: np.ndarray, seed: int) -> np.ndarray:
    """Return the distances of random pairs that lie far apart in the order, so few share a scene."""
    n = len(fingerprints)
    rng = np.random.default_rng(seed)
    # A twentieth of the images, and at least 50 unless that is over a quarter of them.
    least_lag = max(n // 20, min(50, n // 4), 1)
    first = rng.integers(n, size=_RANDOM_PAIRS)
    second = (first + rng.integers(least_lag, n - least_lag + 1, size=_RANDOM_PAIRS)) % n
    return np.linalg.norm(fingerprints[first, 1:] - fingerprints[second, 1:], axis=1)


def _cuts(fingerprints: np.ndarray, unrelated: np.ndarray) -> tuple[np.ndarray, float]:
    """Find where scenes change, in a way that holds even if random pairs are often of one scene.

    `unrelated` holds the `_random_distances`.

    Returns
    -------
    is_cut : bool ndarray of shape (n - 1,)
        Whether the next frame starts a scene. There are no cuts unless alike frames follow each other
        far more often than they would in a random order.
    scene_radius : float
        A distance within which the frames of one scene lie, or 0 if there are no scenes.
    """
    steps = np.linalg.norm(np.diff(fingerprints[:, 1:], axis=0), axis=1)
    least_cut = _ALIKE * np.quantile(unrelated, _UNRELATED_QUANTILE)
    is_cut = steps >= least_cut
    if is_cut.mean() >= _CUT_RATE * (unrelated >= least_cut).mean():
        return np.zeros_like(is_cut), 0.0
    radius = _STEPS_IN_RADIUS * np.median(steps[~is_cut])
    return is_cut, float(np.clip(radius, _LEAST_RADIUS_SHARE * least_cut, least_cut))


def _frozen_rule(identities: Table) -> tuple[int, bool]:
    """Return a `frozen_run` and a `by_tiles` under which the reference itself is far from frozen."""
    exact_runs = still_runs(identities, Position(), by_tiles=False, in_loops=False)
    tile_runs = still_runs(identities, Position(), by_tiles=True, in_loops=False)
    by_tiles = bool(np.mean(tile_runs > exact_runs) < _RARE)
    runs = tile_runs if by_tiles else exact_runs
    return max(FROZEN_RUN, _FROZEN_MARGIN * int(runs.max())), by_tiles


@njit(cache=True, nogil=True)
def _scene_starts(
    fingerprints: np.ndarray, anchor: np.ndarray, near: float, usual_spread: float
) -> np.ndarray:
    """Return whether each frame is far from `anchor`. One that is becomes the anchor, in place."""
    starts = np.empty(len(fingerprints), np.bool_)
    for frame in range(len(fingerprints)):
        squared_distance = 0.0
        for j in range(1, len(anchor)):
            squared_distance += (np.float64(fingerprints[frame, j]) - anchor[j]) ** 2
        radius = near * min(fingerprints[frame, 0] / usual_spread, 1.0)
        is_near = np.sqrt(squared_distance) < radius
        starts[frame] = not is_near
        if not is_near:
            anchor[:] = fingerprints[frame]
    return starts


def still_runs(
    signals: Table, position: Position, by_tiles: bool, in_loops: bool = True
) -> np.ndarray:
    """Return, at each frame, for how many frames the picture has stood still. A new picture has 1.

    With `in_loops`, a frame that repeats any of the last few stands still too.
    """
    digests = np.concatenate([position.earlier[::-1], [position.digest], signals["digest"]])
    is_repeat = np.zeros(len(signals), bool)
    for lag in range(1, _LONGEST_LOOP + 1 if in_loops else 2):
        is_repeat |= signals["digest"] == digests[_LONGEST_LOOP - lag : -lag]
    return _count_still(is_repeat, signals["tiles"], position.tiles, position.run, by_tiles)


@njit(cache=True, nogil=True)
def _count_still(
    is_repeat: np.ndarray,
    tiles: np.ndarray,
    last_tiles: np.ndarray,
    run: int,
    by_tiles: bool,
) -> np.ndarray:
    runs = np.empty(len(tiles), np.int64)
    previous_tiles = last_tiles.copy()
    for frame in range(len(tiles)):
        is_still = is_repeat[frame]
        if by_tiles and not is_still:
            is_still = _tiles_agree(tiles[frame], previous_tiles)
        run = run + 1 if is_still else 1
        runs[frame] = run
        previous_tiles[:] = tiles[frame]
    return runs


@njit(cache=True, nogil=True, inline="always")
def _tiles_agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two frames differ in only a small part. Tiles blank in both do not count."""
    n_detailed = 0
    n_same = 0
    for i in range(len(first)):
        if first[i] > 0 or second[i] > 0:
            n_detailed += 1
            if first[i] == second[i]:
                n_same += 1
    return n_same >= max(_STILL_TILES * n_detailed, _FEWEST_STILL_TILES)
