"""A fixed camera's view: what it looks like in each kind of light, and how a frame differs from that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..overrides import one_blas_thread
from ..signals.families import PHASES, VIEW
from ..signals.family import Shape
from ..signals.phases import MATCH_IN_PLACE, chance_error, register
from ..table import Columns, Table
from .appearance import BRIGHTNESS, COLOUR, LIGHT, SATURATION, Appearance
from .clustering import find_lights
from .light import EDGE_WEIGHT, GREY_SATURATION, Differences, Light

# The columns that `View.compare` gives, beside that of the family `view`. It says what each holds.
IN_LIGHT = "light"
SHOWS_VIEW = "shows_view"
MATCH = "view_match"
IS_LOST = "is_lost"
CHANGED_CELLS = "changed_cells"
CHANGED_AREA = "changed_area"
REPLACED_CELLS = "replaced_cells"
NEW_EDGES = "new_edges"
DEVIATIONS = "deviations"

UNSEEN_LIGHT = -1  # The light of a frame that is far darker than any that was learnt.
_FAR_DARKER = 1.0  # How much darker than the darkest light such a frame is, in log units.

MAX_FRAMES = 400  # A view is fitted on at most this many frames, evenly spaced.
_MIN_FRAMES = (
    10  # The fewest of one light. A save holds their mean, which must not show a single frame.
)

# A light shows the view only if it has this many landmarks.
_MIN_LANDMARKS = 6
# A light with less than this share of the best light's landmarks shows only lamps or a caption.
_MIN_LANDMARK_SHARE = 0.4
# The view is lost if even the landmark at the quantile `_BEST_KEPT` has kept less than `_LOST` of its edges.
_BEST_KEPT = 0.75
_LOST = 0.35

_ODD = 3  # An aspect adds to a frame's score once it deviates by this many standard deviations.
_GROSS_AREA = 0.25  # A change of this share of the frame has a score of 1.
_MAX_SCORE = 2

# A view may be fixed if its better frames match their mean by this many standard errors.
_FIXED_MATCH = 4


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
            The raw signals of the frames, with their sketches.
        shape : tuple
            The working height, width and channels.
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
        weighted_edges = edges * np.float32(EDGE_WEIGHT / np.sqrt(edges.shape[1]))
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
        light = np.argmin([each.distance(frames) for each in self.lights], axis=0)
        changed, replaced, new_edges, deviations = self._differences(frames, light)
        is_in_other_mode = self._is_colour_in_grey_light(frames, light)
        deviations[is_in_other_mode, COLOUR] = 0
        deviations[is_in_other_mode, SATURATION] = 0
        match, best_kept = self._match_landmarks(frames)
        area = changed.mean((1, 2), np.float32)

        darkest = min(each.picture[BRIGHTNESS] for each in self.lights)
        is_unseen = frames.picture[:, BRIGHTNESS] < darkest - _FAR_DARKER
        # Even if its light is too dark to show the view, a frame that is much brighter should show it.
        is_much_brighter = deviations[:, BRIGHTNESS] > _ODD
        should_show = self._shows_view()[light] | is_much_brighter
        should_show &= self.is_recognisable & ~is_unseen
        return {
            CHANGED_CELLS: changed,
            REPLACED_CELLS: replaced,
            NEW_EDGES: new_edges,
            DEVIATIONS: deviations,
            IN_LIGHT: np.where(is_unseen, UNSEEN_LIGHT, light),
            SHOWS_VIEW: should_show,
            MATCH: match,
            IS_LOST: best_kept < _LOST,
            CHANGED_AREA: area,
            VIEW.column: _scores(best_kept, should_show, area, deviations),
        }

    def _differences(self, frames: Appearance, light: np.ndarray) -> Differences:
        """Compare each frame with its own light, whose index is given in `light`."""
        result = Differences.empty(frames)
        for index in np.unique(light):
            own = light == index
            for whole, part in zip(result, self.lights[index].differences(frames.take(own))):
                whole[own] = part
        return result

    def _is_colour_in_grey_light(self, frames: Appearance, light: np.ndarray) -> np.ndarray:
        """Return whether each frame is in colour, though the camera is usually in night mode in its light.

        That is no fault, since a camera stays in colour on a bright night, as when snow has fallen.
        """
        is_grey = np.array([each.is_grey for each in self.lights])
        if is_grey.all():  # The camera has no colour mode.
            return np.zeros(len(light), bool)
        return is_grey[light] & (frames.picture[:, SATURATION] > GREY_SATURATION)

    def _match_landmarks(self, frames: Appearance) -> tuple[np.ndarray, np.ndarray]:
        """Measure the share of their edges that the landmarks have kept, in whichever light fits best.

        Returns
        -------
        match, best_kept : ndarray of shape (n,)
            The mean over each frame's landmarks, and the quantile `_BEST_KEPT`.
        """
        match, best_kept = np.zeros((2, len(frames.edges)), np.float32)
        for index in np.flatnonzero(self._shows_view()):
            light = self.lights[index]
            kept = np.sort(light.kept(frames)[:, light.landmarks].clip(0, 1), axis=1)
            match = np.maximum(match, kept.mean(1))
            best_kept = np.maximum(best_kept, kept[:, int(_BEST_KEPT * kept.shape[1])])
        return match, best_kept

    def _shows_view(self) -> np.ndarray:
        """Return whether each light has enough landmarks to recognise the view by."""
        counts = np.array([light.landmarks.sum() for light in self.lights])
        return counts >= max(_MIN_LANDMARK_SHARE * counts.max(), _MIN_LANDMARKS)


def may_be_fixed(raw: Table, shape: Shape) -> bool:
    """Return whether many images share their edges, as a fixed camera's do. It needs no sketches."""
    phases = PHASES.of(raw.thinned(MAX_FRAMES // 4))
    template = phases[::2].mean(0)
    in_place = register(phases[1::2], template, *shape[:2])[:, MATCH_IN_PLACE]
    return bool(np.quantile(in_place, 0.75) > _FIXED_MATCH * chance_error(template))


def _scores(
    best_kept: np.ndarray, should_show: np.ndarray, area: np.ndarray, deviations: np.ndarray
) -> np.ndarray:
    """Return the four scores of the family `view`, with shape (n, 4). `View.compare` lists them."""
    # The loss rises from 0 at twice `_LOST` to 1 at `_LOST`.
    loss = np.where(should_show, (2 - best_kept / _LOST).clip(0, 1), 0)
    of_area = (area / _GROSS_AREA).clip(0, _MAX_SCORE)
    oddness = (np.abs(deviations) / _ODD - 1).clip(0, _MAX_SCORE)
    of_colour = oddness[:, COLOUR].max(1)
    of_other_aspects = np.delete(oddness, COLOUR, 1).max(1)
    return np.column_stack([loss, of_area, of_colour, of_other_aspects])
