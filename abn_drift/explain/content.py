"""What has arrived in a batch: its unfamiliar images in groups, their strange places, and which to label."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..diagnosis.novelty import is_unfamiliar
from ..images.labels import UNKNOWN
from ..reference.reference import INDEX
from ..signals.families import NOVELTY, content_of
from ..signals.memory import GIST, STRANGE_PATCHES, STRANGE_PLACES
from ..signals.patches import IMAGE, KINDS
from ..stats.clusters import cluster
from ..stats.neighbours import squared_distances
from ..table import Table
from ..validation import is_count, require

_N_NEAREST = 3  # Each cluster names this many of the reference's images.
# An image is worth labelling in full only if it lies this far from all that were picked, as a share of the
# usual distance between two of the batch's. A near copy of one is worth next to nothing.
_DISTINCT = 0.5


class Cluster(NamedTuple):
    """A group of unfamiliar images that are alike.

    Attributes
    ----------
    indices : list of int
        Those of its images in the batch, the strangest first.
    nearest : list of int
        Those of up to three images in `x_ref` that look most like them.
    """

    indices: list[int]
    nearest: list[int]


@dataclass(frozen=True)
class Content:
    """The content of a batch of n images. Each result is worked out when it is first needed.

    Attributes
    ----------
    scaled : Table
        The batch's signals.
    rows : Table
        The reference's `unseen_rows`.
    strangeness : ndarray of shape (n,)
        How strange each image is, in the way that the batch differs. It is 0 for a usual image.
    rises : ndarray
        How much each kind of novelty has risen in the batch. It is empty if novelty is not measured.
    """

    scaled: Table
    rows: Table
    strangeness: np.ndarray
    rises: np.ndarray

    @cached_property
    def is_unfamiliar(self) -> np.ndarray:
        """Whether each image is unfamiliar. None is, if novelty is not measured."""
        if NOVELTY.name not in self.scaled:
            return np.zeros(len(self.scaled), bool)
        return is_unfamiliar(self.scaled, self.rows)

    @cached_property
    def clusters(self) -> list[Cluster]:
        """The unfamiliar images, grouped by what is strange in them, the largest group first."""
        strangest_first = np.argsort(-self.strangeness, kind="stable")
        members = strangest_first[self.is_unfamiliar[strangest_first]]
        if not len(members):
            return []
        # An image has a strangest patch of each kind, and a kind counts as far as its novelty has risen.
        patches = self.scaled[STRANGE_PATCHES][members] * np.logaddexp(0, self.rises)[:, None]
        groups = cluster(patches.reshape(len(members), -1))
        parts = [members[groups == group] for group in np.unique(groups)]
        return [Cluster(part.tolist(), self._nearest_to(part)) for part in parts]

    def strange_place(self, index: int) -> tuple[float, float] | None:
        """Return how far down and right an unfamiliar image is strangest, in fractions of the frame.

        It is None for a familiar image, and for one that is strange only as a whole.
        """
        if not self.is_unfamiliar[index]:
            return None
        novelty = NOVELTY.of(self.scaled)[index]
        of_patches = np.where(np.array(KINDS[: len(novelty)]) == IMAGE, -np.inf, novelty)
        if of_patches.max() < 1:  # On the scale of novelty, 1 is the reference's 95th percentile.
            return None
        down, right = self.scaled[STRANGE_PLACES][index, of_patches.argmax()].tolist()
        return down, right

    def to_retrain(self, k: int) -> list[int]:
        """Pick `k` images in turn, each the strangest after a discount for being like an earlier pick."""
        require(is_count(k), "k to be a whole number of 1 or more", k)
        features = self.scaled[GIST] if GIST in self.scaled else content_of(self.scaled)
        points = features.astype(float)
        usual_distance = np.sqrt(2 * points.var(0).sum()) + 1e-12
        value = np.logaddexp(0, self.strangeness)
        distinctness = np.ones(len(points))
        picks = []
        for _ in range(min(k, len(points))):
            pick = int(np.argmax(value * distinctness))
            picks.append(pick)
            distances = np.linalg.norm(points - points[pick], axis=1)
            distinctness = np.minimum(distinctness, distances / (_DISTINCT * usual_distance))
            distinctness[pick] = -np.inf
        return picks

    def _nearest_to(self, members: np.ndarray) -> list[int]:
        """Return the indices in `x_ref` of the images that lie nearest to the centre of a cluster."""
        rows = self.rows.only([INDEX, GIST]).take(self.rows[INDEX] != UNKNOWN)
        centre = self.scaled[GIST][members].mean(0, np.float64, keepdims=True)
        (distances,) = squared_distances(centre, rows[GIST].astype(float))
        return rows[INDEX][np.argsort(distances)[:_N_NEAREST]].tolist()
