"""Finds which images repeat each other, and whether a feed is frozen.

The exact tests assume independent images. So images that repeat each other are joined into one
independent *unit*, which counts once: the frames of a *scene* that a video holds, the images of a
group that the user states, and the copies of one picture.

Everything here works on the columns of `signals.identity.identify`. `fingerprints` measures how far
apart images lie, and `frozen` for how long a picture has stood still.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..images.labels import UNKNOWN
from ..table import Table
from .fingerprints import (
    ALIKE,
    FEWEST_SCENES,
    find_cuts,
    near_copies,
    random_distances,
    scene_starts,
)
from .frozen import FROZEN_MARGIN, Position, fit_frozen_rule, still_runs

# Copies that make up less than this share of a reference are accidents.
_RARE_COPIES = 0.02
# Images that are sorted by class have a cut for each class, so video must have this many times more.
_CUTS_PER_CLASS = 2
# Frames that are alike must also lie within this share of the distance between unrelated ones at a low
# quantile. So images that all look alike, as on a production line, still count separately.
_SHARE_OF_CLOSEST = 0.5
_CLOSEST_QUANTILE = 0.01
# Copies are within this share of the distance at which frames are alike.
_COPY_SHARE = 0.4
# A frame with at most this share of the reference's median contrast is featureless.
_FEATURELESS_SHARE = 0.1


class Units(NamedTuple):
    """A division of images into independent units.

    Attributes
    ----------
    of_image : ndarray of shape (n,)
        The unit that each image belongs to, numbered from 0.
    representatives : ndarray of shape (n_units,)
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
        """Learn the limits from a reference's images in their order, given their number of `classes`."""
        fingerprints = identities["fingerprint"].astype(float)
        unrelated = random_distances(fingerprints, seed)
        alike = min(
            ALIKE * np.median(unrelated),
            _SHARE_OF_CLOSEST * np.quantile(unrelated, _CLOSEST_QUANTILE),
        )
        is_cut, scene_radius = find_cuts(fingerprints, unrelated)
        is_video = is_cut.sum() >= max(_CUTS_PER_CLASS * classes, FEWEST_SCENES - 1)
        frozen_run, by_tiles = fit_frozen_rule(identities)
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
        return replace(self, has_copies=bool(recurs_later.mean() >= _RARE_COPIES))

    @property
    def has_few_pictures(self) -> bool:
        """Whether the reference is only a few pictures, over and over."""
        return self.copy_radius is None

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
        starts_scene = scene_starts(signals["fingerprint"], anchor, self.near, self.spread)
        starts_scene |= self.is_featureless(signals)

        runs = still_runs(signals, position, self.by_tiles, in_loops=not self.has_few_pictures)
        is_frozen = runs >= self.frozen_run
        if is_frozen.any():
            is_frozen &= runs >= FROZEN_MARGIN * self._times_repeated(digests)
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
            originals[distinct] = distinct[near_copies(fingerprints, self.copy_radius, self.spread)]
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
