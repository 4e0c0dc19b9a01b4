"""The chain of a feed's recent states: one for the feed with no incident, and one for each open incident."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..diagnosis.facts import FEWEST_FRAMES
from ..signals.table import Signals
from .buffer import FrameBuffer
from .pace import CLOCK
from .recent import FeedBasis, RecentState
from .repairs import is_checked_for_repair
from .window import Window

# The numbers of periods that a state's frames must span to make a reference of their own.
PERIODS_OF_NORMAL = 3.0
PERIODS_OF_FAULT = 1.5
_STALE_PERIODS = 10  # After so many, the state from before an incident is of another season.
# A state takes about so many frames of each period. Of independent images it takes all.
_FRAMES_PER_PERIOD = 24


@dataclass
class StateChain:
    """Keeps a feed's recent states in step with its open incidents, and lets the latest follow the feed.

    In its methods, `clock` is a time on the feed's clock, `period` is the feed's period in seconds, and
    `buffer` holds the frames of the last few periods, from which states take theirs.

    Attributes
    ----------
    states : list of RecentState
        The feed as it has lately been with no incident, and then with each open incident in turn. So the
        incident at an index led from the state at that index to the next.
    last_alarm : float
        The clock of the last check that differed from the latest state. The frames up to then are suspect,
        so a state that has a reference does not take them in.
    """

    states: list[RecentState]
    last_alarm: float = -1.0

    @classmethod
    def start(cls, basis: FeedBasis) -> StateChain:
        """Return the chain of a feed that has had no frames."""
        return cls([RecentState(basis, 0.0, PERIODS_OF_NORMAL)])

    @property
    def normal(self) -> RecentState:
        """The state of the feed with no incident."""
        return self.states[0]

    @property
    def latest(self) -> RecentState:
        """The state that the feed is in."""
        return self.states[-1]

    @property
    def basis(self) -> FeedBasis:
        """What all the states are built on."""
        return self.normal.basis

    def rebuild(self, basis: FeedBasis, frames: Signals, period: float) -> None:
        """Empty every state and put it on a new basis. The normal state then takes `frames`."""
        normal = RecentState(basis, 0.0, PERIODS_OF_NORMAL).with_frames(frames, period)
        faulty = [RecentState(basis, state.start, PERIODS_OF_FAULT) for state in self.states[1:]]
        self.states = [normal, *faulty]

    def open(self, clock: float, buffer: FrameBuffer, period: float) -> None:
        """Add the state of an incident that began at `clock`."""
        self.states[-1] = self.latest.before(clock, period)
        self.states.append(self._state_since(clock, buffer, period))
        # To bound the memory, empty the states that no check reads. The first incident's state is read.
        n_open = len(self.states) - 1
        for index in range(2, n_open):
            if not is_checked_for_repair(index, n_open):
                self.states[index] = self.states[index].emptied()

    def evolve(self, clock: float, buffer: FrameBuffer, period: float) -> None:
        """Begin the latest state afresh at `clock`, because its incident has changed since then."""
        state = self._state_since(clock, buffer, period)
        self.states[-1] = replace(state, lead_up=self.latest.lead_up)

    def close(
        self, first: int, n_open: int, clock: float, buffer: FrameBuffer, period: float
    ) -> None:
        """Drop the states of incidents that ended at `clock`.

        `first` is the index of the earliest of these incidents, and `n_open` the number that stay open.
        """
        del self.states[first + 1 :]
        n_later = n_open - first
        if n_later:
            # The feed has never been seen with only the later incidents, so their states begin now.
            state = self._state_since(clock, buffer, period)
            self.states += [state.emptied()] * (n_later - 1)
            self.states.append(state)
        elif self.basis.reference is not None and self._is_latest_outdated(clock, period):
            self.states[-1] = RecentState(self.basis, clock, self.latest.min_periods)

    def set_lead_up(self, frames: Signals) -> None:
        """Record the frames from just before the latest state, which began abruptly."""
        self.states[-1] = replace(self.latest, lead_up=frames)

    def mark_followed_fault(self) -> None:
        """Record that the latest state has taken in a slow fault, and so cannot show the fault's end."""
        self.states[-1] = replace(self.latest, has_followed_fault=True)

    def accept(self, state: RecentState) -> None:
        """Make `state` the normal state, and drop all others."""
        self.states = [replace(state, min_periods=PERIODS_OF_NORMAL, inherited=None)]

    def forget_normal(self, clock: float) -> RecentState:
        """Empty the normal state, which shows a view that is no longer accepted, and return it as it was."""
        former = self.normal
        self.states[0] = former.emptied()
        self.last_alarm = clock
        return former

    def reopen(self, state: RecentState, n_incidents: int) -> None:
        """Add the states of incidents that stand again, before any others. Together they led to `state`."""
        if n_incidents:
            faulty = replace(state, min_periods=PERIODS_OF_FAULT)
            earlier = [faulty.emptied()] * (n_incidents - 1)
            self.states[1:1] = [*earlier, faulty]

    def follow(self, window: Window, clock: float, buffer: FrameBuffer, period: float) -> None:
        """Let the latest state take in the frames that no check has objected to.

        `window` has been checked at `clock`, and has neither opened nor ended an incident.
        """
        state = self.latest
        is_young = state.n_periods < PERIODS_OF_FAULT and not state.inherited
        if is_young or self.basis.reference is None:
            after, until = self._span_for_young_state(window, clock)
        else:
            after, until = self._span_for_settled_state(clock, period)
        frames = buffer.since(state.start)
        new = frames.take((frames[CLOCK] > after) & (frames[CLOCK] <= until))
        if len(new):
            self.states[-1] = state.with_frames(self._thinned(new, period), period)

    def _span_for_young_state(self, window: Window, clock: float) -> tuple[float, float]:
        """Return the clocks after which, and up to which, a state with too few frames takes new ones.

        It takes them without delay, up to the last frame that shows its view.
        """
        after = self.latest.until
        has_incidents = len(self.states) > 1
        if self.basis.reference is not None and not has_incidents:
            after = max(after, self.last_alarm)
        if window.tampering is None:
            return after, clock
        return after, window.frames[CLOCK][window.tampering.is_sound].max(initial=-np.inf)

    def _span_for_settled_state(self, clock: float, period: float) -> tuple[float, float]:
        """Return the clocks after which, and up to which, a state with enough frames takes new ones.

        Frames wait for a period, so that every window that holds them has been checked. They are taken a
        whole period at a time, because the state's reference must then be made anew.
        """
        after, until = self.latest.until, clock - period
        if until - after < period:
            return after, after
        return max(after, self.last_alarm), until

    def _state_since(self, clock: float, buffer: FrameBuffer, period: float) -> RecentState:
        """Return a new state of an incident, with the buffer's frames from `clock` on."""
        state = RecentState(self.basis, clock, PERIODS_OF_FAULT)
        if not buffer.frames:
            return state
        return state.with_frames(self._thinned(buffer.since(clock), period), period)

    def _is_latest_outdated(self, clock: float, period: float) -> bool:
        """Return whether the latest state no longer shows what a repaired feed looks like."""
        state = self.latest
        is_stale = state.frames is not None and clock - state.until > _STALE_PERIODS * period
        return is_stale or state.has_followed_fault

    def _thinned(self, frames: Signals, period: float) -> Signals:
        """Return about `_FRAMES_PER_PERIOD` frames of each period, evenly spaced."""
        fitted = self.basis.reference
        are_independent = fitted is not None and fitted.calibration.is_exchangeable
        if are_independent or len(frames) <= FEWEST_FRAMES:
            return frames
        n_periods = np.ptp(frames[CLOCK]) / period
        return frames.thinned(max(round(_FRAMES_PER_PERIOD * n_periods) + 1, FEWEST_FRAMES))
