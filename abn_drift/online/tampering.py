"""Checks that a camera still has its view, against a few of its own earlier frames.

The check needs no network and no reference, so it works while a feed is being learnt. It finds only what
anyone sees at a glance: a view that is lost, moved or covered.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..diagnosis.facts import FEWEST_FRAMES, FRAMES_OF_A_LIGHT, agreed_move, is_moved
from ..diagnosis.result import Diagnosis
from ..images.times import DAY
from ..signals import picture
from ..signals.families import LAYOUT, PHASES, PICTURE, REGISTRATION, SKETCH, TEXTURE, TONE
from ..signals.family import Shape
from ..signals.phases import register
from ..simulate.kinds import GEOMETRY, OBSTRUCTION, WRONG_VIEW
from ..table import Table
from ..view import model
from ..view.appearance import ASPECTS
from ..view.model import View

FAMILIES = (TONE, LAYOUT, TEXTURE, PHASES, SKETCH)  # The signals that the check reads.

_SAME_TIME_OF_DAY = 45 * 60  # In seconds.
_SOUND_MATCH = 0.35  # A frame shows the view if it has this share of the view's edges in place.
# Fog and dusk take edges away, so a frame that has faded lacks the view only under this share.
_FADED_MATCH = 0.22
_FADED = 1.0  # A frame has faded if its contrast is so many standard deviations under the usual.
# The view is gone if it is missing from this share of the frames that should show it. Fog and snow
# seldom hide it for so much of a day.
_GONE_SHARE = 0.7
_MIN_MISSING = 6  # The view must also be missing from at least so many frames.
_BLANK = 0.1  # A frame with at most this share of the usual contrast is blank.
# A frame is covered if this share of its area has changed. A smaller one may be a parked van.
_COVERED_AREA = 0.3
# Its match must also be under this, since a blur or a glare changes a large area but leaves the edges.
_COVERED_MATCH = 0.75


class TamperResult(NamedTuple):
    """What a `TamperCheck` has found in n frames.

    Attributes
    ----------
    diagnosis : Diagnosis, optional
        The fault, if there is one.
    is_sound : bool ndarray of shape (n,)
        Whether each frame shows the view in its place.
    is_missing : bool ndarray of shape (n,)
        Whether it lacks the view, at a time of day at which the earlier frames showed it.
    is_at_new_time : bool ndarray of shape (n,)
        Whether no earlier frame was taken at about its time of day.
    compared : Table
        The frames, with their readings, their registration and the columns of `View.compare`.
    """

    diagnosis: Diagnosis | None
    is_sound: np.ndarray
    is_missing: np.ndarray
    is_at_new_time: np.ndarray
    compared: Table

    @property
    def covered_share(self) -> np.ndarray:
        """For each frame, the share of the diagnosed cover that it shows. It is 0 with no cover."""
        if self.diagnosis is None or self.diagnosis.hidden is None:
            return np.zeros(len(self.compared))
        return self.compared[model.CHANGED_CELLS][:, self.diagnosis.hidden].mean(1)

    @property
    def is_in_place(self) -> bool:
        """Whether there is no fault, and far more frames show the view than lack it."""
        n_sound = self.is_sound.sum()
        return self.diagnosis is None and n_sound >= max(FEWEST_FRAMES, 2 * self.is_missing.sum())


class TamperCheck:
    """A view as some frames show it, with the times of day at which they do.

    Parameters
    ----------
    frames : Table
        Raw signals of at least `FEWEST_FRAMES` frames, with their times.
    shape : tuple
        The working height, width and channels.
    day : ndarray, optional
        Each frame's day. If it is given, only what recurs on many days is taken for a light.

    Attributes
    ----------
    is_fixed : bool
        Whether the frames show one view that can be recognised. If not, the check is of no use.
    template : ndarray
        The mean phases of the frames, against which a move is measured.
    compared : Table
        The frames themselves, with the columns of `TamperResult.compared`.
    """

    def __init__(self, frames: Table, shape: Shape, day: np.ndarray | None = None) -> None:
        self._view = View.fit(frames, shape, day, min_frames=FRAMES_OF_A_LIGHT)
        self.template = PHASES.of(frames).mean(0)
        self._blank_contrast = _BLANK * np.median(frames["contrast"])
        self._times = frames["time"]
        self.compared = self._compare(frames)
        self._shows_view = self.compared[model.SHOWS_VIEW] & self._is_sound(self.compared)
        self.is_fixed = self._view.is_recognisable

    def run(self, frames: Table) -> TamperResult:
        """Check the raw signals of later frames, in their order."""
        compared = self._compare(frames)
        # The seconds between the times of day, of shape (n_frames, n_earlier_frames).
        apart = np.abs((frames["time"][:, None] - self._times + DAY / 2) % DAY - DAY / 2)
        is_near = apart <= _SAME_TIME_OF_DAY
        # A frame is judged only if most earlier frames of its time of day showed the view. So a feed's
        # first night is never a fault.
        is_expected = 2 * (is_near & self._shows_view).sum(1) > is_near.sum(1)
        is_sound = self._is_sound(compared)
        least_match = np.where(has_faded(compared), _FADED_MATCH, _SOUND_MATCH)
        is_gone = compared[model.IS_LOST] | (compared[model.MATCH] < least_match)
        is_missing = is_expected & ~is_sound & (is_gone | self._is_moved(compared))
        return TamperResult(
            self._fault(compared, is_expected, is_missing),
            is_sound,
            is_missing,
            ~is_near.any(1),
            compared,
        )

    def _fault(
        self, compared: Table, is_expected: np.ndarray, is_missing: np.ndarray
    ) -> Diagnosis | None:
        """Return the fault that most of the frames show, among those that are expected to show the view."""
        enough = max(_GONE_SHARE * is_expected.sum(), _MIN_MISSING)
        if is_missing.sum() < enough:
            is_covered = _is_partly_covered(compared) & is_expected
            if is_covered.sum() < enough:
                return None
            hidden = compared[model.CHANGED_CELLS][is_covered].mean(0) > 0.5
            return Diagnosis.measured([OBSTRUCTION], hidden=hidden) if hidden.any() else None
        missing = compared.take(is_missing)
        if move := agreed_move(missing, self.template, self._view.shape):
            return Diagnosis.measured([GEOMETRY], move=move)
        if np.median(missing["contrast"]) <= self._blank_contrast:
            return Diagnosis.measured([OBSTRUCTION], is_blank=True)
        return Diagnosis.measured([WRONG_VIEW])

    def _compare(self, frames: Table) -> Table:
        """Return the frames with their readings, their registration and their comparison with the view."""
        registered = register(PHASES.of(frames), self.template, *self._view.shape[:2])
        readings = picture.readings(
            TONE.named(TONE.of(frames), self._view.shape), TEXTURE.of(frames)
        )
        columns = {REGISTRATION.name: registered, PICTURE.name: readings}
        return frames.with_columns({**self._view.compare(frames), **columns})

    def _is_sound(self, compared: Table) -> np.ndarray:
        is_whole = ~_is_partly_covered(compared)
        return (compared[model.MATCH] >= _SOUND_MATCH) & is_whole & ~self._is_moved(compared)

    def _is_moved(self, compared: Table) -> np.ndarray:
        return is_moved(compared, self.template, self._view.shape)


def has_faded(compared: Table) -> np.ndarray:
    """Return whether each frame has less contrast than is usual in its light, as in fog or at dusk."""
    return compared[model.DEVIATIONS][:, ASPECTS.index("contrast")] < -_FADED


def _is_partly_covered(compared: Table) -> np.ndarray:
    """Return whether a large part of each frame has changed, and shows no new edges in place of the old."""
    is_flat = compared[model.CHANGED_CELLS] & ~compared[model.REPLACED_CELLS]
    return (is_flat.mean((1, 2)) >= _COVERED_AREA) & (compared[model.MATCH] < _COVERED_MATCH)
