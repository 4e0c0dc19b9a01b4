"""The state of one stream of frames. Its size does not grow with time."""

from __future__ import annotations

import copy
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..calibration.frozen import FROZEN, Position
from ..calibration.sequential import NewFrames, SequentialTest, Step
from ..calibration.sliding import RUN_LENGTHS
from ..diagnosis.result import Status
from ..images.labels import UNKNOWN
from ..reference.reference_set import ReferenceSet
from ..reference.routing import on_own_scales
from ..reference.verdict import Verdict
from ..signals.encoder import Pictures
from ..signals.table import Signals
from ..stats.sequential import Alarm

_FITTED_ON = "Frames that the detector was fitted on were left out of the test."
# An alarm's status rests on at most the longest run that is tested.
MAX_DIAGNOSED = max(RUN_LENGTHS)


class KeptFrame(NamedTuple):
    """One recent frame: its scaled signals, and its image at the working size if that is at hand."""

    scaled: Signals
    picture: np.ndarray | None


class _Decision(NamedTuple):
    """The step that decides on a frame, and the test that gave it."""

    test: SequentialTest
    step: Step


class Stream:
    """Follows one feed frame by frame, against every condition that is normal for it.

    Whoever changes a stream, or reads more than one of its attributes, holds its `lock`.

    Parameters
    ----------
    references : ReferenceSet
    ert : float
        Without drift, the mean number of frames to an alarm is at least this.
    window : int
        How many recent frames are kept for an explanation.
    seed : int
    alarms : sequence of Alarm
        The tables of the conditions' tests, if they were fitted before.

    Attributes
    ----------
    tests : list of SequentialTest
        One for each condition.
    states : list
        Each test's state on all the frames. With several conditions, there follows each test's state on
        only the frames that were routed to it.
    log_odds : ndarray of shape (n_conditions,)
        The log odds that the stream is in each condition, after the last frame.
    time, n_counted : int
        The frames since the last reset, and their independent units.
    position, group : Position, int
        The held scene and the stated group that the last frame was in.
    status, change_time
        As in the verdict on the last frame.
    recent : deque of KeptFrame
        The latest frames, the oldest first.
    """

    def __init__(
        self,
        references: ReferenceSet,
        ert: float,
        window: int,
        seed: int,
        alarms: Sequence[Alarm] = (),
    ) -> None:
        self.ert = ert
        self.window = window
        self.seed = seed
        self.lock = threading.RLock()
        self.watch(references, alarms)

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            changing = copy.deepcopy({"states": self.states, "log_odds": self.log_odds})
            return {**vars(self), **changing, "recent": self.recent.copy(), "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    @property
    def alarms(self) -> list[Alarm]:
        """The tables of the conditions' tests. The list is empty if those need none."""
        return [test.alarm for test in self.tests if test.alarm]

    @property
    def n_since_change(self) -> int:
        """The number of frames since the standing alarm's change began, or else since the last reset."""
        return self.time - (self.change_time or 1) + 1

    def alarms_for(self, references: ReferenceSet) -> list[Alarm]:
        """Return what `alarms` would be for other references. Those of unchanged conditions are reused."""
        present = {id(each): test for each, test in zip(self.references.conditions, self.tests)}
        tests = [
            present.get(id(reference)) or reference.sequential_test(self.ert, self.seed)
            for reference in references.conditions
        ]
        return [test.alarm for test in tests if test.alarm]

    def watch(self, references: ReferenceSet, alarms: Sequence[Alarm] = ()) -> None:
        """Start afresh, against these references."""
        self.tests = [
            reference.sequential_test(self.ert, self.seed, alarm)
            for reference, alarm in zip_longest(references.conditions, alarms)
        ]
        self.references = references
        self.reset()

    def reset(self) -> None:
        """Forget every frame."""
        self.time = 0
        self.n_counted = 0
        self.position = Position()
        self.group = UNKNOWN
        self.states = [test.start() for test in self.tests]
        if len(self.tests) > 1:
            self.states += [test.start() for test in self.tests]
        self.log_odds = np.zeros(len(self.tests))
        self.status: Status = "unknown"
        self.change_time: int | None = None
        self.recent: deque[KeptFrame] = deque(maxlen=max(self.window, MAX_DIAGNOSED))

    def advance(
        self, signals: Signals, pictures: Pictures, at_alarm: Callable[[], None] | None = None
    ) -> list[Verdict]:
        """Take the raw signals of the next frames, in order, and return the verdict at each.

        `at_alarm` is called at the last frame of each streak of alarms, when the stream can be explained
        as it stood then.
        """
        by_condition = self.references.scale(signals)
        frames, frozen_for = self._follow(signals, by_condition[0])
        route, decisions = self._decide(frames, by_condition)
        scaled = on_own_scales(by_condition, route)
        is_counted = frames.starts_unit & ~frames.skipped
        alarms = [bool(frozen_for[i] or each.step.fired) for i, each in enumerate(decisions)]
        # An alarm is diagnosed on the last frames, of which some may have come in earlier calls.
        earlier = list(self.recent)[-MAX_DIAGNOSED:] if any(alarms) else []
        latest = Signals.concatenate([*(frame.scaled for frame in earlier), scaled])

        verdicts = []
        n_kept = 0
        for i, (test, step) in enumerate(decisions):
            self.time += 1
            if is_counted[i]:
                self.n_counted += 1
            if frozen_for[i]:
                began = self.time - int(frozen_for[i]) + 1
                step = Step(step.statistic, [FROZEN, *step.fired], began)
            self.change_time = step.change_time
            if step.fired:
                self.status = self._diagnose(latest, len(earlier) + i + 1, route[i], step.fired)
            elif frames.skipped[i] or test.is_blind:
                self.status = "unknown"
            else:
                self.status = "normal"
            verdicts.append(self._verdict(test, step, frames.skipped[i]))

            ends_streak = alarms[i] and (i + 1 == len(alarms) or not alarms[i + 1])
            if at_alarm and ends_streak:
                self._keep(scaled, pictures, n_kept, i + 1)
                n_kept = i + 1
                at_alarm()
        self._keep(scaled, pictures, n_kept, len(scaled))
        return verdicts

    def since_change(self) -> tuple[Signals, Pictures]:
        """Return the scaled signals and the pictures of the kept frames since the change began.

        Without an alarm, those are all the kept frames. One that has no name is named by its time.
        """
        if not self.recent:
            raise ValueError("Expected some frames to explain, got none yet. Call predict first.")
        frames = list(self.recent)[-min(self.n_since_change, self.window) :]
        scaled = Signals.concatenate(frame.scaled for frame in frames)
        names = [
            name if isinstance(name, str) else f"frame {time}"
            for time, name in enumerate(scaled["name"], self.time - len(frames) + 1)
        ]
        pictures = {i: frame.picture for i, frame in enumerate(frames) if frame.picture is not None}
        columns = {"name": np.array(names, object), "group": np.full(len(frames), UNKNOWN)}
        return scaled.with_columns(columns), pictures

    def _follow(self, signals: Signals, scaled: Signals) -> tuple[NewFrames, np.ndarray]:
        """Follow the scenes and the groups. Also return for how many frames each has been frozen, or 0."""
        first = self.references.first
        starts_scene, frozen_for, self.position = first.scenes.follow(signals, self.position)
        groups = signals["group"]
        if first.calibration.ignores_groups:
            groups = np.full(len(signals), UNKNOWN)
        same_group = (groups != UNKNOWN) & (groups == np.append(self.group, groups[:-1]))
        self.group = int(groups[-1])
        return NewFrames(scaled, ~starts_scene, same_group, first.is_known(signals)), frozen_for

    def _decide(
        self, frames: NewFrames, by_condition: list[Signals]
    ) -> tuple[np.ndarray, list[_Decision]]:
        """Advance the tests, and return the index of each frame's condition and the decision on it.

        As with a batch, a frame alarms only if no condition explains the stream, alone or in turns.
        """
        n_conditions = len(self.tests)
        whole = [frames._replace(scaled=scaled) for scaled in by_condition]
        alone = self._advance_tests(self.states[:n_conditions], whole)
        if n_conditions == 1:
            return np.zeros(len(frames.scaled), int), alone[0]

        router = self.references.router
        positions = router.positions(by_condition[0])
        route = router.route(positions, self.log_odds)
        likeliest = route[:, None] == np.arange(n_conditions)
        divided = self.tests[0].divide(self.tests, whole, likeliest, router.possible(positions))
        in_turns = self._advance_tests(self.states[n_conditions:], divided)

        # A condition cannot clear a frame that looks strange in it, or if it is too small to alarm.
        can_clear = ~self.references.looks_strange(by_condition, route)
        can_clear &= [not test.is_blind for test in self.tests]
        decisions = []
        for i, condition in enumerate(route.tolist()):
            own = in_turns[condition][i]
            candidates = [own, *(alone[k][i] for k in np.flatnonzero(can_clear[i]))]
            quiet = [each for each in candidates if not each.step.fired]
            decisions.append(quiet[0] if quiet else own)
        return route, decisions

    def _advance_tests(self, states: list[Any], frames: list[NewFrames]) -> list[list[_Decision]]:
        """Give each condition's test its own frames, and return its decision on each of them."""
        return [
            [_Decision(test, step) for step in test.advance(state, own, self.time)]
            for test, state, own in zip(self.tests, states, frames)
        ]

    def _diagnose(self, latest: Signals, stop: int, condition: int, fired: list[str]) -> Status:
        """Return the status of an alarm at the frame before `stop`, from the frames since its change."""
        start = max(stop - min(self.n_since_change, MAX_DIAGNOSED), 0)
        reference = self.references.conditions[condition]
        return reference.diagnoser.diagnose(latest.take(slice(start, stop)), fired).status

    def _verdict(self, test: SequentialTest, step: Step, is_known: bool) -> Verdict:
        return Verdict(
            status=self.status,
            is_drift=bool(step.fired),
            calibration=self.references.first.calibration.name,
            threshold=test.threshold,
            fired=step.fired,
            n_images=self.time,
            n_counted=self.n_counted,
            cautions=[_FITTED_ON] if is_known else [],
            statistic=step.statistic,
            change_time=step.change_time,
        )

    def _keep(self, scaled: Signals, pictures: Pictures, start: int, stop: int) -> None:
        """Add the frames from `start` to `stop` to `recent`, skipping those that it would drop again."""
        assert self.recent.maxlen
        for i in range(max(start, stop - self.recent.maxlen), stop):
            frame = scaled if len(scaled) == 1 else scaled.take([i])
            self.recent.append(KeptFrame(frame, pictures.get(i)))
