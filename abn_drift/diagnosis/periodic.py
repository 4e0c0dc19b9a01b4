"""The diagnosis of frames from a feed, where weather can pass for any fault in a few of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..calibration.runs import SHORTEST_RUN
from ..signals.families import OUTLIERS, PATCHES, REGISTRATION
from ..simulate.kinds import CLASS_MIX, GEOMETRY, NEW_CONDITIONS, OBSTRUCTION, UNFAMILIAR, UNSURE
from ..stats import counts
from ..stats.contrasts import ByClass
from ..table import Table
from .diagnoser import Diagnoser
from .result import Diagnosis

# The smaller the share of a run that shows a fault, the surer the classifier must be of one kind, or
# of all together.
_SHARES = np.array([1, 0.5, 0.25, 0.125])
_ONE_FAULT, _ANY_FAULT = np.array([0.45, 0.8, 0.95, 0.98]), np.array([0.75, 0.95, 0.98, 0.99])
_FULL_RUN, _FOR_FEW = 12, 0.25  # A shorter run needs up to so much more, as a whole.
_OUT_OF_SIGHT = 0.5  # How far a frame in new conditions, which may hide a fault, is left out.
_LEAD = 0.65  # The share of the faulty frames' votes that names a fault.
_LEAD_UNCHECKED = 0.9  # The same for geometry, where no fixed view can bear it out.
_ONE_PLACE = 3.5  # For an obstruction: the patch filters' best answer, over their mean.
# The share that changed class; in deviations, how strange they may be.
_OTHER_MIX, _USUAL = 0.1, 0.5
_HINT = 0.02  # Fewer votes make no runner-up.


class RunDiagnoser(Diagnoser):
    def __call__(self, run: Table, fired: Sequence[str]) -> Diagnosis:
        chances = self._beyond_class(run)
        sizes = np.maximum(np.ceil(_SHARES * len(run)), min(SHORTEST_RUN, len(run))).astype(int)
        usual, shows = self._usual[0, :-1], self._shows_fault(chances, sizes)
        # The faulty frames name the cause, and each counts as far as it is faulty.
        faultiness = chances[:, self.is_fault].sum(1) + 1e-9
        worst = np.argsort(-faultiness)[: sizes[shows.argmax()]]
        votes = self.is_fault * (np.average(chances[worst], 0, faultiness[worst]) - usual).clip(0)
        suspects = self.kinds[np.argsort(-votes)][: (votes > _HINT).sum()].tolist()
        possible = [kind for kind in suspects if self._is_borne_out(kind, run.take(worst))]
        if shows.any():
            lead = _LEAD if self._is_fixed or suspects[:1] != [GEOMETRY] else _LEAD_UNCHECKED
            is_named = possible[:1] == suspects[:1] != [] and votes.max() > lead * votes.sum()
            return self._diagnosis(run, True, [*[UNSURE] * (not is_named), *possible])
        if self._is_fixed and self._move(run):
            return self._diagnosis(run, True, [GEOMETRY, *possible])
        others = [
            *[CLASS_MIX] * self._is_other_mix(run),
            *[NEW_CONDITIONS] * self._comes_and_goes(chances),
            *[UNFAMILIAR] * bool(chances[:, self.kinds == UNFAMILIAR].mean() > _ONE_FAULT[0]),
        ]
        hints = self.kinds[1:][(chances.mean(0) - usual)[1:] > _ONE_FAULT[0] / 2]
        return self._diagnosis(run, False, [*others, UNSURE, *hints])

    def _beyond_class(self, run: Table) -> np.ndarray:
        """The chances, less those of a kind that most of a class shows, as a scratched part does."""
        chances = self.chances(run)
        return chances * (
            self._by_class.of(run["class"])[:, :-1] <= np.where(self.is_fault, 0.5, 1)
        )

    def _is_other_mix(self, run: Table) -> bool:
        """Whether the classes come in other shares, and each image is usual for its class."""
        old, new = counts.of(self.rows["class"], run["class"])
        excess = OUTLIERS.tested(run).mean() - self._by_class.of(run["class"])[:, -1].mean()
        is_moved = counts.distance(old, new) > _OTHER_MIX and counts.p_values(old, new)[1] < 1e-3
        return bool(is_moved and excess < _USUAL * OUTLIERS.tested(self.rows).std())

    @cached_property
    def _by_class(self) -> ByClass:
        values = np.hstack([self.chances(self.rows), OUTLIERS.tested(self.rows)])
        return ByClass.fit(values, self.rows["class"])

    def _shows_fault(self, chances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """For each share of the run, whether so many frames do."""
        rise = (self._top_means(chances, sizes) - self._usual) / (1.01 - self._usual)
        rise[0] /= 1 - _OUT_OF_SIGHT * rise[0, 1:-1][~self.is_fault[1:]].sum().clip(0, 1)
        extra = _FOR_FEW * max(1 - len(chances) / _FULL_RUN, 0) * (_SHARES == 1)
        of_one, of_any = rise[:, :-1][:, self.is_fault].max(1), rise[:, -1]
        return (of_one > _ONE_FAULT + extra) | (of_any > _ANY_FAULT + extra)

    def _top_means(self, chances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """For each size, the mean of so many of the highest chances: of each kind, then of any fault."""
        chances = np.column_stack([chances, chances[:, self.is_fault].sum(1)])
        return np.cumsum(-np.sort(-chances, axis=0), axis=0)[sizes - 1] / sizes[:, None]

    @cached_property
    def _usual(self) -> np.ndarray:
        sizes = np.ceil(_SHARES * len(self.rows)).astype(int)
        return self._top_means(self._beyond_class(self.rows), sizes)

    def _is_borne_out(self, kind: str, frames: Table) -> bool:
        """Anything odd in one place looks like an obstruction, and in many places like a move."""
        if kind == GEOMETRY and self._is_fixed:
            before, after = (np.median(REGISTRATION.of(rows)[:, 0]) for rows in (self.rows, frames))
            return bool(after < before / 2)
        if kind == OBSTRUCTION:
            answers = np.median(PATCHES.of(frames), 0)
            return bool(answers.max() > _ONE_PLACE * np.abs(answers).mean())
        return True
