"""The sequential test of frames that come in periods: the last few frames, tested as runs."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..stats.sequential import HEADROOM
from .periods import MIN_PERIODS
from .runs import SHORTEST_RUN, RunTest
from .sequential import NewFrames, SequentialTest, Step

# The lengths of the runs, in frames. The short one finds a strong fault soon, and the long one a faint.
RUN_LENGTHS = SHORTEST_RUN, 12, 36


@dataclass
class SlidingState:
    """What `SlidingRuns` remembers of a stream.

    Attributes
    ----------
    window : ndarray of shape (n_frames, n_columns + 1)
        The standardised values of the last frames. The last column holds each frame's
        `Periods.max_comparable_length`.
    in_scene, in_group : int
        For how many frames the present held scene, and the present stated group, have lasted.
    change_time : int
        The time at which the change behind the standing alarm began, or 0 if none stands.
    """

    window: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    in_scene: int = 0
    in_group: int = 0
    change_time: int = 0


class SlidingRuns(SequentialTest):
    """Tests the runs that end at each frame. A frame alarms with a probability of at most 1 / ert.

    Its statistic is 1 / p, for the least p-value, adjusted for the families and the lengths.
    """

    def __init__(self, test: RunTest, ert: float) -> None:
        self.threshold = float(ert)
        self.is_blind = test.periods.count < MIN_PERIODS
        self._test = test
        self._lengths = [length for length in RUN_LENGTHS if length <= test.longest_run]

    def start(self) -> SlidingState:
        """Return the state at the start of a stream."""
        return SlidingState()

    def advance(self, state: SlidingState, frames: NewFrames, time: int) -> list[Step]:
        """Add the frames to the window, and test the runs that end at each."""
        n_before = len(state.window)
        rows = self._new_rows(state, frames)
        if n_before:
            rows = np.vstack([state.window, rows])
        state.window = rows[-max(RUN_LENGTHS) :].copy()

        # At a frame that is skipped, the runs end where they did before.
        stops = n_before + np.cumsum(~frames.skipped)
        p_values = np.ones((len(stops), len(self._lengths), len(self._test.names)))
        for k, length in enumerate(self._lengths):
            is_full = stops >= length
            starts = stops[is_full] - length
            max_length = rows[starts[:, None] + np.arange(length), -1].min(1)
            of_runs = self._test.test_runs(rows, starts, length, max_length)
            p_values[is_full, k] = of_runs * len(self._lengths)
        return [self._step(state, each, now) for now, each in enumerate(p_values, time + 1)]

    def _new_rows(self, state: SlidingState, frames: NewFrames) -> np.ndarray:
        """Return the window's rows for the frames that are taken, and advance the counts in `state`."""
        taken = ~frames.skipped
        scene_lengths, group_lengths = [], []
        for same_scene, same_group in zip(frames.same_scene[taken], frames.same_group[taken]):
            state.in_scene = state.in_scene + 1 if same_scene else 1
            state.in_group = state.in_group + 1 if same_group else 1
            scene_lengths.append(state.in_scene)
            group_lengths.append(state.in_group)
        periods = self._test.periods
        max_length = periods.max_comparable_length(np.array(scene_lengths), np.array(group_lengths))
        values = self._test.standardise(frames.scaled.take(taken))
        return np.column_stack([values, max_length.astype(np.float32)])

    def _step(self, state: SlidingState, p_values: np.ndarray, time: int) -> Step:
        """Decide on one frame's p-values, of shape (n_lengths, n_families)."""
        by_family = p_values.min(0)
        statistic = float(min(1 / min(by_family.min(), 1.0), HEADROOM * self.threshold))
        if statistic <= self.threshold:
            state.change_time = 0
            return Step(statistic, [], None)

        alarms = p_values * self.threshold < 1
        if not state.change_time:
            # The shortest run that alarms says most nearly when the change began.
            shortest = self._lengths[int(alarms.any(1).argmax())]
            state.change_time = time - shortest + 1
        strongest_first = np.argsort(by_family, kind="stable")
        fired = [self._test.names[i] for i in strongest_first if alarms[:, i].any()]
        return Step(statistic, fired, state.change_time)
