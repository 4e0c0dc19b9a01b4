"""The two rules by which a stream alarms: on independent frames, and on frames in periods."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..calibration.runs import SHORTEST_RUN
from ..reference.reference import Reference
from ..reference.verdict import STALLED
from ..signals.families import FAULTS, OUTLIERS, Family
from ..stats.sequential import HEADROOM, Alarm
from ..table import Table

# A held frame with a p-value under `_STRANGE` earns 1 / p. Without drift that is about log(ert) a
# frame, so 20 * ert of it keeps these alarms well over ert frames apart.
_STRANGE, _STALL = 0.01, 20
# In frames. The short run finds a strong fault soon, and the long one a faint fault.
WINDOWS = SHORTEST_RUN, 12, 36


@dataclass
class Evidence:
    """What a rule remembers of a stream.

    On independent frames: each CUSUM's `sums` and the time at which it `began`, and what the present
    scene has `earned` `since` some time. In periods: the last frames' `window`, for how many frames it
    has been `in_scene` and `in_group`, and `since` when the alarm has stood.
    """

    sums: np.ndarray = field(default_factory=lambda: np.zeros(0))
    began: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    earned: float = 0.0
    since: int = 0
    window: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    in_scene: int = 0
    in_group: int = 0


class Frames(NamedTuple):
    """Scaled signals, and for each frame whether it goes on with a scene or a group, or is known.

    `factors` gives what the CUSUMs earn on the i-th frame, if that is not their own condition's to say.
    """

    scaled: Table
    same_scene: np.ndarray
    same_group: np.ndarray
    known: np.ndarray
    factors: Callable[[int], np.ndarray] | None = None

    @property
    def starts(self) -> np.ndarray:
        return ~(self.same_scene | self.same_group)


class Step(NamedTuple):
    statistic: float
    fired: list[str]
    change_time: int | None


def _watched(baseline: Reference) -> list[Family]:
    """The families whose columns the CUSUMs read, in order. No column is read twice."""
    columns: dict[str, Family] = {}
    for family in sorted(baseline.families, key=lambda f: (f.is_score, "ks" not in f.exact)):
        columns.setdefault(family.column or family.name, family)
    return list(columns.values())


def alarm_rows(baseline: Reference, scaled: Table) -> np.ndarray:
    return np.hstack([family.of(scaled).reshape(len(scaled), -1) for family in _watched(baseline)])


def fit_alarm(baseline: Reference, ert: float, seed: int) -> Alarm:
    """Families weigh alike, but for the scores, which get as much as the rest together."""
    watched = _watched(baseline)
    sizes = [family.of(baseline.rows)[0].size for family in watched]
    is_score = np.array([family.is_score for family in watched])
    weights = np.where(is_score, max((~is_score).sum(), 1) / max(is_score.sum(), 1), 1) / sizes
    tolerances = [baseline.scaler.tolerances[family.name] for family in watched]
    by_column = (np.repeat(values, sizes) for values in (is_score, weights, tolerances))
    return Alarm.fit(alarm_rows(baseline, baseline.rows), *by_column, ert, seed)  # type: ignore[call-arg, arg-type]


class DrawRule:
    """CUSUMs take the first frame of each draw. Its other frames alarm if they stay strange."""

    def __init__(self, baseline: Reference, ert: float, alarm: Alarm) -> None:
        self.baseline, self.ert, self.alarm, self.threshold = baseline, ert, alarm, alarm.threshold
        self.is_blind = bool(alarm.payoffs.max() < 1.1)
        watched = _watched(baseline)
        sizes = [family.of(baseline.rows)[0].size for family in watched]
        self._names = [family.name for family in watched]
        self._owner = np.repeat(np.arange(len(watched)), sizes)[alarm.column]
        self._scores = [OUTLIERS, *[FAULTS] * (FAULTS in baseline.families)]

    def start(self) -> Evidence:
        channels = len(self.alarm.column)
        return Evidence(np.zeros(channels), np.zeros(channels, np.int64))

    def factors(self, scaled: Table) -> Callable[[int], np.ndarray]:
        rows = alarm_rows(self.baseline, scaled)
        return lambda i: self.alarm.factors(rows[i])

    def advance(self, state: Evidence, frames: Frames, time: int) -> list[Step]:
        scaled, starts, known = frames.scaled, frames.starts, frames.known
        factors, steps = frames.factors or self.factors(scaled), []
        p_values = np.ones(len(scaled))
        if not starts.all():
            each = [self.baseline.exact.extrapolated(family, scaled) for family in self._scores]
            p_values = np.where(starts | known, 1, np.min(each, axis=0) * len(each))
        for i, p in enumerate(p_values.tolist()):
            time += 1
            if starts[i] and not known[i]:
                self.alarm.step(factors(i), state.sums, state.began, time)
            if p < _STRANGE:
                state.earned = min(state.earned + 1 / p, HEADROOM * self.ert)
            else:  # A draw's first frame is part of its stall, though it earns nothing.
                state.earned, state.since = 0.0, time + (not starts[i])
            steps.append(self._step(state))
        return steps

    def _step(self, state: Evidence) -> Step:
        shares = self.alarm.weight * state.sums
        statistic, fired, change_time = float(shares.sum()), [], None
        if statistic > self.threshold:
            totals = np.bincount(self._owner, shares)
            least = min(self.threshold / 4, totals.max())
            fired = [self._names[f] for f in np.argsort(-totals) if totals[f] >= least]
            change_time = int(state.began[shares.argmax()])
        if state.earned >= _STALL * self.ert:
            fired, change_time = [*fired, STALLED], change_time or state.since
        return Step(statistic, fired, change_time)


def least_factors(
    rules: Sequence[DrawRule], views: Sequence[Table], possible: np.ndarray
) -> Callable[[int], np.ndarray]:
    """The least that each channel earns in any condition that a frame could be from.

    So none gains on average, in whatever order the conditions come.
    """
    each = [rule.factors(view) for rule, view in zip(rules, views)]
    return lambda i: np.min([each[k](i) for k in np.flatnonzero(possible[i])], axis=0)


class RunRule:
    """Tests the last few frames as runs. A frame alarms with a chance of at most 1 / ert."""

    def __init__(self, baseline: Reference, ert: float) -> None:
        self.test, self.threshold, self.is_blind = baseline.runs, float(ert), baseline.is_too_short
        self._windows = [length for length in WINDOWS if length <= self.test.longest_run]

    def start(self) -> Evidence:
        return Evidence()

    def advance(self, state: Evidence, frames: Frames, time: int) -> list[Step]:
        taken, lengths = ~frames.known, []
        for same_scene, same_group in zip(frames.same_scene[taken], frames.same_group[taken]):
            state.in_scene = state.in_scene * bool(same_scene) + 1
            state.in_group = state.in_group * bool(same_group) + 1
            lengths.append((state.in_scene, state.in_group))
        # The window's last column holds each frame's worth. A run's is the least of its frames'.
        worth = self.test.periods.worth(*np.reshape(lengths, (-1, 2)).T)
        rows = np.column_stack([self.test.values(frames.scaled.take(taken)), worth.astype("f")])
        before = len(state.window)
        rows = np.vstack([state.window, rows]) if before else rows
        state.window = rows[-WINDOWS[-1] :].copy()

        stops = before + np.cumsum(taken)  # At a known frame, the runs are as they were.
        p_values = np.ones((len(stops), len(self._windows), len(self.test.names)))
        for k, length in enumerate(self._windows):
            starts = stops[stops >= length] - length
            least = rows[starts[:, None] + np.arange(length), -1].min(1)
            found = self.test.of_runs(rows, starts, length, least)
            p_values[stops >= length, k] = found * len(self._windows)
        return [self._step(state, each, time + i) for i, each in enumerate(p_values, 1)]

    def _step(self, state: Evidence, p_values: np.ndarray, time: int) -> Step:
        by_family = p_values.min(0)
        statistic = min(1 / min(by_family.min(), 1.0), HEADROOM * self.threshold)
        if statistic <= self.threshold:
            state.since = 0
            return Step(float(statistic), [], None)
        # The shortest run that alarms says most nearly when the change began.
        length = self._windows[int(np.argmax(p_values.min(1) * self.threshold < 1))]
        state.since = state.since or time - length + 1
        order = np.argsort(by_family, kind="stable")
        fired = [self.test.names[f] for f in order if by_family[f] * self.threshold < 1]
        return Step(float(statistic), fired, state.since)
