"""One feed, frame by frame, from its signals to its incidents. docs/watching.md gives the rules."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..diagnosis.facts import FEWEST_FRAMES
from ..diagnosis.result import Diagnosis, Status
from ..reference.readings import Readings, read, read_all
from ..reference.reference_set import MAX_CONDITIONS, Comparison, ReferenceSet
from ..reference.settings import Settings
from ..signals.encoder import Encoder
from ..signals.family import Shape
from ..signals.table import Signals
from ..simulate.kinds import FROZEN_FEED
from . import abrupt, content, onset, repairs
from .incidents import Check, Close, IncidentTracker, Name, Open, OpenIncident, Shift
from .pace import CLOCK, KEPT_WINDOWS, MIN_WINDOW, Lane, Pace, start_of
from .recent import Learnt, RecentState
from .stillness import Stillness
from .window import Finding, Window, is_clearly_quiet

# The feed with no incident needs so many periods for a reference of its own, and a standing fault so many.
PERIODS_OF_NORMAL, PERIODS_OF_FAULT = 3.0, 1.5
_STALE_PERIODS = 10  # After so many, the state from before an incident is of another season.
# A state keeps about so many frames of each period, or all if the images are separate.
_FRAMES_PER_PERIOD = 24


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


class _Moment(NamedTuple):
    """A frame's time on the feed's own `clock`, and its `time` on the camera's."""

    clock: float
    time: float

    @classmethod
    def of(cls, frames: Signals, index: int) -> _Moment:
        return cls(float(frames[CLOCK][index]), float(frames["time"][index]))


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
    def has_doubts(self) -> bool:
        """Whether it has no incident, and the last check has shown something that may become one."""
        return not self.tracker.open and bool(self.tracker.seen_since)

    @property
    def normal_until(self) -> float | None:
        """The time of the last frame that no check has objected to, if there is one."""
        frames = self.states[0].frames
        return float(frames["time"][-1]) if frames else None

    @property
    def period(self) -> float:
        """The length of a window, in seconds."""
        return self.pace.period(self.references.first.calibration if self.references else None)

    @property
    def has_just_checked(self) -> bool:
        """Whether the last frame led to a check, by which an incident may come to be dated."""
        return self.pace.clock in (self.slow.last_check, self.quick.last_check)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the view has gone missing within the last period, which may yet become an incident."""
        window = self.latest_window()
        if window is None or window.sighting is None or not window.sighting.is_sound.any():
            return False
        last_sound = np.flatnonzero(window.sighting.is_sound)[-1]
        return bool(window.sighting.is_missing[last_sound:].any())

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
        if not self.slow.frames:
            return None
        return self._window(self.slow, self.slow.start_of_full_window(self.pace.clock, self.period))

    def readings(self, encoder: Encoder) -> Readings | None:
        """Return the readings of the last period, or None if it has too few frames or nothing is learnt.

        A reference from an earlier release knows no view. Those readings are then taken against the frames
        that it has lately called normal.
        """
        window = self.latest_window()
        if window is None or window.against_learnt is None:
            return None
        assert self.references
        comparison, reference = window.against_learnt, window.against_learnt.reference
        found = read_all(encoder, self.references, comparison, self.references.harm(comparison))
        check = self.states[0].tamper_check
        if reference.scaler.view is not None or check is None:
            return found
        compared = check.look(window.frames).compared
        of_view = read(
            compared, check.compared, check.template, reference.calibration, encoder.spec
        )
        return of_view | found

    def learn(self, references: ReferenceSet, frames: Signals) -> None:
        """End the feed's learning. `frames` are the last that `references` were fitted on, in order.

        The signals may be another encoder's than before, so all earlier ones are dropped. Open incidents
        stay open.
        """
        self.references = references
        learnt = Learnt(references.first.scaler.shape, self.settings.seed, references.first)
        clock = self.pace.clock + frames["time"] - (self.pace.time or frames["time"][-1])
        frames = frames.with_columns({CLOCK: clock})
        self.states = [
            RecentState(learnt, 0.0, PERIODS_OF_NORMAL).with_frames(frames, self.period),
            *(RecentState(learnt, state.start, PERIODS_OF_FAULT) for state in self.states[1:]),
        ]
        self.slow.frames = self.quick.frames = None
        for index in range(len(frames)):  # So the first window is a whole one.
            self.slow.offer(frames.take([index]), self.period, self.pace.gap)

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
            if len(self.references.conditions) >= MAX_CONDITIONS:
                raise ValueError(
                    f"Expected at most {MAX_CONDITIONS} views, and this would be one more. Learn the feed "
                    "again, with abn-drift feeds DIR relearn NAME."
                )
            condition = state.references.first if state.references else state.as_condition()
            self.references = ReferenceSet([*self.references.conditions, condition])
        self.states = [replace(state, min_periods=PERIODS_OF_NORMAL, inherited=None)]
        return self.tracker.accept()

    def forget_windows(self) -> None:
        """Drop the frames that the checks look at, and what they have shown. The next come in another way."""
        self.slow.frames = self.quick.frames = None
        self.tracker.seen_since = {}
        self.is_tested = False

    def take_back(self, incidents: list[OpenIncident]) -> list[OpenIncident]:
        """Undo the last `accept`, which ended these incidents, and return those that are open again.

        None are if the feed has since returned to an earlier view. The recent state may hold the view that
        is taken back, so what was learnt stands in for it.
        """
        assert self.references is not None
        self.references = ReferenceSet(self.references.conditions[:-1])
        self.last_alarm = self.pace.clock
        accepted, *later = self.states
        self.states = [accepted.emptied(), *later]
        window = self.latest_window()
        if window is not None and is_clearly_quiet(window.against_learnt):
            return []
        self.is_tested = False
        if incidents:
            faulty = replace(accepted, min_periods=PERIODS_OF_FAULT)
            self.states[1:1] = [*[faulty.emptied()] * (len(incidents) - 1), faulty]
            self.tracker.open[:0] = incidents
        return incidents

    def _take(self, frame: Signals, clock: float) -> list[Event]:
        scenes = self.references.first.scenes if self.references else None
        was_frozen = self.stillness.is_frozen
        is_repeat = self.stillness.repeats(frame, clock, scenes)
        events = self._on_stillness() if self.stillness.is_frozen != was_frozen else []
        if is_repeat or self.stillness.is_frozen:
            return events
        quick = self.pace.quick
        is_slow_due = self.slow.offer(frame, self.period, self.pace.gap)
        if quick and self.quick.offer(frame, quick, self.pace.gap):
            events += self._check_last_minute(quick)
        if is_slow_due:
            events += self._check_last_period()
        return events

    def _on_stillness(self) -> list[Event]:
        """Open an incident if the picture has just frozen, or end it if the picture has just moved again."""
        frozen = [i for i, each in enumerate(self.tracker.open) if each.kind == FROZEN_FEED]
        if self.stillness.is_frozen and not frozen:
            finding = Finding(Diagnosis.measured([FROZEN_FEED]))
            since = _Moment(self.stillness.since_clock, self.stillness.since_time)
            return self._open_at_once(finding, since, None)
        if frozen and not self.stillness.is_frozen:
            assert self.pace.time is not None
            return self._end_at_once(frozen, _Moment(self.pace.clock, self.pace.time))
        return []

    def _check_last_minute(self, seconds: float) -> list[Event]:
        window = self._window(self.quick, start_of(self.pace.clock, seconds))
        if window is None:
            return []
        state = self.states[-1]
        kept = self.quick.since(max(state.start, self.pace.clock - KEPT_WINDOWS * seconds))
        lead_up = kept.take(kept[CLOCK] < window.frames[CLOCK][0])
        if (
            self.tracker.open
            and state.lead_up
            and abrupt.is_mended(window, state.lead_up, lead_up, state.learnt)
        ):
            return self._end_at_once([len(self.tracker.open) - 1], _Moment.of(window.frames, 0))

        finding = abrupt.abrupt_fault(window, lead_up, state.learnt)
        if finding is None:
            return []
        first = onset.of_abrupt_change(kept, len(window.frames), state.learnt)
        events = self._open_at_once(finding, _Moment.of(kept, first), window.against_learnt)
        self.states[-1] = replace(self.states[-1], lead_up=lead_up.take(slice(first)))
        return events

    def _check_last_period(self) -> list[Event]:
        window = self.latest_window()
        if window is None:
            return []
        learnt = window.against_learnt
        self.is_tested = bool(
            learnt and learnt.verdict.status != "unknown" and not learnt.reference.shortfall
        )
        with_new_content = content.window_with_new_content(
            window, lambda: self._window(self.slow, 0)
        )
        # New content that shows only in the longer window is no more gone than it is in any one.
        is_standing = with_new_content is not None and self.tracker.status == "changed"
        mended = [] if is_standing else repairs.mended(window)
        if with_new_content is not None and not self.tracker.open:
            window = with_new_content
        if window.change_from_recent or mended:
            self.last_alarm = self.pace.clock
        check = self._check_of(window, mended)
        step = self.tracker.update(check._replace(is_new_content=with_new_content is not None))
        if step is None:
            self._follow(window)
            return []
        if isinstance(step, Name):
            assert window.change_from_learnt
            start = _Moment.of(window.frames, 0).time
            return [Opened(step.incident, start, window.change_from_learnt, learnt)]

        earliest = min(step.since - self.period, float(window.frames[CLOCK][0]))
        around = self.slow.since(max(earliest, self.states[-1].start))
        if isinstance(step, Close):
            first = onset.of_repair(window, mended[0], around)
            return self._end(step, mended, _Moment.of(around, first))
        return self._enter_next_state(step, window, around)

    def _check_of(self, window: Window, mended: list[int]) -> Check:
        """Return what the tracker is to know of a window."""
        sudden, overall = window.change_from_recent, window.change_from_learnt
        check = Check(self.pace.clock, self.period, overall=overall.diagnosis if overall else None)
        if sudden is None or repairs.may_be_repair(window, sudden, mended):
            return check._replace(mended=mended)
        if sudden.is_sighting:
            return self._certain(sudden.diagnosis)
        is_same_fault = repairs.is_same_fault(window, sudden.diagnosis.kind)
        return check._replace(sudden=sudden.diagnosis, is_same_fault=is_same_fault)

    def _enter_next_state(self, step: Open | Shift, window: Window, around: Signals) -> list[Event]:
        """Date the change that a window shows among the frames `around` it, and begin a new state there."""
        is_sudden = isinstance(step, Shift) or step.is_sudden
        finding = window.change_from_recent if is_sudden else window.change_from_learnt
        assert finding
        first = onset.of_finding(window, finding, around)
        start = _Moment.of(around, first)
        if isinstance(step, Shift):
            lead_up = self.states[-1].lead_up
            self.states[-1] = replace(self._state_from(start.clock), lead_up=lead_up)
            return []

        if window.change_from_recent is None:
            # The latest state has followed the fault, so it cannot show its end.
            self.states[-1] = replace(self.states[-1], is_tainted=True)
        finding = finding.from_frame(first - (len(around) - len(window.frames)))
        incident = self.tracker.name_latest(finding.diagnosis.kind)
        self._add_state(start.clock)
        return [Opened(incident, start.time, finding, window.against_learnt)]

    def _window(self, lane: Lane, start: float) -> Window | None:
        """Return a lane's frames from that clock on, but none from before the latest state began."""
        frames = lane.since(max(start, self.states[-1].start))
        if len(frames) < MIN_WINDOW:
            return None
        opened = list(self.tracker.open)
        return Window(
            frames, self.pace.gap, self.references, list(self.states), opened, self.settings
        )

    def _certain(self, diagnosis: Diagnosis) -> Check:
        return Check(self.pace.clock, self.period, diagnosis, diagnosis, is_certain=True)

    def _open_at_once(
        self, finding: Finding, start: _Moment, overall: Comparison | None
    ) -> list[Event]:
        step = self.tracker.update(self._certain(finding.diagnosis))
        self._add_state(start.clock)
        assert isinstance(step, Open)
        return [Opened(step.incident, start.time, finding, overall)]

    def _end_at_once(self, mended: list[int], end: _Moment) -> list[Event]:
        step = self.tracker.update(
            Check(self.pace.clock, self.period, mended=mended, is_certain=True)
        )
        assert isinstance(step, Close)
        return self._end(step, mended, end)

    def _state_from(self, clock: float) -> RecentState:
        """Return a new state of a standing fault, with the frames from that clock on."""
        state = RecentState(self.states[0].learnt, clock, PERIODS_OF_FAULT)
        if self.slow.frames:
            return state.with_frames(self._thinned(self.slow.since(clock)), self.period)
        return state

    def _add_state(self, clock: float) -> None:
        """Begin the state of an incident that has just opened, and empty one that is no longer tested."""
        self.states[-1:] = [self.states[-1].before(clock, self.period), self._state_from(clock)]
        n_open = len(self.tracker.open)
        for index in range(2, n_open):
            if not repairs.is_tested(index, n_open):
                self.states[index] = self.states[index].emptied()

    def _end(self, step: Close, mended: list[int], end: _Moment) -> list[Event]:
        """Return to the state from before the mended incidents, and forget the frames that showed them."""
        n_earlier = mended[0]
        n_later = len(self.tracker.open) - n_earlier
        del self.states[n_earlier + 1 :]
        state = self.states[-1]
        # If later incidents stand, the feed has never been seen with those alone.
        if n_later:
            latest = self._state_from(end.clock)
            self.states += [latest.emptied()] * (n_later - 1)
            self.states.append(latest)
        elif self.references and (state.is_tainted or self._is_stale(state, end.clock)):
            self.states[-1] = RecentState(state.learnt, end.clock, state.min_periods)

        if self.slow.frames:
            is_kept = self.slow.frames[CLOCK] >= end.clock
            if self.references is None:  # What comes and goes at a new time of day may be a night.
                is_kept |= self._is_at_new_time(state)
            self.slow.frames = self.slow.frames.take(is_kept)
        if self.quick.frames:
            self.quick.frames = self.quick.since(end.clock)
        return [Ended(incident, end.time) for incident in step.incidents]

    def _is_stale(self, state: RecentState, clock: float) -> bool:
        return state.frames is not None and clock - state.until > _STALE_PERIODS * self.period

    def _is_at_new_time(self, state: RecentState) -> np.ndarray:
        assert self.slow.frames
        if state.tamper_check is None:
            return np.ones(len(self.slow.frames), bool)
        return state.tamper_check.look(self.slow.frames).is_unknown

    def _follow(self, window: Window) -> None:
        """Let the latest state take in the frames that no check has objected to."""
        state = self.states[-1]
        is_young = state.n_periods < PERIODS_OF_FAULT and not state.inherited
        if is_young or self.references is None:
            after, until = self._span_for_young_state(window)
        else:
            after, until = self._span_for_settled_state()
        frames = self.slow.since(state.start)
        new = frames.take((frames[CLOCK] > after) & (frames[CLOCK] <= until))
        if len(new):
            self.states[-1] = state.with_frames(self._thinned(new), self.period)

    def _span_for_young_state(self, window: Window) -> tuple[float, float]:
        """A young state takes its frames at once, up to the last that shows its view."""
        after = self.states[-1].until
        if self.references and not self.tracker.open:
            after = max(after, self.last_alarm)
        if window.sighting is None:
            return after, self.pace.clock
        return after, window.frames[CLOCK][window.sighting.is_sound].max(initial=-np.inf)

    def _span_for_settled_state(self) -> tuple[float, float]:
        """Frames wait for a period, so that every window that holds them has been checked.

        They are taken a period at a time, since the state's reference is then made anew.
        """
        after, until = self.states[-1].until, self.pace.clock - self.period
        if until - after < self.period:
            return after, after
        return max(after, self.last_alarm), until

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
        if window is not None and window.change_from_recent is not None:
            # It has changed, and that is yet to be announced.
            first = onset.of_finding(window, window.change_from_recent, window.frames)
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
