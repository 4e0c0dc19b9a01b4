"""The sequential test of independent frames: CUSUMs on the ranks of their signals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..signals.families import FAULTS, OUTLIERS
from ..signals.family import Family
from ..stats.sequential import HEADROOM, Alarm
from ..table import Table
from .exact import ExactTest
from .sequential import NewFrames, SequentialTest, Step

STALLED = "stalled"  # What fires, in place of a family, when a held scene stays strange.

# Only the first frame of a unit feeds the CUSUMs. For its later frames, 1 / p is summed for as long as
# p stays under `_STRANGE_P`, and an alarm is raised when the sum reaches `_STALL_FACTOR * ert`. Without
# drift a frame adds about log(ert) on average, so these alarms lie well over ert frames apart.
_STRANGE_P = 0.01
_STALL_FACTOR = 20
# If no frame can give a likelihood ratio of even this, the reference is too small for an alarm.
_MIN_USEFUL_RATIO = 1.1
# A family is named in an alarm if its CUSUMs make up this share of the threshold.
_NAMED_SHARE = 0.25


@dataclass
class CusumState:
    """What a `RankCusum` remembers of a stream.

    Attributes
    ----------
    sums, began : ndarray of shape (n_channels,)
        Each CUSUM's value, and the time at which it last began to grow.
    stall_sum : float
        The sum of 1 / p over the present streak of strange frames in a held scene.
    stall_began : int
        The time at which that streak began.
    """

    sums: np.ndarray
    began: np.ndarray
    stall_sum: float = 0.0
    stall_began: int = 0


class RankCusum(SequentialTest):
    """Alarms when a weighted sum of CUSUMs passes a threshold. See `stats.sequential`.

    `alarm` holds tables that were fitted before. Without it they are fitted now, with `seed`.
    """

    alarm: Alarm

    def __init__(self, exact: ExactTest, ert: float, seed: int, alarm: Alarm | None = None) -> None:
        self._marginals = exact.marginals
        self._ert = ert
        self._families = _families_to_watch(exact)
        self._widths = [family.of(self._marginals.rows)[0].size for family in self._families]
        self._scores = [OUTLIERS, FAULTS] if FAULTS in exact.families else [OUTLIERS]

        self.alarm = alarm or self._fit_alarm(seed)
        self.threshold = self.alarm.threshold
        self.is_blind = bool(self.alarm.payoffs.max() < _MIN_USEFUL_RATIO)
        family_of_column = np.repeat(np.arange(len(self._families)), self._widths)
        self._family_of_channel = family_of_column[self.alarm.column]

    def start(self) -> CusumState:
        """Return the state at the start of a stream."""
        n_channels = len(self.alarm.column)
        return CusumState(np.zeros(n_channels), np.zeros(n_channels, np.int64))

    def advance(self, state: CusumState, frames: NewFrames, time: int) -> list[Step]:
        """Feed each unit's first frame to the CUSUMs, and see whether its other frames stay strange."""
        starts_unit = frames.starts_unit
        ratios = frames.ratios or self._ratios(frames.scaled)
        steps = []
        for i, p in enumerate(self._repeat_p_values(frames).tolist()):
            time += 1
            if starts_unit[i] and not frames.skipped[i]:
                self.alarm.step(ratios(i), state.sums, state.began, time)
            if p < _STRANGE_P:
                state.stall_sum = min(state.stall_sum + 1 / p, HEADROOM * self._ert)
            else:
                state.stall_sum = 0.0
                # A unit's first frame is part of a streak that follows, though it adds nothing.
                state.stall_began = time if starts_unit[i] else time + 1
            steps.append(self._step(state))
        return steps

    @classmethod
    def divide(
        cls,
        tests: Sequence[RankCusum],
        frames: Sequence[NewFrames],
        likeliest: np.ndarray,
        possible: np.ndarray,
    ) -> list[NewFrames]:
        """Give each condition every frame that could be its own, at the least ratios that any such gives.

        Then no CUSUM grows on average, in whatever order the conditions come, even if they are close.
        """
        is_own = likeliest | (possible & [not test.is_blind for test in tests])
        ratios = [test._ratios(each.scaled) for test, each in zip(tests, frames)]

        def least_ratios(i: int) -> np.ndarray:
            return np.min([ratios[k](i) for k in np.flatnonzero(is_own[i])], axis=0)

        divided = super().divide(tests, frames, is_own, possible)
        return [each._replace(ratios=least_ratios) for each in divided]

    def columns(self, scaled: Table) -> np.ndarray:
        """Return the values that the CUSUMs read, with shape (n_frames, n_columns)."""
        return np.hstack([family.of(scaled).reshape(len(scaled), -1) for family in self._families])

    def _fit_alarm(self, seed: int) -> Alarm:
        """Fit the CUSUMs. Families weigh alike, but the scores together weigh as much as all the rest."""
        is_score = np.array([family.is_score for family in self._families])
        n_scores, n_others = np.count_nonzero(is_score), np.count_nonzero(~is_score)
        weights = np.where(is_score, max(n_others, 1) / max(n_scores, 1), 1) / self._widths
        tolerances = [self._marginals.tolerances[family.name] for family in self._families]
        return Alarm.fit(
            self.columns(self._marginals.rows),
            np.repeat(is_score, self._widths),
            np.repeat(weights, self._widths),
            np.repeat(tolerances, self._widths),
            self._ert,
            seed,
        )

    def _ratios(self, scaled: Table) -> Callable[[int], np.ndarray]:
        """Return a function from a frame's index to its likelihood ratios. All at once would be large."""
        columns = self.columns(scaled)
        return lambda i: self.alarm.factors(columns[i])

    def _repeat_p_values(self, frames: NewFrames) -> np.ndarray:
        """Return the p-value of the scores of each frame that continues a unit, and 1 for the others."""
        starts_unit = frames.starts_unit
        if starts_unit.all():
            return np.ones(len(starts_unit))
        by_family = [self._marginals.score_p_values(f, frames.scaled) for f in self._scores]
        adjusted = np.min(by_family, axis=0) * len(by_family)
        return np.where(starts_unit | frames.skipped, 1, adjusted)

    def _step(self, state: CusumState) -> Step:
        contributions = self.alarm.weight * state.sums
        statistic = float(contributions.sum())
        fired = []
        change_time = None
        if statistic > self.threshold:
            by_family = np.bincount(self._family_of_channel, contributions)
            least = min(_NAMED_SHARE * self.threshold, by_family.max())
            fired = [
                self._families[i].name for i in np.argsort(-by_family) if by_family[i] >= least
            ]
            change_time = int(state.began[contributions.argmax()])
        if state.stall_sum >= _STALL_FACTOR * self._ert:
            fired.append(STALLED)
            change_time = change_time or state.stall_began
        return Step(statistic, fired, change_time)


def _families_to_watch(exact: ExactTest) -> list[Family]:
    """Return one family for each tested column, with the scores last. Saved tables rest on this order.

    Of two families that share a column, the one with a test of each value names it.
    """

    def rank(family: Family) -> tuple[bool, bool]:
        return family.is_score, "ks" not in exact.weights[family.name].exact

    by_column: dict[str, Family] = {}
    for family in sorted(exact.families, key=rank):
        by_column.setdefault(family.column, family)
    return list(by_column.values())
