"""One feed, frame by frame, from its signals to its incidents. docs/watching.md gives the rules."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..diagnosis.facts import FEWEST_FRAMES
from ..diagnosis.result import Diagnosis, Status
from ..images.spec import ImageSpec
from ..reference.readings import Readings, read
from ..reference.reference_set import MAX_CONDITIONS, Comparison, ReferenceSet
from ..reference.settings import Settings
from ..signals.family import Shape
from ..signals.table import Signals
from ..simulate.kinds import FROZEN_FEED, GEOMETRY, WRONG_VIEW
from . import abrupt, incidents, onset
from .incidents import Check, IncidentTracker, OpenIncident
from .pace import CLOCK, Lane, Pace
from .recent import Learnt, RecentState
from .stillness import Stillness
from .window import Finding, Window

# The feed with no incident needs so many periods for a reference of its own, and a standing fault so many.
PERIODS_OF_NORMAL, PERIODS_OF_FAULT = 3.0, 1.5
_STALE_PERIODS = 10  # After so many, the state from before an incident is of another season.
_FRAMES_PER_PERIOD = (
    24  # A state keeps about so many of each period, or all if the images are separate.
)
_MIN_WINDOW = 6  # In frames.


class Opened(NamedTuple):
    """An incident has opened at the time `start`, or the cause of an open one has become clear.

    `finding` shows what is new. `overall` is the test against what was learnt, if anything has been.
    """

    incident: OpenIncident
    start: float
    finding: Finding
    overall: Comparison | None


class Ended(NamedTuple):
    """An incident has ended at the time `end`."""

    incident: OpenIncident
    end: float


Event = Opened | Ended


@dataclass
class Session:
    """Takes a feed's frames in order, and opens and ends its incidents. It depends on the frames alone.

    Make one with `start`. It checks the view from the first frames on, and everything once it has
    `references`.

    Attributes
    ----------
    settings : Settings
    references : ReferenceSet, optional
        What was learnt and accepted. It never follows the feed.
    states : list of RecentState
        The feed as it has lately been with no incident, and then with each open one.
    tracker : IncidentTracker
    pace : Pace
    stillness : Stillness
    slow, quick : Lane
        The frames of the last few periods, and those of the last few minutes if the feed has many.
    last_alarm : float
        The clock of the last check that differed from the latest state. No frame before it is learnt.
    is_tested : bool
        Whether the last check could have found a faint fault.
    """

    settings: Settings
    references: ReferenceSet | None
    states: list[RecentState]
    tracker: IncidentTracker = field(default_factory=IncidentTracker)
    pace: Pace = field(default_factory=Pace)
    stillness: Stillness = field(default_factory=Stillness)
    slow: Lane = field(default_factory=lambda: Lane(frames_per_window=48, checks_per_window=8))
    quick: Lane = field(default_factory=lambda: Lane(frames_per_window=12, checks_per_window=4))
    last_alarm: float = -1.0
    is_tested: bool = False

    @classmethod
    def start(
        cls, shape: Shape, settings: Settings, references: ReferenceSet | None = None
    ) -> Session:
        """Begin a feed whose frames have this working shape. Without `references`, it is being learnt."""
        learnt = Learnt(shape, settings.seed, references.first if references else None)
        return cls(settings, references, [RecentState(learnt, 0.0, PERIODS_OF_NORMAL)])

    @property
    def status(self) -> Status:
        """That of the worst open incident. With none it is "normal", or "unknown" if that is not sure."""
        return self.tracker.status or ("normal" if self.is_tested else "unknown")

    @property
    def period(self) -> float:
        """The length of a window, in seconds."""
        return self.pace.period(self.references.first.calibration if self.references else None)

    @property
    def has_just_checked(self) -> bool:
        """Whether the last frame led to a check, by which an incident may come to be dated."""
        return self.pace.clock in (self.slow.last_check, self.quick.last_check)

    def push(self, signals: Signals, is_file: bool = False) -> list[Event]:
        """Take the raw signals of the next frames, with their times, and return what they lead to.

        `is_file` says that they come from image files. How they are divided among calls changes nothing.
        """
        events = []
        for index in range(len(signals)):
            frame = signals.take([index])
            clock = self.pace.advance(float(frame["time"][0]), is_file)
            events += self._take(frame.with_columns({CLOCK: np.array([clock])}), clock)
        return events

    def latest_window(self) -> Window | None:
        """Return the frames of the last period, or None if they are too few."""
        return self._window(self.slow, self.period)

    def readings(self, spec: ImageSpec) -> Readings | None:
        """Return the readings of the last period, or None if it has too few frames or nothing is learnt.

        A reference from an earlier release knows no view. Those readings are then taken against the frames
        that it has lately called normal.
        """
        window = self.latest_window()
        if window is None or window.against_learnt is None:
            return None
        _, reference, scaled, _ = window.against_learnt
        calibration = reference.calibration
        found = read(scaled, reference.rows, reference.scaler.template, calibration, spec)
        check = self.states[0].tamper_check
        if reference.scaler.view is not None or check is None:
            return found
        compared = check.look(window.frames).compared
        of_view = read(compared, check.compared, check.template, calibration, spec)
        return Readings(of_view.values | found.values, of_view.usual | found.usual)

    def learn(self, references: ReferenceSet, frames: Signals) -> None:
        """End the feed's learning. `frames` are the last that `references` were fitted on, in order.

        The signals may be another encoder's than before, so all earlier ones are dropped. Open incidents
        stay open.
        """
        self.references = references
        learnt = Learnt(references.first.scaler.shape, self.settings.seed, references.first)
        clock = self.pace.clock + frames["time"] - (self.pace.time or frames["time"][-1])
        normal = RecentState(learnt, 0.0, PERIODS_OF_NORMAL)
        self.states = [
            normal.with_frames(frames.with_columns({CLOCK: clock}), self.period),
            *(RecentState(learnt, state.start, PERIODS_OF_FAULT) for state in self.states[1:]),
        ]
        self.slow.frames = self.quick.frames = None

    def accept(self) -> list[OpenIncident] | None:
        """Make the present view normal, beside all that was, and end and return its incidents.

        It returns None if the view is normal already. While the feed is being learnt, the present view
        takes the old one's place. A view that cannot be accepted raises a `ValueError`.
        """
        if self.stillness.is_frozen:
            raise ValueError("Expected a view to accept, but the feed is frozen. Mend it first.")
        state = self._present_state()
        if state is None:
            return None
        if self.references is not None:
            condition = state.references.first if state.references else state.as_condition()
            first, *others = self.references.conditions  # The oldest that was accepted makes room.
            self.references = ReferenceSet([first, *[*others, condition][1 - MAX_CONDITIONS :]])
        self.states = [replace(state, min_periods=PERIODS_OF_NORMAL, inherited=None, lead_up=None)]
        return self.tracker.accept()

    def _take(self, frame: Signals, clock: float) -> list[Event]:
        scenes = self.references.first.scenes if self.references else None
        is_repeat = self.stillness.repeats(frame, clock, scenes)
        events = self._check_stillness(clock)
        if is_repeat:
            return events
        quick = self.pace.quick
        is_slow_due = self.slow.offer(frame, self.period)
        if quick and self.quick.offer(frame, quick):
            events += self._check_last_minute(quick)
        if is_slow_due:
            events += self._check_last_period(self.period)
        return events

    def _check_stillness(self, clock: float) -> list[Event]:
        kinds = [incident.kind for incident in self.tracker.open]
        if self.stillness.is_frozen == (FROZEN_FEED in kinds):
            return []
        if not self.stillness.is_frozen:
            back = Check(clock, self.period, back_to=kinds.index(FROZEN_FEED), is_certain=True)
            assert self.pace.time is not None
            return self._end(self.tracker.update(back), clock, self.pace.time)
        finding = Finding(Diagnosis.measured([FROZEN_FEED]))
        step = self.tracker.update(self._certain(finding))
        return self._enter(
            step, self.stillness.since_clock, self.stillness.since_time, finding, None
        )

    def _check_last_minute(self, seconds: float) -> list[Event]:
        window = self._window(self.quick, seconds)
        if window is None:
            return []
        state = self.states[-1]
        if state.lead_up and abrupt.is_mended(window, state.lead_up, state.learnt):
            back = Check(
                self.pace.clock, self.period, back_to=len(self.states) - 2, is_certain=True
            )
            return self._end(self.tracker.update(back), *_first_of(window.frames))

        kept = self.quick.since(state.start)
        lead_up = kept.take(kept[CLOCK] < window.frames[CLOCK][0])
        finding = abrupt.abrupt_fault(window, lead_up, state.learnt)
        if finding is None:
            return []
        first = onset.of_abrupt_change(kept, len(window.frames))
        step = self.tracker.update(self._certain(finding))
        events = self._enter(step, *_first_of(kept.take([first])), finding, window.against_learnt)
        if events:
            self.states[-1] = replace(self.states[-1], lead_up=lead_up.take(slice(first)))
        return events

    def _check_last_period(self, period: float) -> list[Event]:
        window = self._window(self.slow, period)
        if window is None:
            return []
        learnt = window.against_learnt
        self.is_tested = bool(
            learnt and learnt.verdict.status != "unknown" and not learnt.reference.shortfall
        )
        sudden, overall = window.sudden, window.overall
        if sudden or window.back_to is not None:
            self.last_alarm = self.pace.clock
        if sudden and _may_be_repair(window, sudden):
            sudden = None
        if window.back_to is None and sudden and sudden.comparison is None:
            check = self._certain(sudden)
        else:
            check = Check(
                self.pace.clock,
                period,
                sudden=sudden.diagnosis if sudden else None,
                overall=overall.diagnosis if overall else None,
                back_to=window.back_to,
                is_same_fault=sudden is not None and window.is_same_fault,
            )

        step = self.tracker.update(check)
        if step is None:
            self._follow(window, period)
            return []
        if isinstance(step, incidents.Named):
            assert overall
            return [Opened(step.incident, float(window.frames["time"][0]), overall, learnt)]
        around = self.slow.since(max(step.since - period, self.states[-1].start))
        if isinstance(step, incidents.Ended):
            first = onset.of_return(window, around)
            return self._end(step, *_first_of(around.take([first])))

        is_slow = isinstance(step, incidents.Opened) and not step.is_sudden
        finding = overall if is_slow else sudden
        assert finding
        first = onset.of_finding(window, finding, around)
        if (
            is_slow and not sudden
        ):  # The latest state has followed the fault, so it cannot show its end.
            self.states[-1] = replace(self.states[-1], is_tainted=True)
        return self._enter(step, *_first_of(around.take([first])), finding, learnt)

    def _window(self, lane: Lane, seconds: float) -> Window | None:
        """Return a lane's last frames, but none from before the latest state began."""
        if lane.frames is None:
            return None
        # A frame that lies exactly one window back belongs to the window before.
        frames = lane.since(max(self.pace.clock - 0.995 * seconds, self.states[-1].start))
        if len(frames) < _MIN_WINDOW:
            return None
        opened = list(self.tracker.open)
        return Window(
            frames, self.pace.gap, self.references, list(self.states), opened, self.settings
        )

    def _certain(self, finding: Finding) -> Check:
        diagnosis = finding.diagnosis
        return Check(self.pace.clock, self.period, diagnosis, diagnosis, is_certain=True)

    def _enter(
        self,
        step: incidents.Step | None,
        clock: float,
        time: float,
        finding: Finding,
        overall: Comparison | None,
    ) -> list[Event]:
        """Begin a new state at this moment: that of a new incident, or another of the latest one."""
        old = self.states[-1]
        new = RecentState(old.learnt, clock, PERIODS_OF_FAULT)
        if self.slow.frames:
            new = new.with_frames(self._thinned(self.slow.since(clock)), self.period)
        if not isinstance(step, incidents.Opened):
            self.states[-1] = replace(new, lead_up=old.lead_up)
            return []
        self.states[-1:] = [old.before(clock, self.period), new]
        return [Opened(step.incident, time, finding, overall)]

    def _end(self, step: incidents.Step | None, clock: float, time: float) -> list[Event]:
        """Return to an earlier state at this moment, and forget the frames of the incidents that end."""
        assert isinstance(step, incidents.Ended)
        del self.states[len(self.tracker.open) + 1 :]
        state = self.states[-1]
        is_stale = state.frames is not None and clock - state.until > _STALE_PERIODS * self.period
        if self.references and (is_stale or state.is_tainted):
            self.states[-1] = RecentState(state.learnt, clock, state.min_periods)
        if self.slow.frames:
            is_kept = self.slow.frames[CLOCK] >= clock
            if self.references is None:  # What comes and goes at a new time of day may be a night.
                is_kept |= self._is_at_new_time(state)
            self.slow.frames = self.slow.frames.take(is_kept)
        if self.quick.frames:
            self.quick.frames = self.quick.since(clock)
        return [Ended(incident, time) for incident in step.incidents]

    def _is_at_new_time(self, state: RecentState) -> np.ndarray:
        assert self.slow.frames
        if state.tamper_check is None:
            return np.ones(len(self.slow.frames), bool)
        return state.tamper_check.look(self.slow.frames).is_unknown

    def _follow(self, window: Window, period: float) -> None:
        """Let the latest state take in the frames that no check has objected to.

        A young state takes them at once, up to the last that shows its view. Later they first wait for a
        period, so that every window that holds them has been checked.
        """
        state, now = self.states[-1], self.pace.clock
        after = max(state.until, self.last_alarm if self.references else -np.inf)
        is_young = self.references is None or (
            state.n_periods < PERIODS_OF_FAULT and not state.inherited
        )
        if is_young and len(self.states) > 1:
            after = state.until
        if not is_young:
            if now - state.until < 2 * period:
                return
            until = now - period
        elif window.sighting is None:
            until = now
        else:
            until = window.frames[CLOCK][window.sighting.is_sound].max(initial=-np.inf)
        frames = self.slow.since(state.start)
        new = frames.take((frames[CLOCK] > after) & (frames[CLOCK] <= until))
        if len(new):
            self.states[-1] = state.with_frames(self._thinned(new), period)

    def _thinned(self, frames: Signals) -> Signals:
        is_separate = (
            self.references is not None and self.references.first.calibration.is_exchangeable
        )
        if is_separate or len(frames) <= FEWEST_FRAMES:
            return frames
        n_periods = np.ptp(frames[CLOCK]) / self.period
        return frames.thinned(max(round(_FRAMES_PER_PERIOD * n_periods) + 1, FEWEST_FRAMES))

    def _present_state(self) -> RecentState | None:
        """Return the state that `accept` is to make normal, or None if nothing differs."""
        state, window = self.states[-1], self.latest_window()
        if (
            window is not None and window.sudden is not None
        ):  # It has changed, and is yet to be announced.
            first = onset.of_finding(window, window.sudden, window.frames)
            state = RecentState(state.learnt, float(window.frames[CLOCK][first]), PERIODS_OF_FAULT)
        elif not self.tracker.open:
            return None
        if state.references is None:  # Any frames will do now, however little time they span.
            lanes = [lane.since(state.start) for lane in (self.slow, self.quick) if lane.frames]
            if lanes:
                state = state.before(-np.inf, self.period).with_frames(
                    max(lanes, key=len), self.period
                )
        return state


def _may_be_repair(window: Window, sudden: Finding) -> bool:
    """Return whether the frames since a sudden change are of an earlier state, or too few to tell.

    A window that holds the moment of a repair is like neither the faulty state nor the sound one.
    """
    if not window.incidents or window.back_to is not None:
        return False
    first = onset.of_finding(window, sudden, window.frames)
    since = replace(window, frames=window.frames.take(slice(first, None)))
    if len(since.frames) < _MIN_WINDOW or since.back_to is not None:
        return True
    is_of_view = sudden.diagnosis.kind in (GEOMETRY, WRONG_VIEW)
    return is_of_view and since.has_earlier_view


def _first_of(frames: Signals) -> tuple[float, float]:
    """Return the clock and the time of the first of some frames."""
    return float(frames[CLOCK][0]), float(frames["time"][0])
