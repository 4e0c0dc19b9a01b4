"""The test of a run of consecutive frames against the reference's own runs of that length."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..images.labels import UNKNOWN
from ..signals.family import Family
from ..stats import runs, significance
from ..stats.pooled import CLIP
from ..table import Table
from .batch import BatchOutcome, BatchTest, ScaledBatch
from .periods import ENOUGH_PERIODS, Periods, real_order
from .run_parts import parts_of
from .weights import Weights

SPACING = "spacing"  # A run that keeps only every k-th frame holds k in a column of this name.
SHORTEST_RUN = 4  # One odd frame, with a bird or a flare in it, is no fault.

# A fault in a few frames is diluted in a long batch, so it is also tested in this many short pieces.
_SHORT_PIECES = 8
_SHORT_PIECES_SHARE = 0.15  # Their share of the false-alarm rate.
# Beyond this many standard deviations a frame's score grows only as its logarithm, so that one frame
# cannot carry a run.
_SOFT_LIMIT = 4


class RunTest(BatchTest):
    """Sets a run's statistics against their distribution over the reference's runs of the same length.

    That distribution is modelled by a Student's t, and the families are combined by a weighted
    Bonferroni rule. docs/method.md gives the statistics.

    Parameters
    ----------
    rows : Table
        The reference in its real order. Each row was scaled by a fit that never saw its period. What
        depends on the fit's training is calibrated only on the rows that were "held_out" from it.
    families : sequence of Family
    weights : mapping of str to Weights
    periods : Periods
    trained_here : bool
        Whether the fit trained the whole network, and not only an attention branch.

    Attributes
    ----------
    names : list of str
        The families, in the order of the p-values.
    longest_run : int
        The most frames that are tested as one run. The reference holds too few longer runs.
    """

    def __init__(
        self,
        rows: Table,
        families: Sequence[Family],
        weights: Mapping[str, Weights],
        periods: Periods,
        trained_here: bool = True,
    ) -> None:
        self.names = [family.name for family in families]
        self.periods = periods
        self.longest_run = max(int(len(rows) / periods.density / ENOUGH_PERIODS), SHORTEST_RUN)
        self._held_out = rows["held_out"]

        # The parts' columns lie side by side, and so do their statistics. The scores come first.
        parts = [
            part for f in families for part in parts_of(f, weights[f.name], rows, trained_here)
        ]
        self._parts = sorted(parts, key=lambda part: not part.is_score)
        n_scores = sum(part.is_score for part in parts)
        # Where the scores' columns end, and then where each other part's do.
        self._stops = np.cumsum([0, *(part.width for part in self._parts)])[n_scores:]
        n_statistics = np.array([part.n_statistics for part in self._parts])
        self._first_statistics = np.cumsum(n_statistics) - n_statistics
        self._parts_of_family = [
            [i for i, part in enumerate(self._parts) if part.family == family]
            for family in families
        ]

        shares = np.array([part.share for part in self._parts])
        self._bonferroni_factors = n_statistics * shares.sum() / shares
        self._sees_training = np.concatenate([part.sees_training for part in self._parts])
        self._tail_degrees = np.repeat([part.tail_degrees for part in self._parts], n_statistics)
        self._min_scales = np.repeat([part.min_scale for part in self._parts], n_statistics)
        self._min_spreads = np.repeat([part.min_spread for part in self._parts], n_statistics)

        self._values = self.standardise(rows)
        self._nulls: dict[int, runs.Null] = {}

    def run(self, batch: ScaledBatch, p_val: float, seed: int) -> BatchOutcome:
        """Put the batch in its real order, and test it whole and in short pieces."""
        order = real_order(batch.signals, batch.scenes)
        order = order[~batch.is_known[order]]
        if not len(order):
            return BatchOutcome(dict.fromkeys(self.names, 1.0), order, order, can_alarm=False)
        frames = batch.signals.take(order)
        p_values = self.p_values(frames, batch.scenes.numbers(frames))
        return BatchOutcome(p_values, order, order, can_alarm=True)

    def p_values(self, frames: Table, scene: np.ndarray) -> dict[str, float]:
        """Return each family's adjusted p-value, for scaled frames in order.

        `scene` numbers each frame's held scene. A batch longer than `longest_run` is tested in pieces.
        """
        values = self.standardise(frames)
        group = np.unique(frames["group"], return_inverse=True)[1]
        group_lengths = np.where(frames["group"] == UNKNOWN, 0, np.bincount(group)[group])
        max_length = self.periods.max_comparable_length(np.bincount(scene)[scene], group_lengths)
        # Each scene or group that is too long has a number, so that it makes pieces of its own.
        too_long = np.where(max_length == self.periods.scene, scene, group)
        too_long[np.isinf(max_length)] = -1

        spacing = int(frames[SPACING][0]) if SPACING in frames else 1
        max_length = max_length / spacing
        longest = max(self.longest_run // spacing, SHORTEST_RUN)
        short = int(np.clip(math.ceil(len(frames) / _SHORT_PIECES), SHORTEST_RUN, longest))
        of_long = self._test_pieces(values, _pieces([too_long], longest), max_length, spacing)
        of_short = self._test_pieces(values, _pieces([too_long, group], short), max_length, spacing)
        p_values = np.minimum(of_long / (1 - _SHORT_PIECES_SHARE), of_short / _SHORT_PIECES_SHARE)
        return dict(zip(self.names, np.minimum(p_values, 1).tolist()))

    def standardise(self, scaled: Table) -> np.ndarray:
        """Return the values that the statistics are made of, with shape (n_frames, n_columns)."""
        values = np.hstack([part.standardise(scaled) for part in self._parts], dtype=np.float32)
        scores, others = np.split(values, self._stops[:1], axis=1)
        scores[:] = _SOFT_LIMIT * np.arcsinh(scores / _SOFT_LIMIT)
        others.clip(-CLIP, CLIP, out=others)
        return values

    def test_runs(
        self,
        values: np.ndarray,
        starts: np.ndarray,
        length: int,
        max_length: np.ndarray,
        spacing: int = 1,
    ) -> np.ndarray:
        """Test several runs of one length.

        Parameters
        ----------
        values : ndarray of shape (n_frames, n_columns)
            From `standardise`. Any further columns are ignored.
        starts : ndarray of shape (n_runs,)
        length : int
        max_length : ndarray of shape (n_runs,)
            A run is compared with the reference's runs of this length, if that is less than its own.
        spacing : int
            The step, in frames of the feed, from one row of `values` to the next.

        Returns
        -------
        ndarray of shape (n_runs, n_families)
            The p-values, adjusted for the families but not for the runs. They may exceed 1.
        """
        statistics = runs.statistics(values, starts, length, self._stops, 1.0)
        compared_length = np.minimum(max_length, length)
        p_values = np.empty((len(starts), len(self._parts)))
        for frames in set(compared_length.tolist()):
            own = compared_length == frames
            null = self._null(max(round(frames * spacing * self.periods.density), 1))
            t = null.studentised(statistics[own])
            largest = np.maximum.reduceat(t, self._first_statistics, axis=1)
            tail = runs.upper_tail(largest, null.degrees[self._first_statistics])
            p_values[own] = tail * self._bonferroni_factors
        return np.column_stack([p_values[:, own].min(1) for own in self._parts_of_family])

    def _test_pieces(
        self,
        values: np.ndarray,
        starts_by_length: dict[int, np.ndarray],
        max_length: np.ndarray,
        spacing: int,
    ) -> np.ndarray:
        """Return each family's p-value over all the pieces, by Simes's rule."""
        p_values = [
            self.test_runs(values, starts, length, max_length[starts], spacing)
            for length, starts in starts_by_length.items()
        ]
        return significance.simes(np.vstack(p_values))

    def _null(self, length: int) -> runs.Null:
        """Return the null distribution of the statistics for runs of `length` rows of the reference."""

        def fit(values: np.ndarray) -> runs.Null:
            span = self.periods.rows_per_period
            floors = np.maximum(self._min_scales, self._min_spreads / math.sqrt(length))
            return runs.Null.fit(values, self._stops, length, span, self._tail_degrees, floors)

        if length not in self._nulls:
            null = fit(self._values)
            # What depends on the training rests on the held-out rows alone.
            if not self._held_out.all():
                of_held_out = fit(self._values[self._held_out])
                null = runs.Null(*np.where(self._sees_training, of_held_out, null))
            self._nulls[length] = null
        return self._nulls[length]


def _pieces(keys: list[np.ndarray], limit: int) -> dict[int, np.ndarray]:
    """Cut frames where any key changes, and then evenly into pieces of at most `limit` frames.

    Returns the pieces' starts, by their length. Those of one stretch overlap a little, to be equally long.
    """
    changes = np.flatnonzero(np.diff(keys).any(0)) + 1
    starts_by_length: dict[int, list[int]] = {}
    for start, stop in zip([0, *changes], [*changes, len(keys[0])]):
        count = math.ceil((stop - start) / limit)
        length = math.ceil((stop - start) / count)
        starts = np.linspace(start, stop - length, count).round().astype(int)
        starts_by_length.setdefault(length, []).extend(starts)
    return {length: np.array(starts) for length, starts in starts_by_length.items()}
