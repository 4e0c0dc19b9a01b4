"""What is plainly measured of a fixed view: that it is lost, moved or hidden, or that its picture is off.

These facts need no simulation, so they hold for faults that nobody has thought of.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..signals.families import REGISTRATION
from ..signals.family import Shape
from ..signals.phases import displacement, is_registered
from ..simulate.kinds import (
    BLUR,
    BRIGHTNESS,
    COLOUR,
    CONTRAST,
    GEOMETRY,
    NOISE,
    OBSTRUCTION,
    UNSURE,
    WRONG_VIEW,
)
from ..table import Table
from ..view import model as view
from ..view.appearance import ASPECTS

FEWEST_FRAMES = 4  # A fact must show in this many frames. One with a bird in it is no fault.
# A light is judged from this many frames, since a summer night may have no more.
FRAMES_OF_A_LIGHT = 3
_MOST = 0.6  # The share of the frames that must be lost or moved, of those that can show it.
# A fault keeps its place and its size, where weather comes and goes. So in some light it must show in
# this share of the frames.
_STEADY = 0.75

_LEAST_MOVE = 0.01  # This is a share of the frame's longer side. A mount sways and sags by less.
_PLAINLY_MOVED = 0.5  # In standard errors of the match. See `displacement`.
_SAME_MOVE = 0.5  # Two moves agree within this many pixels of the working size.

_HIDDEN_AREA = 0.06  # The least share of the frame that counts as hidden, or as a changed scene.
_LARGE_AREA = 0.15  # An area this large counts as hidden even if it shows in only one light.
_COVERED_AREA = 0.2  # A cover this large moves the whole picture's brightness, contrast and colour.
# Frames in another light are sound if they differ in under this share of a changed area.
_SOUND = 0.5

# A cell shows new edges if those that its frames share have this energy, where strong edges have 1.
_NEW_EDGES = 0.2
# New things stand in a part of a scene. New edges in this share of the frame lie on the glass.
_ALL_OVER = 0.75
# If the view does not match this well behind them, they are those of another view.
_SEEN_THROUGH = 0.3

# An aspect of the picture is far off beyond this many standard deviations within a light. Healthy days
# stay within about half of it.
_FAR = 6
# A picture has lost its grain if its noise lies this far under the usual, which no healthy day's does.
_LOST_GRAIN = _FAR / 2
# For each aspect of the picture, the fault that lies far below its usual value, and that far above.
_FAULTS_OF_ASPECTS = {
    "brightness": (BRIGHTNESS, BRIGHTNESS),
    "blue": (COLOUR, COLOUR),
    "red": (COLOUR, COLOUR),
    "contrast": (CONTRAST, CONTRAST),
    "saturation": (COLOUR, COLOUR),
    "sharpness": (BLUR, UNSURE),
    "noise": (UNSURE, NOISE),
}


class Facts(NamedTuple):
    """What was measured of some frames.

    Attributes
    ----------
    kinds : list of str
        The faults, with those first that would explain the others.
    move : (float, float), optional
        How far the view has moved down and right, in pixels of the working size.
    hidden : bool ndarray of shape (rows, columns), optional
        The cells that an obstruction covers.
    has_scene_changed : bool
        Whether a part of the view shows other things than it did, which is no fault.
    is_overlaid : bool
        Whether new edges lie all over the view, as those of mud or a web do.
    is_covered : bool
        Whether a large area is hidden in every light.
    has_lost_grain : bool
        Whether the picture has steadily less noise than usual, as after a change of its codec.
    """

    kinds: list[str]
    move: tuple[float, float] | None = None
    hidden: np.ndarray | None = None
    has_scene_changed: bool = False
    is_overlaid: bool = False
    is_covered: bool = False
    has_lost_grain: bool = False


def measure_facts(frames: Table, template: np.ndarray | None, shape: Shape) -> Facts:
    """Return the facts about frames in their order.

    `frames` may hold a registration against `template`, and the columns of `View.compare`. What they
    lack is not measured.
    """
    move = None if template is None else agreed_move(frames, template, shape)
    # After a move every place differs, so only the whole picture can tell more.
    if move is not None:
        return Facts([GEOMETRY], move)
    if view.IN_LIGHT not in frames:
        return Facts([])

    lights = list(_by_light(frames))
    areas = [_Areas.of(frames.take(own)) for own in lights]
    hidden = _hidden_in_one_light(frames, lights, areas)
    is_overlaid = any(area.is_overlaid for area in areas)
    if hidden is None and _is_lost(frames, is_overlaid):
        return Facts([WRONG_VIEW])
    if hidden is None:
        hidden = _hidden_cells(areas)

    kinds = [kind for own in lights for kind in _faults_of_picture(frames[view.DEVIATIONS][own])]
    if hidden is not None:
        kinds.insert(0, OBSTRUCTION)
        # The brightness is that of the cells that are as they were, so no cover accounts for it.
        if BRIGHTNESS in kinds:
            kinds.insert(0, BRIGHTNESS)
    is_large = hidden is not None and bool(hidden.mean() >= _COVERED_AREA)
    noise = frames[view.DEVIATIONS][:, ASPECTS.index("noise")]
    return Facts(
        list(dict.fromkeys(kinds)),
        hidden=hidden,
        has_scene_changed=any(area.replaced.mean() >= _HIDDEN_AREA for area in areas),
        is_overlaid=is_overlaid,
        is_covered=is_large and all(area.is_hidden for area in areas),
        has_lost_grain=bool(np.quantile(noise, _STEADY) < -_LOST_GRAIN),
    )


def is_moved(frames: Table, template: np.ndarray, shape: Shape) -> np.ndarray:
    """Return whether each frame plainly matches the template best at another place."""
    registered = REGISTRATION.of(frames)
    match_in_place, best_match, down, right = registered.T
    is_far = np.hypot(down, right) >= _LEAST_MOVE * max(shape[:2])
    # A picture with light and dark exchanged matches negatively in place, and so positively beside it.
    is_best = best_match > -match_in_place
    return is_far & is_best & (displacement(registered, template)[:, 0] > _PLAINLY_MOVED)


def agreed_move(frames: Table, template: np.ndarray, shape: Shape) -> tuple[float, float] | None:
    """Return the commonest move, if most of the frames that match the template anywhere have moved."""
    moves = REGISTRATION.of(frames)[is_moved(frames, template, shape), 2:]
    n_registered = np.count_nonzero(is_registered(REGISTRATION.of(frames), template))
    if len(moves) < max(_MOST * n_registered, min(FEWEST_FRAMES, len(frames))):
        return None
    distinct, counts = np.unique(moves, axis=0, return_counts=True)
    is_agreeing = np.abs(moves - distinct[counts.argmax()]).max(1) <= _SAME_MOVE
    down, right = moves[is_agreeing].mean(0).tolist()
    return down, right


class _Areas(NamedTuple):
    """The cells that steadily differ in one light.

    Those that have `changed` are off in their level or detail, and those of them that are `replaced` show
    other things. The cells `with_new_edges` may show their old ones too.
    """

    changed: np.ndarray
    replaced: np.ndarray
    with_new_edges: np.ndarray

    @classmethod
    def of(cls, frames: Table) -> _Areas:
        changed = frames[view.CHANGED_CELLS].mean(0) >= _STEADY
        replaced = changed & (frames[view.REPLACED_CELLS].mean(0) > 0.5)
        return cls(changed, replaced, _shared_energy(frames[view.NEW_EDGES]) > _NEW_EDGES)

    @property
    def is_overlaid(self) -> bool:
        return bool(self.with_new_edges.mean() >= _ALL_OVER)

    @property
    def on_lens(self) -> np.ndarray:
        """The changed cells that no new thing accounts for, with its outline and its shadow."""
        return self.changed & ~ndimage.binary_dilation(self.replaced)

    @property
    def is_hidden(self) -> bool:
        return bool(self.on_lens.mean() >= _HIDDEN_AREA + self.replaced.mean())


def _shared_energy(new_edges: np.ndarray) -> np.ndarray:
    """Return each cell's mean inner product over the pairs of different frames. Clouds add nothing to it."""
    n = len(new_edges)
    of_pairs = np.square(new_edges.sum(0)) - np.square(new_edges).sum(0)
    return of_pairs.sum(-1) / max(n * (n - 1), 1)


