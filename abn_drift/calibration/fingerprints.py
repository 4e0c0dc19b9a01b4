"""Finds cuts, scenes and near copies by the distances between images' fingerprints.

A fingerprint is a row from `signals.identity.identify`: the standard deviation of the image's thumbnail,
and then some random projections of it. Distances are between those projections, in the pixels' units.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from ..table import Table

# A reference with fewer scenes or distinct pictures than this shows a few kinds of thing, not video.
FEWEST_SCENES = 8
# Two frames are alike within this share of a typical distance between unrelated ones.
ALIKE = 0.3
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


def random_distances(fingerprints: np.ndarray, seed: int) -> np.ndarray:
    """Return the distances of random pairs that lie far apart in the order, so few share a scene."""
    n = len(fingerprints)
    rng = np.random.default_rng(seed)
    # A twentieth of the images, and at least 50 unless that is over a quarter of them.
    least_lag = max(n // 20, min(50, n // 4), 1)
    first = rng.integers(n, size=_RANDOM_PAIRS)
    second = (first + rng.integers(least_lag, n - least_lag + 1, size=_RANDOM_PAIRS)) % n
    return np.linalg.norm(fingerprints[first, 1:] - fingerprints[second, 1:], axis=1)


def find_cuts(fingerprints: np.ndarray, unrelated: np.ndarray) -> tuple[np.ndarray, float]:
    """Find where scenes change, in a way that holds even if random pairs are often of one scene.

    `unrelated` holds the `random_distances`.

    Returns
    -------
    is_cut : bool ndarray of shape (n - 1,)
        Whether the next frame starts a scene. There are no cuts unless alike frames follow each other
        far more often than they would in a random order.
    scene_radius : float
        A distance within which the frames of one scene lie, or 0 if there are no scenes.
    """
    steps = np.linalg.norm(np.diff(fingerprints[:, 1:], axis=0), axis=1)
    least_cut = ALIKE * np.quantile(unrelated, _UNRELATED_QUANTILE)
    is_cut = steps >= least_cut
    if is_cut.mean() >= _CUT_RATE * (unrelated >= least_cut).mean():
        return np.zeros_like(is_cut), 0.0
    radius = _STEPS_IN_RADIUS * np.median(steps[~is_cut])
    return is_cut, float(np.clip(radius, _LEAST_RADIUS_SHARE * least_cut, least_cut))


def few_kinds(identities: Table, seed: int) -> np.ndarray | None:
    """Find out whether the images are a few runs of near-identical ones, too few to be video.

    If they are, it returns each image's run, numbered from 0, with shape (n,). Otherwise it is None.
    """
    fingerprints = identities["fingerprint"].astype(float)
    is_cut, _ = find_cuts(fingerprints, random_distances(fingerprints, seed))
    n_runs = is_cut.sum() + 1
    if 1 < n_runs < FEWEST_SCENES:
        return np.concatenate([[0], np.cumsum(is_cut)])
    return None


@njit(cache=True, nogil=True)
def scene_starts(
    fingerprints: np.ndarray, anchor: np.ndarray, near: float, usual_spread: float
) -> np.ndarray:
    """Return whether each frame starts a scene, by lying far from the first frame of the present one.

    `anchor` is that frame's fingerprint, and is updated in place.
    """
    starts = np.empty(len(fingerprints), np.bool_)
    for frame in range(len(fingerprints)):
        squared_distance = 0.0
        for j in range(1, len(anchor)):
            squared_distance += (np.float64(fingerprints[frame, j]) - anchor[j]) ** 2
        radius = near * min(fingerprints[frame, 0] / max(usual_spread, _LEAST_SPREAD), 1.0)
        is_near = np.sqrt(squared_distance) < radius
        starts[frame] = not is_near
        if not is_near:
            anchor[:] = fingerprints[frame]
    return starts


def near_copies(fingerprints: np.ndarray, radius: float, usual_spread: float) -> np.ndarray:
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
