"""The recent state of a feed: what it has looked like lately, with or without a standing fault."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..diagnosis.classifier import cause_features
from ..diagnosis.facts import FEWEST_FRAMES
from ..reference.conditions import new_condition, select_images
from ..reference.reference import Reference
from ..reference.reference_set import ReferenceSet
from ..signals.families import LAYOUT, NOVELTY
from ..signals.family import Shape
from ..signals.table import Signals
from ..table import Table
from .pace import CLOCK
from .tampering import TamperCheck

MAX_FRAMES = 192  # They hold about ten periods, and bound a feed's memory.
_LATEST = 64  # So many of them say where a state lies.


class Learnt(NamedTuple):
    """What all the states of a feed share: its working shape, its seed, and its fitted reference if any."""

    shape: Shape
    seed: int
    first: Reference | None = None


@dataclass(frozen=True, eq=False)
class RecentState:
    """Frames of a feed in one state, and the checks that are derived from them. It never changes.

    Attributes
    ----------
    learnt : Learnt
    start : float
        When the state began, on the feed's clock.
    frames : Signals, optional
        Raw signals, with their times and their `CLOCK`.
    n_periods : float
        How many periods those span.
    min_periods : float
        Once they span so many, they are a reference of their own.
    inherited : ReferenceSet, optional
        A reference of this state whose frames are not at hand. It serves until then.
    lead_up : Signals, optional
        If the state began from one minute to the next, the frames from just before.
    is_tainted : bool
        Whether it has followed a slow fault. Its view then still serves, but nothing else.
    """

    learnt: Learnt
    start: float
    min_periods: float
    frames: Signals | None = None
    n_periods: float = 0.0
    inherited: ReferenceSet | None = None
    lead_up: Signals | None = None
    is_tainted: bool = False

    @property
    def until(self) -> float:
        """The clock of the last frame, or minus infinity if there is none."""
        return float(self.frames[CLOCK][-1]) if self.frames else -np.inf

    def with_frames(self, new: Signals, period: float) -> RecentState:
        """Return the state with later frames added, and the oldest dropped."""
        frames = Signals.concatenate([self.frames, new]) if self.frames else new
        # Indices make a copy, so that the dropped frames are freed.
        return self._holding(frames.take(np.arange(len(frames))[-MAX_FRAMES:]), period)

    def before(self, clock: float, period: float) -> RecentState:
        """Return the state without its frames from that time on."""
        if not self.frames or self.until < clock:
            return self
        return self._holding(self.frames.take(self.frames[CLOCK] < clock), period)

    def emptied(self) -> RecentState:
        """Return the state with nothing to compare frames with."""
        return RecentState(self.learnt, self.start, self.min_periods)

    @cached_property
    def tamper_check(self) -> TamperCheck | None:
        """The check of the view that the frames show, or None if they show no fixed one."""
        return tamper_check_of(self.frames, self.learnt)

    @cached_property
    def references(self) -> ReferenceSet | None:
        """The state as a condition of the fitted reference, or None if that cannot be made yet."""
        if self.is_tainted:
            return None
        first = self.learnt.first
        if self.n_periods < self.min_periods or first is None or first.calibration.is_too_short:
            return self.inherited
        try:
            return ReferenceSet([self.as_condition()])
        except ValueError:
            return self.inherited

    @cached_property
    def mean_traits(self) -> np.ndarray | None:
        """The mean of the frames' `traits` on the fitted reference's scale, or None if there are none."""
        first = self.learnt.first
        if first is None or not self.frames:
            return None
        return traits(first, first.scale(self.frames.take(slice(-_LATEST, None)))).mean(0)

    def as_condition(self) -> Reference:
        """Return the frames as a condition. Raises a `ValueError` if they are blank, or too few."""
        _, seed, first = self.learnt
        if first is None or not self.frames:
            raise ValueError(
                "Expected a view that the feed has shown in several frames, got none yet."
            )
        rng = np.random.default_rng(seed)
        calibration = first.calibration
        frames = self.frames.without([CLOCK])
        if calibration.is_exchangeable:
            selected = select_images(first, frames, rng)
            return new_condition(first, selected, len(selected), rng)
        # Frames that follow closely are worth only as many rows as the time that they span.
        selected = select_images(first, frames, rng, FEWEST_FRAMES)
        n_rows = 1 + self.n_periods * calibration.span / calibration.spacing
        return new_condition(first, selected, int(min(n_rows, len(selected))), rng)

    def _holding(self, frames: Signals, period: float) -> RecentState:
        """Gaps do not count toward the periods, and nor do the frames that the reference was fitted on."""
        clock = frames[CLOCK]
        if self.learnt.first is not None:
            clock = clock[~self.learnt.first.is_known(frames)]
        n_periods = float(np.minimum(np.diff(clock) / period, 0.6).sum())
        return replace(self, frames=frames, n_periods=n_periods)


def traits(reference: Reference, scaled: Table) -> np.ndarray:
    """Return a row for each frame, in which any change of the picture moves the frames along one line."""
    of_cells = np.arcsinh(LAYOUT.of(scaled) / 2)
    return np.hstack([cause_features(scaled, reference.scaler.shape), of_cells])


def tamper_check_of(frames: Signals | None, learnt: Learnt) -> TamperCheck | None:
    """Return the check of the view that some frames show, or None if they are too few or it is not fixed."""
    if frames is None or len(frames) < FEWEST_FRAMES:
        return None
    first = learnt.first
    if first is not None and _is_of_no_view(first):
        return None  # The images of one class, or of one lot, may look like a view for a while.
    check = TamperCheck(frames, learnt.shape)
    return check if check.is_fixed else None


def _is_of_no_view(reference: Reference) -> bool:
    """A release that knew no novelty knew no views either, so its reference of periods may be a camera's."""
    may_be_older_camera = (
        not reference.calibration.is_exchangeable and NOVELTY not in reference.families
    )
    return reference.scaler.view is None and not may_be_older_camera
