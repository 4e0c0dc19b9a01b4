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

MAX_FRAMES = 192  # A state keeps so many. They span about ten periods, and bound a feed's memory.
_FRAMES_IN_CENTRE = 64  # The centre of a state is the mean of so many of its latest frames.
# A gap between two frames counts for at most this share of a period, so an outage does not age a state.
_LONGEST_GAP = 0.6


class FeedBasis(NamedTuple):
    """What all the recent states of a feed are built on.

    Attributes
    ----------
    shape : tuple
        The working height, width and channels.
    seed : int
        The seed of the random draws by which a state becomes a reference.
    reference : Reference, optional
        The fitted reference, without any accepted conditions. It is None while the feed is being learnt.
    """

    shape: Shape
    seed: int
    reference: Reference | None = None


@dataclass(frozen=True, eq=False)
class RecentState:
    """The frames of a feed in one state, and the checks that are derived from them. It never changes.

    Attributes
    ----------
    basis : FeedBasis
    start : float
        When the state began, on the feed's clock.
    min_periods : float
        Once the frames span so many periods, they make a reference of their own.
    frames : Signals, optional
        Raw signals, with their times and their `CLOCK`.
    n_periods : float
        The number of periods that the frames span.
    inherited : ReferenceSet, optional
        A reference of this state that an earlier release stored without its frames. It serves until the
        state has a reference of its own.
    lead_up : Signals, optional
        If the state began from one minute to the next, the frames from just before that.
    has_followed_fault : bool
        Whether the state has taken in the frames of a slow fault. It then still serves to check the view,
        but it is no longer a reference.
    """

    basis: FeedBasis
    start: float
    min_periods: float
    frames: Signals | None = None
    n_periods: float = 0.0
    inherited: ReferenceSet | None = None
    lead_up: Signals | None = None
    has_followed_fault: bool = False

    @property
    def until(self) -> float:
        """The clock of the last frame, or minus infinity if there is none."""
        return float(self.frames[CLOCK][-1]) if self.frames else -np.inf

    def with_frames(self, new: Signals, period: float) -> RecentState:
        """Return the state with later frames added, and the oldest dropped. `period` is in seconds."""
        frames = Signals.concatenate([self.frames, new]) if self.frames else new
        # Unlike a slice, indices make a copy, so that the dropped frames are freed.
        return self._holding(frames.take(np.arange(len(frames))[-MAX_FRAMES:]), period)

    def before(self, clock: float, period: float) -> RecentState:
        """Return the state with only its frames from before `clock`."""
        if not self.frames or self.until < clock:
            return self
        return self._holding(self.frames.take(self.frames[CLOCK] < clock), period)

    def emptied(self) -> RecentState:
        """Return the state with nothing to compare frames with."""
        return RecentState(self.basis, self.start, self.min_periods)

    @cached_property
    def tamper_check(self) -> TamperCheck | None:
        """The check of the view that the frames show, or None if they show no fixed view."""
        return tamper_check_of(self.frames, self.basis)

    @cached_property
    def references(self) -> ReferenceSet | None:
        """The state as a set of one condition to test against, or None if that cannot be made yet."""
        if self.has_followed_fault:
            return None
        fitted = self.basis.reference
        if fitted is None or fitted.calibration.is_too_short or self.n_periods < self.min_periods:
            return self.inherited
        try:
            return ReferenceSet([self.as_condition()])
        except ValueError:
            return self.inherited

    @cached_property
    def centre(self) -> np.ndarray | None:
        """The `centre_of` the latest frames, or None if there are no frames or no fitted reference."""
        fitted = self.basis.reference
        if fitted is None or not self.frames:
            return None
        return centre_of(fitted, self.frames.take(slice(-_FRAMES_IN_CENTRE, None)))

    def as_condition(self) -> Reference:
        """Return the frames as a condition, or raise a `ValueError` if they are blank or too few."""
        fitted = self.basis.reference
        if fitted is None or not self.frames:
            raise ValueError(
                "Expected a view that the feed has shown in several frames, got none yet."
            )
        rng = np.random.default_rng(self.basis.seed)
        calibration = fitted.calibration
        frames = self.frames.without([CLOCK])
        if calibration.is_exchangeable:
            selected = select_images(fitted, frames, rng)
            return new_condition(fitted, selected, len(selected), rng)
        # Frames that follow each other closely are not independent. So their effective number is that of
        # the reference's rows in as long a time.
        selected = select_images(fitted, frames, rng, FEWEST_FRAMES)
        n_effective = 1 + self.n_periods * calibration.span / calibration.spacing
        return new_condition(fitted, selected, int(min(n_effective, len(selected))), rng)

    def _holding(self, frames: Signals, period: float) -> RecentState:
        """Return the state with these frames in place of its own.

        The frames that the reference was fitted on do not count toward `n_periods`.
        """
        clock = frames[CLOCK]
        if self.basis.reference is not None:
            clock = clock[~self.basis.reference.is_known(frames)]
        n_periods = float(np.minimum(np.diff(clock) / period, _LONGEST_GAP).sum())
        return replace(self, frames=frames, n_periods=n_periods)


def change_features(reference: Reference, scaled: Table) -> np.ndarray:
    """Return features of shape (n_frames, n_features), in which each kind of change has its own direction.

    They are the features by which causes are classified, and the layout of the picture. `scaled` holds
    signals on the scale of `reference`.
    """
    layout = np.arcsinh(LAYOUT.of(scaled) / 2)
    return np.hstack([cause_features(scaled, reference.scaler.shape), layout])


def centre_of(reference: Reference, frames: Signals) -> np.ndarray:
    """Return the mean `change_features` of some frames, given their raw signals."""
    return change_features(reference, reference.scale(frames)).mean(0)


def centre_of_reference(reference: Reference) -> np.ndarray:
    """Return the mean `change_features` of a reference's own rows."""
    return change_features(reference, reference.rows).mean(0)


def tamper_check_of(frames: Signals | None, basis: FeedBasis) -> TamperCheck | None:
    """Return the check of the view that some frames show, or None if they are too few or it is not fixed."""
    if frames is None or len(frames) < FEWEST_FRAMES:
        return None
    # The images of one class, or of one lot, may look like a fixed view for a while.
    if basis.reference is not None and not _may_have_fixed_view(basis.reference):
        return None
    check = TamperCheck(frames, basis.shape)
    return check if check.is_fixed else None


def _may_have_fixed_view(reference: Reference) -> bool:
    """Return whether a reference has a fixed view, or may be of a camera whose view was never learnt."""
    if reference.scaler.view is not None:
        return True
    # The releases that measured no novelty learnt no views either. Their cameras have periods.
    return NOVELTY not in reference.families and not reference.calibration.is_exchangeable
