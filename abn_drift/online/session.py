"""One feed, frame by frame, from its signals to its incidents. docs/watching.md gives the rules.

A `Session` runs the checks. An `IncidentTracker` decides what they lead to, and a `StateChain` keeps the
recent states that they compare the feed with.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..diagnosis.result import Diagnosis, Status
from ..reference.readings import Readings, read, read_all
from ..reference.reference_set import MAX_CONDITIONS, Comparison, ReferenceSet
from ..reference.settings import Settings
from ..signals.encoder import Encoder
from ..signals.family import Shape
from ..signals.table import Signals
from ..simulate.kinds import FROZEN_FEED
from . import abrupt, content, onset, repairs
from .buffer import KEPT_WINDOWS, MIN_WINDOW, FrameBuffer, start_of
from .chain import PERIODS_OF_FAULT, StateChain
from .freezing import FreezeCheck
from .incidents import Check, Close, Evolve, Identify, IncidentTracker, Open, OpenIncident, Step
from .pace import CLOCK, Pace
from .recent import FeedBasis, RecentState
from .tampering import TamperResult
from .window import Finding, Window, is_clearly_quiet


class Opened(NamedTuple):
    """An incident has opened, or the cause of an open one has become clear.

    Attributes
    ----------
    incident : OpenIncident
    start : float
        When the change began, in seconds since 1970 on the camera's clock.
    finding : Finding
        What is new.
    overall : Comparison, optional
        The test against what was learnt, if one was made.
    """

    incident: OpenIncident
    start: float
    finding: Finding
    overall: Comparison | None


class Ended(NamedTuple):
    """An incident has ended at the time `end`, in seconds since 1970 on the camera's clock."""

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

    Make one with `start`. It checks the view from the first frames on, and everything else once it has
    `references`.

    Attributes
    ----------
    settings : Settings
    references : ReferenceSet, optional
        What was learnt and accepted. It never follows the feed.
    chain : StateChain
        The feed's recent states, which do follow it.
    tracker : IncidentTracker
    pace : Pace
    freeze_check : FreezeCheck
    slow, quick : FrameBuffer
        The frames of the last few periods, and those of the last few minutes if the feed has many.
    is_tested : bool
        Whether the last check could have found a faint fault.
    """

    settings: Settings
    references: ReferenceSet | None
    chain: StateChain
    tracker: IncidentTracker = field(default_factory=IncidentTracker)
    pace: Pace = field(default_factory=Pace)
    freeze_check: FreezeCheck = field(default_factory=FreezeCheck)
    slow: FrameBuffer = field(
        default_factory=lambda: FrameBuffer(frames_per_window=48, checks_per_window=8)
    )
    quick: FrameBuffer = field(
        default_factory=lambda: FrameBuffer(frames_per_window=12, checks_per_window=4)
    )
    is_tested: bool = False

    @classmethod
    def start(
        cls, shape: Shape, settings: Settings, references: ReferenceSet | None = None
    ) -> Session:
        """Begin a feed whose frames have this working shape. Without `references`, it is being learnt."""
        basis = FeedBasis(shape, settings.seed, references.first if references else None)
        return cls(settings, references, StateChain.start(basis))

    @property
    def status(self) -> Status:
        """The status of the worst open incident, or else "normal" if the feed `is_tested`, or "unknown"."""
        return self.tracker.status or ("normal" if self.is_tested else "unknown")

    @property
    def has_unconfirmed_change(self) -> bool:
        """Whether no incident is open, but the last check has shown something that may become one."""
        return not self.tracker.open and bool(self.tracker.seen_since)

    @property
    def is_view_missing(self) -> bool:
        """Whether the view has gone missing within the last period, which may yet become an incident."""
        tampering = self._recent_tampering()
        if tampering is None:
            return False
        last_sound = np.flatnonzero(tampering.is_sound)[-1]
        return bool(tampering.is_missing[last_sound:].any())

    @property
    def is_view_disturbed(self) -> bool:
        """Whether the view has been lost, moved or partly covered within the last period, and still is."""
        tampering = self._recent_tampering()
        return tampering is not None and not tampering.is_sound[-1]

    @property
    def normal_until(self) -> float | None:
        """The camera's time of the last frame that the normal state has taken in, if there is one."""
        frames = self.chain.normal.frames
        return float(frames["time"][-1]) if frames else None

    @property
    def period(self) -> float:
        """The feed's period in seconds, which is the length of the windows that are tested."""
        return self.pace.period(self.references.first.calibration if self.references else None)

    @property
    def has_just_checked(self) -> bool:
        """Whether the last frame led to a check. An incident may later be dated to such a frame."""
        return self.pace.clock in (self.slow.last_check, self.quick.last_check)

    def push(self, signals: Signals, is_file: bool = False) -> list[Event]:
        """Take the raw signals of the next frames, with their times, and return the events that follow.

        `is_file` says that the frames come from image files, and not from a video. The result is the same
        however the frames are divided among calls.
        """
        events = []
        for index in range(len(signals)):
            frame = signals.take([index])
            clock = self.pace.advance(float(frame["time"][0]), is_file)
            events += self._push_frame(frame.with_columns({CLOCK: np.array([clock])}))
        return events

    def latest_window(self) -> Window | None:
        """Return the frames of the last period, or None if they are too few."""
        if not self.slow.frames:
            return None
        return self._window(self.slow, self.slow.start_of_full_window(self.pace.clock, self.period))

    def readings(self, encoder: Encoder) -> Readings | None:
        """Return the readings of the last period, or None if it has too few frames or nothing is learnt.

        A reference from an earlier release has no fixed view. The readings of the view are then taken
        against the frames of the normal state.
        """
        window = self.latest_window()
        if window is None or window.against_learnt is None:
            return None
        assert self.references
        comparison, reference = window.against_learnt, window.against_learnt.reference
        found = read_all(encoder, self.references, comparison, self.references.harm(comparison))
        check = self.chain.normal.tamper_check
        if reference.scaler.view is not None or check is None:
            return found
        compared = check.run(window.frames).compared
        of_view = read(
            compared, check.compared, check.template, reference.calibration, encoder.spec
        )
        return of_view | found

    def learn(self, references: ReferenceSet, frames: Signals) -> None:
        """End the feed's learning. `frames` are the last ones that `references` were fitted on, in order.

        Their signals may be another encoder's than before, so all earlier signals are dropped. Open
        incidents stay open.
        """
        self.references = references
        basis = FeedBasis(references.first.scaler.shape, self.settings.seed, references.first)
        clock = self.pace.clock + frames["time"] - (self.pace.time or frames["time"][-1])
        frames = frames.with_columns({CLOCK: clock})
        self.chain.rebuild(basis, frames, self.period)
        self.slow.frames = self.quick.frames = None
        for index in range(len(frames)):  # This makes the first window a whole one.
            self.slow.offer(frames.take([index]), self.period, self.pace.gap)

    def accept(self) -> list[OpenIncident] | None:
        """Add the present view to those that are normal, and end all incidents.

        While the feed is being learnt, the present view takes the place of the old one.

        Returns
        -------
        list of OpenIncident, or None
            The incidents that have ended, the latest first. It is None if the view is normal already.

        Raises
        ------
        ValueError
            If the feed is frozen, has too many views, or has shown too little of this one.
        """
        if self.freeze_check.is_frozen:
            raise ValueError("Expected a view to accept, but the feed is frozen. Mend it first.")
        state = self._state_to_accept()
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
        self.chain.accept(state)
        return self.tracker.accept()

    def take_back(self, incidents: list[OpenIncident]) -> list[OpenIncident]:
        """Undo the last `accept`, which ended these incidents, and return those that are open again.

        None are if the feed has since returned to an earlier view. The normal state may hold the view that
        is taken back, so it is emptied, and what was learnt stands in for it.
        """
        assert self.references is not None
        self.references = ReferenceSet(self.references.conditions[:-1])
        accepted = self.chain.forget_normal(self.pace.clock)
        window = self.latest_window()
        if window is not None and is_clearly_quiet(window.against_learnt):
            return []
        self.is_tested = False
        self.chain.reopen(accepted, len(incidents))
        self.tracker.open[:0] = incidents
        return incidents

    def forget_windows(self) -> None:
        """Drop the buffered frames and what they have shown, because later ones are decoded differently."""
        self.slow.frames = self.quick.frames = None
        self.tracker.seen_since = {}
        self.is_tested = False

    def _recent_tampering(self) -> TamperResult | None:
        """Return the tamper check of the last period, or None unless some of its frames show the view."""
        window = self.latest_window()
        tampering = window.tampering if window else None
        if tampering is None or not tampering.is_sound.any():
            return None
        return tampering

    def _push_frame(self, frame: Signals) -> list[Event]:
        """Take one frame, which `pace` has counted, and run the checks that are due."""
        scenes = self.references.first.scenes if self.references else None
        was_frozen = self.freeze_check.is_frozen
        is_repeat = self.freeze_check.advance(frame, self.pace.clock, scenes)
        events = self._on_freeze_or_thaw() if self.freeze_check.is_frozen != was_frozen else []
        if is_repeat or self.freeze_check.is_frozen:
            return events
        quick_window = self.pace.quick_window
        is_slow_due = self.slow.offer(frame, self.period, self.pace.gap)
        if quick_window and self.quick.offer(frame, quick_window, self.pace.gap):
            events += self._check_last_minute(quick_window)
        if is_slow_due:
            events += self._check_last_period()
        return events

    def _on_freeze_or_thaw(self) -> list[Event]:
        """Open an incident if the picture has just frozen, or end it if the picture has just moved again."""
        freeze = self.freeze_check
        frozen = [i for i, each in enumerate(self.tracker.open) if each.kind == FROZEN_FEED]
        if freeze.is_frozen and not frozen:
            finding = Finding(Diagnosis.measured([FROZEN_FEED]))
            return self._open_at_once(finding, _Moment(freeze.since_clock, freeze.since_time), None)
        if frozen and not freeze.is_frozen:
            assert self.pace.time is not None
            return self._end_at_once(frozen, _Moment(self.pace.clock, self.pace.time))
        return []

    def _check_last_minute(self, seconds: float) -> list[Event]:
        """Look for an abrupt fault, or for the repair of one, in a window of so many seconds."""
        window = self._window(self.quick, start_of(self.pace.clock, seconds))
        if window is None:
            return []
        kept = self.quick.since(
            max(self.chain.latest.start, self.pace.clock - KEPT_WINDOWS * seconds)
        )
        lead_up = kept.take(kept[CLOCK] < window.frames[CLOCK][0])
        if abrupt.is_repaired(window, lead_up):
            return self._end_at_once([len(self.tracker.open) - 1], _Moment.of(window.frames, 0))

        finding = abrupt.find_fault(window, lead_up)
        if finding is None:
            return []
        first = onset.of_abrupt_change(kept, len(window.frames), self.chain.basis)
        events = self._open_at_once(finding, _Moment.of(kept, first), window.against_learnt)
        self.chain.set_lead_up(lead_up.take(slice(first)))
        return events

    def _check_last_period(self) -> list[Event]:
        """Test the last period, give the result to the tracker, and act on what that decides."""
        window = self.latest_window()
        if window is None:
            return []
        self.is_tested = window.could_show_faint_fault
        with_new_content = content.window_with_new_content(
            window, all_kept=lambda: self._window(self.slow, 0)
        )
        is_new_content = with_new_content is not None
        # New content may show only in the longer window. Until it is gone from that too, nothing ends.
        is_content_standing = is_new_content and self.tracker.status == "changed"
        repaired = [] if is_content_standing else repairs.find_repaired(window)
        if with_new_content is not None and not self.tracker.open:
            window = with_new_content
        if window.change_from_recent or repaired:
            self.chain.last_alarm = self.pace.clock

        check = self._check_of(window, repaired)._replace(is_new_content=is_new_content)
        step = self.tracker.update(check)
        if step is None:
            self.chain.follow(window, self.pace.clock, self.slow, self.period)
            return []
        return self._take_step(step, window, repaired)

    def _check_of(self, window: Window, repaired: list[int]) -> Check:
        """Sum up a window for the tracker. `repaired` holds the indices of the incidents that seem over."""
        sudden, overall = window.change_from_recent, window.change_from_learnt
        check = Check(self.pace.clock, self.period, overall=overall.diagnosis if overall else None)
        if sudden is None or repairs.may_be_repair(window, sudden, repaired):
            return check._replace(repaired=repaired)
        if sudden.is_obvious:
            return self._certain_check(sudden.diagnosis)
        is_same_fault = repairs.is_same_fault(window, sudden.diagnosis.kind)
        return check._replace(sudden=sudden.diagnosis, is_same_fault=is_same_fault)

    def _certain_check(self, diagnosis: Diagnosis) -> Check:
        return Check(self.pace.clock, self.period, diagnosis, diagnosis, is_certain=True)

    def _take_step(self, step: Step, window: Window, repaired: list[int]) -> list[Event]:
        """Date what the tracker has decided after a check of `window`, and bring the chain into step."""
        if isinstance(step, Identify):
            assert window.change_from_learnt
            start = _Moment.of(window.frames, 0).time
            return [Opened(step.incident, start, window.change_from_learnt, window.against_learnt)]

        # The change lies within the window in which it was first seen, or within the present one.
        earliest = min(step.since - self.period, float(window.frames[CLOCK][0]))
        around = self.slow.since(max(earliest, self.chain.latest.start))
        if isinstance(step, Close):
            first = onset.of_repair(window, repaired[0], around)
            return self._end(step, repaired, _Moment.of(around, first))
        if isinstance(step, Evolve):
            assert window.change_from_recent
            first = onset.of_finding(window, window.change_from_recent, around)
            self.chain.evolve(_Moment.of(around, first).clock, self.slow, self.period)
            return []
        return [self._open(step, window, around)]

    def _open(self, step: Open, window: Window, around: Signals) -> Opened:
        """Begin the state of a new incident, whose first frame is sought among the frames `around`."""
        finding = window.change_from_recent if step.is_sudden else window.change_from_learnt
        assert finding
        first = onset.of_finding(window, finding, around)
        start = _Moment.of(around, first)
        if window.change_from_recent is None:
            self.chain.mark_followed_fault()
        n_before_window = len(around) - len(window.frames)
        finding = finding.from_frame(first - n_before_window)
        incident = self.tracker.name_latest(finding.diagnosis.kind)
        self.chain.open(start.clock, self.slow, self.period)
        return Opened(incident, start.time, finding, window.against_learnt)

    def _open_at_once(
        self, finding: Finding, start: _Moment, overall: Comparison | None
    ) -> list[Event]:
        step = self.tracker.update(self._certain_check(finding.diagnosis))
        assert isinstance(step, Open)
        self.chain.open(start.clock, self.slow, self.period)
        return [Opened(step.incident, start.time, finding, overall)]

    def _end_at_once(self, repaired: list[int], end: _Moment) -> list[Event]:
        check = Check(self.pace.clock, self.period, repaired=repaired, is_certain=True)
        step = self.tracker.update(check)
        assert isinstance(step, Close)
        return self._end(step, repaired, end)

    def _end(self, step: Close, repaired: list[int], end: _Moment) -> list[Event]:
        """Return to the state from before the repaired incidents, and drop the frames that showed them."""
        before = self.chain.states[repaired[0]]
        self.chain.close(repaired[0], len(self.tracker.open), end.clock, self.slow, self.period)
        if self.slow.frames:
            is_kept = self.slow.frames[CLOCK] >= end.clock
            if self.references is None:
                # What came and went at a time of day that is new to the feed may be its first night.
                is_kept |= _is_at_new_time_of_day(self.slow.frames, before)
            self.slow.frames = self.slow.frames.take(is_kept)
        if self.quick.frames:
            self.quick.frames = self.quick.since(end.clock)
        return [Ended(incident, end.time) for incident in step.incidents]

    def _window(self, buffer: FrameBuffer, start: float) -> Window | None:
        """Return a buffer's frames from the clock `start` on, or None if they are too few.

        Frames from before the latest state began are left out.
        """
        frames = buffer.since(max(start, self.chain.latest.start))
        if len(frames) < MIN_WINDOW:
            return None
        states, incidents = list(self.chain.states), list(self.tracker.open)
        return Window(frames, self.pace.gap, self.references, states, incidents, self.settings)

    def _state_to_accept(self) -> RecentState | None:
        """Return the state that `accept` is to make normal, or None if the feed is normal already."""
        state, window = self.chain.latest, self.latest_window()
        if window is not None and window.change_from_recent is not None:
            # The feed has changed, but no incident has opened for that yet.
            first = onset.of_finding(window, window.change_from_recent, window.frames)
            start = _Moment.of(window.frames, first).clock
            state = RecentState(state.basis, start, PERIODS_OF_FAULT)
        elif not self.tracker.open:
            return None
        if state.references is not None:
            return state

        # The state is too young for a reference. So it takes the most frames that a buffer has of it.
        samples = [each.since(state.start) for each in (self.slow, self.quick) if each.frames]
        if not samples:
            return state
        without_frames = state.before(-np.inf, self.period)
        return without_frames.with_frames(max(samples, key=len), self.period)


def _is_at_new_time_of_day(frames: Signals, state: RecentState) -> np.ndarray:
    """Return, for each frame, whether a state has yet to show its view at that frame's time of day."""
    if state.tamper_check is None:
        return np.ones(len(frames), bool)
    return state.tamper_check.run(frames).is_at_new_time
