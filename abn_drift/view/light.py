"""A fixed view in one kind of light, such as day or night, and how a frame differs from it cell by cell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..signals.matrices import cell_means
from .appearance import BRIGHTNESS, COLOUR, LIGHT, SATURATION, Appearance

EDGE_WEIGHT = 2  # How much the edges count beside brightness and colour, in telling lights apart.
GREY_SATURATION = -4.0  # A lower log saturation is that of a camera's night mode.

# A cell is a landmark if its edges match those of other frames by this much, where 1 is a perfect match
# of strong edges. The sky and water have none.
_LANDMARK = 0.1
# This is about three standard errors of that match, for one frame and a cell of one pixel.
_CHANCE_MATCH = 4
_GONE = 0.5  # A landmark is gone if less than this share of its edges is left.

# No level, detail or aspect is taken to vary by less than these, in log units.
_MIN_LEVEL_SPREAD = 0.05
_MIN_DETAIL_SPREAD = 0.15
_MIN_ASPECT_SPREAD = 0.05
# A cell stands out if it lies this many standard deviations from what the other cells predict of it.
_CHANGED = 3.0
# It has changed only if that is visible, so its level or its detail must also be off by these log units.
_VISIBLE_LEVEL = 0.15
_VISIBLE_DETAIL = 0.6
_LEAST_WEIGHT = 0.1  # The weight that a cell with no landmark has in a frame's exposure.

# This many numbers stand for a cell's new edges. They are too few to show a picture.
_PROJECTIONS = 8
# This is added to the energy of a cell's usual edges before dividing by it, since the sky has none.
_FAINT_PATTERN = 0.02


class Differences(NamedTuple):
    """How n frames differ from a light.

    Attributes
    ----------
    changed_cells : bool ndarray of shape (n, rows, columns)
        Whether a cell's level or detail is visibly off.
    replaced_cells : bool ndarray of shape (n, rows, columns)
        Whether a cell shows other sharp edges than it did.
    new_edges : ndarray of shape (n, rows, columns, n_projections)
        The result of `Light.new_edges`.
    deviations : ndarray of shape (n, len(ASPECTS))
        Each aspect's distance from its usual value, in standard deviations.
    """

    changed_cells: np.ndarray
    replaced_cells: np.ndarray
    new_edges: np.ndarray
    deviations: np.ndarray

    @classmethod
    def empty(cls, frames: Appearance) -> Differences:
        """Allocate the arrays for these frames, to be filled in."""
        cells = frames.levels.shape
        return cls(
            changed_cells=np.empty(cells, bool),
            replaced_cells=np.empty(cells, bool),
            new_edges=np.empty((*cells, _PROJECTIONS), np.float32),
            deviations=np.empty(frames.picture.shape, np.float32),
        )


@dataclass(frozen=True)
class Light:
    """The view in one kind of light. It holds means over frames, and how the frames vary about them.

    Attributes
    ----------
    edges : ndarray of shape (height, width)
        The mean sketch.
    strength : ndarray of shape (rows, columns)
        How well a new frame's edges usually match those, in each cell.
    picture, levels, detail : ndarray
        The medians of those parts of the `Appearance`.
    spreads : ndarray of shape (len(ASPECTS),)
        The standard deviation of each aspect of the picture.
    colour_whitening, level_whitening, detail_whitening : ndarray of shape (d, d)
        Each turns differences from the medians into standard deviations, and discounts those patterns
        that clouds and the sun's course make.
    """

    edges: np.ndarray
    strength: np.ndarray
    picture: np.ndarray
    levels: np.ndarray
    detail: np.ndarray
    spreads: np.ndarray
    colour_whitening: np.ndarray
    level_whitening: np.ndarray
    detail_whitening: np.ndarray

    @classmethod
    def fit(cls, frames: Appearance) -> Light:
        """Learn a light from its frames."""
        n = len(frames.edges)
        edges = frames.edges.mean(0)
        of_the_others = (n * edges - frames.edges) / max(n - 1, 1)
        products = cell_means(frames.edges * of_the_others, frames.levels.shape[1:])
        # Unrelated frames match by chance too, the more so the fewer they are and the smaller a cell is.
        strength = np.median(products, 0)
        pixels_per_cell = edges.size / strength.size
        strength[strength < _CHANCE_MATCH / (n * np.sqrt(pixels_per_cell))] = 0

        picture = np.median(frames.picture, 0)
        levels = np.median(frames.levels, 0)
        detail = np.median(frames.detail, 0)
        deviations = frames.picture - picture
        return cls(
            edges=edges,
            strength=strength,
            picture=picture,
            levels=levels,
            detail=detail,
            spreads=_robust_spread(deviations) + np.float32(_MIN_ASPECT_SPREAD),
            colour_whitening=_whitening(deviations[:, COLOUR], _MIN_ASPECT_SPREAD),
            level_whitening=_whitening(frames.levels - levels, _MIN_LEVEL_SPREAD),
            detail_whitening=_whitening(frames.detail - detail, _MIN_DETAIL_SPREAD),
        )

    def varying_like(self, other: Light) -> Light:
        """Return this light with the variation of another added, since few frames understate their own."""
        return replace(
            self,
            spreads=np.maximum(self.spreads, other.spreads),
            colour_whitening=_combined(
                self.colour_whitening, other.colour_whitening, _MIN_ASPECT_SPREAD
            ),
            level_whitening=_combined(
                self.level_whitening, other.level_whitening, _MIN_LEVEL_SPREAD
            ),
            detail_whitening=_combined(
                self.detail_whitening, other.detail_whitening, _MIN_DETAIL_SPREAD
            ),
        )

    @property
    def landmarks(self) -> np.ndarray:
        """A mask, of shape (rows, columns), of the cells that the view is recognised by."""
        landmarks = self.strength > _LANDMARK
        landmarks[[0, -1]] = False  # Captions lie in the top and the bottom row.
        return landmarks

    @property
    def is_grey(self) -> bool:
        """Whether the camera shows no colour in this light."""
        return bool(self.picture[SATURATION] < GREY_SATURATION)

    def distance(self, frames: Appearance) -> np.ndarray:
        """Return how unlike this light each frame is, but for a term that all lights share."""
        of_tone = np.square(frames.picture[:, LIGHT] - self.picture[LIGHT]).sum(1)
        products = frames.edges.reshape(len(of_tone), -1) @ self.edges.ravel() / self.edges.size
        return of_tone + EDGE_WEIGHT**2 * (np.square(self.edges).mean() - 2 * products)

    def kept(self, frames: Appearance) -> np.ndarray:
        """Return the share of its usual edges that each cell of each frame has kept."""
        products = cell_means(frames.edges * self.edges, self.strength.shape)
        return products / np.maximum(self.strength, _LANDMARK)

    def new_edges(self, frames: Appearance) -> np.ndarray:
        """Return the edges that the usual ones do not account for, as random projections of each cell.

        The result has the shape (n, rows, columns, _PROJECTIONS). The inner product of two frames' values
        estimates the energy of the new edges that both show.
        """
        grid = self.strength.shape
        usual_energy = cell_means(np.square(self.edges)[None], grid) + np.float32(_FAINT_PATTERN)
        usual_part = cell_means(frames.edges * self.edges, grid).clip(0) / usual_energy
        signs = _random_signs(self.edges.shape, grid)
        of_frames = np.stack([cell_means(frames.edges * each, grid) for each in signs], -1)
        of_usual = np.moveaxis(cell_means(self.edges * signs, grid), 0, -1)
        return of_frames - usual_part[..., None] * of_usual

    def differences(self, frames: Appearance) -> Differences:
        """Compare frames that were taken in this light with it."""
        levels = frames.levels - self.levels
        detail = frames.detail - self.detail
        kept = self.kept(frames)
        # A cover moves the frame's mean level. So the exposure is taken from the cells that are as they were.
        weights = kept.clip(_LEAST_WEIGHT, 1)
        offset = np.average(levels, (1, 2), weights)
        relit = levels - offset[:, None, None]
        has_other_level = _stands_out(levels, self.level_whitening)
        has_other_level &= np.abs(relit) > _VISIBLE_LEVEL
        has_other_detail = _stands_out(detail, self.detail_whitening)
        has_other_detail &= np.abs(detail) > _VISIBLE_DETAIL

        # What lies on a lens is out of focus. So other sharp edges mean that the scene has changed.
        sharp_edges = detail + np.minimum(relit, 0)  # The noise of a dark cover is no detail.
        is_gone = (kept < _GONE) & (sharp_edges > -_VISIBLE_DETAIL)
        is_replaced = np.where(self.strength > _LANDMARK, is_gone, sharp_edges > _VISIBLE_DETAIL)

        picture = frames.picture - self.picture
        picture[:, BRIGHTNESS] += offset
        deviations = picture / self.spreads
        deviations[:, COLOUR] = picture[:, COLOUR] @ self.colour_whitening
        return Differences(
            changed_cells=has_other_level | has_other_detail,
            replaced_cells=is_replaced,
            new_edges=self.new_edges(frames),
            deviations=deviations,
        )


@lru_cache(maxsize=16)
def _random_signs(size: tuple[int, ...], grid: tuple[int, ...]) -> np.ndarray:
    """Return the patterns that new edges are projected on, scaled so that a cell keeps its mean energy."""
    signs = np.random.RandomState(0).choice([-1, 1], (_PROJECTIONS, *size))
    return (signs * np.sqrt(np.prod(size) / np.prod(grid) / _PROJECTIONS)).astype(np.float32)


def _robust_spread(deviations: np.ndarray) -> np.ndarray:
    """Estimate each column's standard deviation in a way that a few odd frames cannot widen.

    Of a normal distribution, 80% lies within 1.28 standard deviations.
    """
    return (np.quantile(np.abs(deviations), 0.8, axis=0) / 1.28).astype(np.float32)


def _whitening(deviations: np.ndarray, min_spread: float) -> np.ndarray:
    """Return the symmetric (ZCA) whitening of some deviations, in which each column keeps its place."""
    flat = deviations.reshape(len(deviations), -1)
    return _inverse_root(flat.T @ flat / len(flat), min_spread)


def _combined(first: np.ndarray, second: np.ndarray, min_spread: float) -> np.ndarray:
    """Return the whitening for the sum of two whitenings' covariances."""
    floor = min_spread**2 * np.eye(len(first), dtype=np.float32)
    covariances = [np.linalg.inv(each @ each) - floor for each in (first, second)]
    return _inverse_root(covariances[0] + covariances[1], min_spread)


def _inverse_root(covariance: np.ndarray, min_spread: float) -> np.ndarray:
    """Return the inverse square root of a covariance, after adding `min_spread**2` to its variances."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes / np.sqrt(variances.clip(0) + min_spread**2)) @ axes.T


def _stands_out(differences: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Mark the cells whose whitened difference is large. Both have the shape (n, rows, columns)."""
    flat = differences.reshape(len(differences), -1)
    stands_out = np.abs(flat @ whitening) > _CHANGED
    return stands_out.reshape(differences.shape)
