"""The test of a run of frames against the reference's own runs of that length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..images.labels import UNKNOWN
from ..signals.families import FAULTS, FOR_PERIODS, Family
from ..stats import runs, tails
from ..stats.pooled import CLIP
from ..table import Table
from .periods import ENOUGH_PERIODS, Periods

# A fault in a few frames is diluted in a long batch, so its eighths are tested too, with this share.
_PARTS, _PARTS_SHARE = 8, 0.15
SPACING = "spacing"  # A column of a run that keeps only one in so many frames.
SHORTEST_RUN = 4  # One odd frame, with a bird or a flare in it, is no fault.
_SOFT = 4  # Standard deviations beyond which a frame's score grows only as its logarithm.
_LEAST_SCALE = 0.1  # Of a family's log statistics: a change by a tenth is never much.


class RunTest:
    """`rows` are in order, and each was scaled by a fit that never saw its period.

    The network's families are calibrated only on the rows that are "held_out" from its training.
    """

    def __init__(self, rows: Table, families: Sequence[Family], periods: Periods) -> None:
        families = [*families, *(f for f in FOR_PERIODS if FAULTS in families and f.name in rows)]
        self.names = [family.name for family in families]
        self.periods, self._held_out = periods, rows["held_out"]
        self.longest_run = max(int(len(rows) / periods.density / ENOUGH_PERIODS), SHORTEST_RUN)
        # Each family's columns and statistics lie side by side, the scores' first.
        ordered = sorted(families, key=lambda family: not family.is_score)
        widths = [family.tested(rows.take([0])).size for family in ordered]
        self._stops = np.cumsum([0, *widths])[sum(family.is_score for family in ordered) :]
        sizes = np.where([family.is_score for family in ordered], widths, 2)
        self._firsts, self._places = np.cumsum(sizes) - sizes, [ordered.index(f) for f in families]
        self._factors = sizes * sum(f.runs for f in ordered) / np.array([f.runs for f in ordered])
        self._needs_held_out = np.repeat([f.sees_network for f in ordered], sizes)
        self._tails = np.repeat([f.tail_degrees for f in ordered], sizes)
        self._floors = np.repeat(
            [f.least_scale if f.is_score else _LEAST_SCALE for f in ordered], sizes
        )
        self._standard = {family: self._centre_and_spread(family, rows) for family in ordered}
        self._values = self.values(rows)
        self._nulls: dict[int, runs.Null] = {}

    def _centre_and_spread(self, family: Family, rows: Table) -> tuple[np.ndarray, Any]:
        values = family.tested(rows)[self._held_out if family.sees_network else slice(None)]
        if family.is_score:
            return np.median(values, 0), 1.0 if family.least_scale else values.std(0) + 0.01
        return values.mean(0), 1.0 if family.whitened else float(
            np.sqrt(values.var(0).mean())
        ) + 0.01

    def values(self, scaled: Table) -> np.ndarray:
        """What the statistics are made of, with a row for each frame."""
        parts = [
            (f.tested(scaled) - centre) / spread for f, (centre, spread) in self._standard.items()
        ]
        values = np.hstack(parts, dtype=np.float32)
        scores, others = np.split(values, self._stops[:1], axis=1)
        scores[:] = _SOFT * np.arcsinh(scores / _SOFT)
        others.clip(-CLIP, CLIP, out=others)
        return values

    def of_runs(
        self,
        values: np.ndarray,
        starts: np.ndarray,
        length: int,
        worth: np.ndarray,
        spacing: int = 1,
    ) -> np.ndarray:
        """For each run, each family's p-value, adjusted for all by a weighted Bonferroni rule.

        A run is compared with the reference's runs of its length, or of its `worth` if that is less.
        """
        statistics = runs.statistics(values, starts, length, self._stops, 1.0)
        p_values, worth = np.empty((len(starts), len(self.names))), np.minimum(worth, length)
        for each in set(worth.tolist()):
            null = self._null(max(round(each * spacing * self.periods.density), 1))
            t = np.maximum.reduceat(null.studentised(statistics[worth == each]), self._firsts, 1)
            p_values[worth == each] = runs.upper_tail(t, null.degrees[self._firsts]) * self._factors
        return p_values[:, self._places]

    def _null(self, length: int) -> runs.Null:
        if length not in self._nulls:
            span = max(self.periods.span * self.periods.density, 1)
            about = self._stops, length, span, self._tails, self._floors
            null = runs.Null.fit(self._values, *about)
            if not self._held_out.all():
                unseen = runs.Null.fit(self._values[self._held_out], *about)
                null = runs.Null(*np.where(self._needs_held_out, unseen, null))
            self._nulls[length] = null
        return self._nulls[length]

    def p_values(self, batch: Table, scene: np.ndarray) -> dict[str, float]:
        """Each family's adjusted p-value for a batch in order. `scene` numbers each frame's scene.

        A batch too long for the reference to hold enough such runs is tested in pieces.
        """
        values, groups = self.values(batch), batch["group"]
        group = np.unique(groups, return_inverse=True)[1]
        worth = self.periods.worth(
            np.bincount(scene)[scene], np.bincount(group)[group] * (groups != UNKNOWN)
        )
        lasting = np.where(np.isinf(worth), -1, np.where(worth == self.periods.scene, scene, group))
        spacing = int(batch[SPACING][0]) if SPACING in batch else 1
        longest = max(self.longest_run // spacing, SHORTEST_RUN)
        short = int(np.clip(-(-len(batch) // _PARTS), SHORTEST_RUN, longest))
        whole = self._of_pieces(values, worth / spacing, longest, [lasting], spacing)
        parts = self._of_pieces(values, worth / spacing, short, [lasting, group], spacing)
        p_values = np.minimum(whole / (1 - _PARTS_SHARE), parts / _PARTS_SHARE)
        return dict(zip(self.names, np.minimum(p_values, 1).tolist()))

    def _of_pieces(
        self,
        values: np.ndarray,
        worth: np.ndarray,
        limit: int,
        keys: list[np.ndarray],
        spacing: int,
    ) -> np.ndarray:
        """Cut where any key changes, and then evenly, into pieces of at most `limit` frames."""
        changes = np.flatnonzero(np.diff(keys).any(0)) + 1
        pieces: dict[int, list[int]] = {}
        for start, stop in zip([0, *changes], [*changes, len(values)]):
            count = -(-(stop - start) // limit)
            length = -(-(stop - start) // count)  # They overlap a little, to be of one length.
            starts = np.linspace(start, stop - length, count).round().astype(int)
            pieces.setdefault(int(length), []).extend(starts)
        each = [
            self.of_runs(values, np.array(at), n, worth[at], spacing) for n, at in pieces.items()
        ]
        return tails.simes(np.vstack(each))
