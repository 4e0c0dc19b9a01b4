"""A fixed camera's view: what it looks like in each kind of light, and how a frame differs from that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..overrides import one_blas_thread
from ..signals import matrices
from ..signals.families import PHASES, VIEW
from ..signals.family import Shape
from ..signals.phases import chance_error, register
from ..table import Columns, Table
from .appearance import ASPECTS, COLOUR, LIGHT, SATURATION, Appearance
from .lights import find_lights

# The columns that `View.compare` gives, beside that of the family `view`.
IN_LIGHT, SHOWS_VIEW, MATCH, IS_LOST = "light", "shows_view", "view_match", "is_lost"
CHANGED_CELLS, REPLACED_CELLS, DEVIATIONS = "changed_cells", "replaced_cells", "deviations"
CHANGED_AREA, NEW_EDGES = "changed_area", "new_edges"
UNSEEN_LIGHT = -1  # The light of a frame that is far darker than any that was learnt.

MAX_FRAMES = 400  # A view is fitted on at most so many, evenly spaced.
_MIN_FRAMES = 10  # For each light. A save holds its mean, which must not show a single frame.
_FAR_DARKER = 1.0  # In log units.
_EDGE_WEIGHT = 2  # How much the edges count beside brightness and colour, in telling lights apart.

# A cell is a landmark if its edges match those of other frames by so much, where 1 is a perfect match
# of strong edges. The sky and water have none.
_LANDMARK = 0.1
_MIN_LANDMARKS = 6
# About three standard errors of that match, for one frame and a cell of one pixel.
_CHANCE_MATCH = 4
# A light with less than this share of the best light's landmarks shows only lamps or a caption.
_MIN_LANDMARK_SHARE = 0.4
# The view is lost if even its best-kept quarter of the landmarks has less than this share of their edges.
_BEST_KEPT, _LOST = 0.75, 0.35

# No level, detail or aspect is taken to vary by less than these, in log units.
_MIN_LEVEL_SPREAD, _MIN_DETAIL_SPREAD, _MIN_ASPECT_SPREAD = 0.05, 0.15, 0.05
# A cell has changed if it lies so many standard deviations from what the other cells predict of it,
_CHANGED = 3.0
# and if that is visible: its level or its detail is off by at least so much.
_VISIBLE_LEVEL, _VISIBLE_DETAIL = 0.15, 0.6
_LEAST_WEIGHT = 0.1  # Of a cell with no landmark, in a frame's exposure.
_GONE = 0.5  # A landmark is gone if less than this share of its edges is left.
_ODD = 3  # In standard deviations. An aspect adds to a frame's score from there on.
_GREY = -4.0  # A light with a lower saturation is that of a camera's night mode.
# So many numbers stand for a cell's new edges. They are too few to show a picture.
_PROJECTIONS = 8
# It is added to the energy of a cell's usual edges, which the sky has none of.
_FAINT_PATTERN = 0.02

_FIXED_MATCH = 4  # In standard errors: how well a fixed view's better frames match their mean.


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
        products = _cell_means(frames.edges * of_the_others, frames.levels.shape[1:])
        # Unrelated frames match by chance too, the more so the fewer they are and the smaller a cell is.
        strength = np.median(products, 0)
        strength[strength < _CHANCE_MATCH / (n * np.sqrt(edges.size / strength.size))] = 0
        picture, levels, detail = (np.median(part, 0) for part in frames[:3])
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
            colour_whitening=_both(
                self.colour_whitening, other.colour_whitening, _MIN_ASPECT_SPREAD
            ),
            level_whitening=_both(self.level_whitening, other.level_whitening, _MIN_LEVEL_SPREAD),
            detail_whitening=_both(
                self.detail_whitening, other.detail_whitening, _MIN_DETAIL_SPREAD
            ),
        )

    @property
    def landmarks(self) -> np.ndarray:
        """The cells that the view is recognised by. Captions lie in the top and the bottom row."""
        landmarks = self.strength > _LANDMARK
        landmarks[[0, -1]] = False
        return landmarks

    @property
    def is_grey(self) -> bool:
        """Whether the camera shows no colour in this light."""
        return bool(self.picture[SATURATION] < _GREY)

    def distance(self, frames: Appearance) -> np.ndarray:
        """Return how unlike this light each frame is, but for a term that all lights share."""
        of_tone = np.square(frames.picture[:, LIGHT] - self.picture[LIGHT]).sum(1)
        products = frames.edges.reshape(len(of_tone), -1) @ self.edges.ravel() / self.edges.size
        return of_tone + _EDGE_WEIGHT**2 * (np.square(self.edges).mean() - 2 * products)

    def kept(self, frames: Appearance) -> np.ndarray:
        """Return the share of its usual edges that each cell of each frame has kept."""
        products = _cell_means(frames.edges * self.edges, self.strength.shape)
        return products / np.maximum(self.strength, _LANDMARK)

    def new_edges(self, frames: Appearance) -> np.ndarray:
        """Return the edges that the usual ones do not account for, as random projections of each cell.

        The result has the shape (n, rows, columns, _PROJECTIONS). The inner product of two frames' values
        estimates the energy of the new edges that both show.
        """
        grid = self.strength.shape
        usual_energy = _cell_means(np.square(self.edges)[None], grid) + np.float32(_FAINT_PATTERN)
        usual_part = _cell_means(frames.edges * self.edges, grid).clip(0) / usual_energy
        signs = _random_signs(self.edges.shape, grid)
        of_frames = np.stack([_cell_means(frames.edges * each, grid) for each in signs], -1)
        of_usual = np.moveaxis(_cell_means(self.edges * signs, grid), 0, -1)
        return of_frames - usual_part[..., None] * of_usual

    def differences(self, frames: Appearance) -> Columns:
        """Return the columns of `View.compare` that depend on this light alone."""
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
        picture[:, 0] += offset
        deviations = picture / self.spreads
        deviations[:, COLOUR] = picture[:, COLOUR] @ self.colour_whitening
        return {
            CHANGED_CELLS: has_other_level | has_other_detail,
            REPLACED_CELLS: is_replaced,
            NEW_EDGES: self.new_edges(frames),
            DEVIATIONS: deviations,
        }


@dataclass(frozen=True)
class View:
    """What a fixed camera sees. Each frame is judged against the light that it is most like.

    Attributes
    ----------
    shape : tuple
        The working height, width and channels.
    lights : sequence of Light
    """

    shape: Shape
    lights: Sequence[Light]

    @classmethod
    @one_blas_thread
    def fit(
        cls,
        raw: Table,
        shape: Shape,
        period: np.ndarray | None = None,
        min_frames: int = _MIN_FRAMES,
    ) -> View:
        """Learn a view from raw signals.

        Parameters
        ----------
        raw : Table
        shape : tuple
        period : ndarray of shape (n_frames,), optional
            The day or lot of each frame. If it is given, only what recurs is taken for a light.
        min_frames : int
            The fewest frames of one light.
        """
        if period is None:
            period = np.zeros(len(raw), int)
        sample = raw.with_columns({"period": period}).thinned(MAX_FRAMES)
        frames = Appearance.of(sample, shape)
        edges = frames.edges.reshape(len(sample), -1)
        weighted_edges = edges * np.float32(_EDGE_WEIGHT / np.sqrt(edges.shape[1]))
        points = np.hstack([frames.picture[:, LIGHT], weighted_edges])
        light = find_lights(points, sample["period"], min_frames)
        return cls(shape, [Light.fit(frames.take(light == each)) for each in np.unique(light)])

    @one_blas_thread
    def refitted(self, raw: Table) -> View:
        """Learn the view of the same camera from other frames. Each light varies like its nearest here."""
        lights = []
        for light in View.fit(raw, self.shape).lights:
            distances = [np.square(old.picture - light.picture)[LIGHT].sum() for old in self.lights]
            lights.append(light.varying_like(self.lights[int(np.argmin(distances))]))
        return View(self.shape, lights)

    @property
    def is_recognisable(self) -> bool:
        """Whether any light shows enough landmarks to tell this view from another."""
        return bool(self._shows_view().any())

    @one_blas_thread
    def compare(self, raw: Table) -> Columns:
        """Measure how n frames differ from the view, given their raw signals.

        Returns
        -------
        dict of ndarrays
            `IN_LIGHT` is the index of each frame's light, or `UNSEEN_LIGHT`, and `SHOWS_VIEW` says whether
            the view should be recognisable in it.
            `MATCH` is the share of the landmarks' edges that are in place, in whichever light fits best,
            and `IS_LOST` says that next to none are.
            `CHANGED_CELLS` marks the cells whose level or detail is off, and `CHANGED_AREA` is their
            share. `REPLACED_CELLS` marks those that show other edges than they did.
            `NEW_EDGES` is what `Light.new_edges` gives.
            `DEVIATIONS` holds each of the `ASPECTS` in standard deviations.
            The family `view` has four scores, which are near 0 for a usual frame and about 1 for a
            gross fault: for a lost view, for the changed area, for the colour, and for the other aspect
            that deviates most. The colour has its own, since fog and rain hardly change it.
        """
        frames = Appearance.of(raw, self.shape)
        n = len(raw)
        light = np.argmin([each.distance(frames) for each in self.lights], axis=0)
        columns = {
            CHANGED_CELLS: np.empty(frames.levels.shape, bool),
            REPLACED_CELLS: np.empty(frames.levels.shape, bool),
            NEW_EDGES: np.empty((*frames.levels.shape, _PROJECTIONS), np.float32),
            DEVIATIONS: np.empty((n, len(ASPECTS)), np.float32),
        }
        for index in np.unique(light):
            own = light == index
            for name, values in self.lights[index].differences(frames.take(own)).items():
                columns[name][own] = values

        # A camera with a night mode stays in colour on a bright night, as when snow has fallen.
        is_grey = np.array([each.is_grey for each in self.lights])
        is_in_other_mode = is_grey[light] & ~is_grey.all() & (frames.picture[:, SATURATION] > _GREY)
        columns[DEVIATIONS][is_in_other_mode, COLOUR] = 0
        columns[DEVIATIONS][is_in_other_mode, SATURATION] = 0

        shows_view = self._shows_view()
        match, best_kept = np.zeros((2, n), np.float32)
        for index in np.flatnonzero(shows_view):
            each = self.lights[index]
            kept = np.sort(each.kept(frames)[:, each.landmarks].clip(0, 1), axis=1)
            match = np.maximum(match, kept.mean(1))
            best_kept = np.maximum(best_kept, kept[:, int(_BEST_KEPT * kept.shape[1])])

        area = columns[CHANGED_CELLS].mean((1, 2), np.float32)
        # A light that is too dark to show the view is no excuse for a frame that is much brighter.
        should_show = shows_view[light] | (columns[DEVIATIONS][:, 0] > _ODD)
        darkest = min(each.picture[0] for each in self.lights)
        is_unseen = frames.picture[:, 0] < darkest - _FAR_DARKER
        should_show &= self.is_recognisable & ~is_unseen
        loss = np.where(should_show, (2 - best_kept / _LOST).clip(0, 1), 0)
        oddness = (np.abs(columns[DEVIATIONS]) / _ODD - 1).clip(0, 2)
        of_colour, of_rest = oddness[:, COLOUR].max(1), np.delete(oddness, COLOUR, 1).max(1)
        return {
            **columns,
            IN_LIGHT: np.where(is_unseen, UNSEEN_LIGHT, light),
            SHOWS_VIEW: should_show,
            MATCH: match,
            IS_LOST: best_kept < _LOST,
            CHANGED_AREA: area,
            VIEW.column: np.column_stack([loss, (4 * area).clip(0, 2), of_colour, of_rest]),
        }

    def _shows_view(self) -> np.ndarray:
        counts = np.array([light.landmarks.sum() for light in self.lights])
        return counts >= max(_MIN_LANDMARK_SHARE * counts.max(), _MIN_LANDMARKS)


def may_be_fixed(raw: Table, shape: Shape) -> bool:
    """Return whether many images share their edges, as a fixed camera's do. It needs no sketches."""
    phases = PHASES.of(raw.thinned(MAX_FRAMES // 4))
    template = phases[::2].mean(0)
    in_place = register(phases[1::2], template, *shape[:2])[:, 0]
    return bool(np.quantile(in_place, 0.75) > _FIXED_MATCH * chance_error(template))


def _cell_means(x: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    down, across = map(matrices.averaging, x.shape[1:], grid)
    return down @ x @ across.T


@lru_cache(maxsize=16)
def _random_signs(size: tuple[int, ...], grid: tuple[int, ...]) -> np.ndarray:
    """Return the patterns that new edges are projected on, scaled so that a cell keeps its mean energy."""
    signs = np.random.RandomState(0).choice([-1, 1], (_PROJECTIONS, *size))
    return (signs * np.sqrt(np.prod(size) / np.prod(grid) / _PROJECTIONS)).astype(np.float32)


def _robust_spread(deviations: np.ndarray) -> np.ndarray:
    """Return a standard deviation that a few odd frames cannot widen: the 80% quantile's, as if normal."""
    return (np.quantile(np.abs(deviations), 0.8, axis=0) / 1.28).astype(np.float32)


def _whitening(deviations: np.ndarray, min_spread: float) -> np.ndarray:
    """Return the inverse square root of the covariance, so that each column keeps its place."""
    flat = deviations.reshape(len(deviations), -1)
    return _inverse_root(flat.T @ flat / len(flat), min_spread)


def _both(first: np.ndarray, second: np.ndarray, min_spread: float) -> np.ndarray:
    """Return the whitening for the sum of two whitenings' covariances."""
    floor = min_spread**2 * np.eye(len(first), dtype=np.float32)
    covariances = [np.linalg.inv(each @ each) - floor for each in (first, second)]
    return _inverse_root(covariances[0] + covariances[1], min_spread)


def _inverse_root(covariance: np.ndarray, min_spread: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return (axes / np.sqrt(variances.clip(0) + min_spread**2)) @ axes.T


def _stands_out(differences: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    flat = differences.reshape(len(differences), -1)
    stands_out = np.abs(flat @ whitening) > _CHANGED
    return stands_out.reshape(differences.shape)