def _hidden_cells(areas: list[_Areas]) -> np.ndarray | None:
    """Return the cells that something on the lens hides, given the areas in each light.

    A small area must be hidden in every light, since a new thing's shadow may show in one.
    """
    for area in areas:
        if area.is_overlaid:
            return area.with_new_edges
    hidden = [area.on_lens for area in areas if area.is_hidden]
    if not hidden:
        return None
    largest = max(hidden, key=np.count_nonzero)
    return largest if len(hidden) == len(areas) or largest.mean() >= _LARGE_AREA else None


def _by_light(frames: Table) -> Iterator[np.ndarray]:
    """Yield the indices of the frames of each known light that has enough of them."""
    light = frames[view.IN_LIGHT]
    for each in np.unique(light[light != view.UNSEEN_LIGHT]):
        own = np.flatnonzero(light == each)
        if len(own) >= min(FRAMES_OF_A_LIGHT, len(frames)):
            yield own


def _is_lost(frames: Table, is_overlaid: bool) -> bool:
    """Return whether most of the frames that are bright enough to tell show another view."""
    is_lost = frames[view.IS_LOST]
    if is_overlaid:
        is_lost = is_lost | (frames[view.MATCH] < _SEEN_THROUGH)
    is_lost = is_lost[frames[view.SHOWS_VIEW]]
    return bool(is_lost.sum() >= max(_MOST * len(is_lost), min(FEWEST_FRAMES, len(frames))))


def _hidden_in_one_light(
    frames: Table, lights: list[np.ndarray], areas: list[_Areas]
) -> np.ndarray | None:
    """Return the cells that have changed in one light alone, if there are many."""
    for own, area in zip(lights, areas):
        if _is_in_this_light_only(frames, own, area):
            return area.changed
    return None


def _is_in_this_light_only(frames: Table, own: np.ndarray, areas: _Areas) -> bool:
    """Return whether much has changed in one light, though later frames in another show the usual view.

    A change of the scene would show in both. A web, which only the camera's own lamp lights up, does not.
    """
    area = areas.changed.mean()
    is_other = (frames[view.IN_LIGHT] != frames[view.IN_LIGHT][own[0]]) & frames[view.SHOWS_VIEW]
    is_other[: own[0]] = False
    if area < _LARGE_AREA or is_other.sum() < FEWEST_FRAMES:
        return False
    others = _Areas.of(frames.take(is_other))
    is_sound = (others.changed | others.with_new_edges)[areas.changed].mean() < _SOUND
    return bool(is_sound and frames[view.IS_LOST][is_other].mean() < 0.5)


def _faults_of_picture(deviations: np.ndarray) -> list[str]:
    """Return the faults whose aspects are steadily far off in one light, the farthest first."""
    low, high = np.quantile(deviations, [1 - _STEADY, _STEADY], axis=0)
    # For each aspect, how far most frames lie below the usual, and then how far above.
    distances = np.column_stack([-high, low]).ravel()
    faults = [fault for aspect in ASPECTS for fault in _FAULTS_OF_ASPECTS[aspect]]
    return [faults[i] for i in np.argsort(-distances) if distances[i] > _FAR]
