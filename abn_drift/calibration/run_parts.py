"""The parts of the test against periods: the columns that each family adds to it, and how they count."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..signals.family import Family
from ..table import Table
from .weights import Weights

# The least spread of a family's log statistics: a change by a tenth is never much.
_MIN_LOG_SCALE = 0.1
# The least spread of a reading's mean over a run. It is a twentieth of a picture's reading, or about two
# points of a class's share.
_MIN_READING_SCALE = 0.05
# The least spread of a single image's reading. Without it, one image of a class that the reference lacks
# would be an alarm.
_MIN_READING_SPREAD = 0.5
_MIN_SPREAD = 0.01  # It is added to a column's spread, so that a constant one stays finite.
_STATISTICS_PER_FAMILY = 2  # For a part that is no score. See `stats.runs.statistics`.


@dataclass(frozen=True)
class Part:
    """Columns of one family that have one share of the false-alarm rate.

    Attributes
    ----------
    family : Family
    share, tail_degrees, min_scale : float
        As in `Weights`.
    is_score : bool
        Whether each column's mean is a statistic. If not, the columns have two statistics together.
    columns : ndarray of shape (width,)
        Which of the family's tested values each column is.
    centre, spread : ndarray of shape (width,)
        What is subtracted from those, and what they are then divided by. With a negative spread, a fall
        counts as a rise.
    sees_training : bool ndarray of shape (n_statistics,)
        In which statistics the rows that the fit trained on differ from the others.
    min_spread : float
        Single frames are taken to vary by at least this standard deviation.
    """

    family: Family
    share: float
    tail_degrees: float
    min_scale: float
    is_score: bool
    columns: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    sees_training: np.ndarray
    min_spread: float = 0.0

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def n_statistics(self) -> int:
        return len(self.sees_training)

    def standardise(self, scaled: Table) -> np.ndarray:
        """Return the columns of some scaled signals, with shape (n_frames, width)."""
        return (self.family.tested(scaled)[:, self.columns] - self.centre) / self.spread


def parts_of(family: Family, weights: Weights, rows: Table, trained_here: bool) -> list[Part]:
    """Return the parts of a family, on the scale of a reference's rows."""
    values = family.tested(rows)
    sees_training = family.sees_training(values.shape[1], trained_here)
    if sees_training.any():
        values = values[rows["held_out"]]
    make = _of_scores if family.is_score else _of_whole_family
    parts = [make(family, weights, values, sees_training)]
    if weights.readings:
        parts.append(_of_readings(family, weights, values, sees_training))
    return parts


def _of_scores(
    family: Family, weights: Weights, values: np.ndarray, sees_training: np.ndarray
) -> Part:
    """Return the part in which each column of a score is tested on its own, for a rise."""
    width = values.shape[1]
    is_in_own_units = weights.min_scale > 0
    return Part(
        family,
        weights.runs,
        weights.tail_degrees,
        weights.min_scale,
        is_score=True,
        columns=np.arange(width),
        centre=np.median(values, 0),
        spread=np.ones(width, np.float32) if is_in_own_units else values.std(0) + _MIN_SPREAD,
        sees_training=sees_training,
    )


def _of_whole_family(
    family: Family, weights: Weights, values: np.ndarray, sees_training: np.ndarray
) -> Part:
    """Return the part in which all of a family's columns are tested together."""
    width = values.shape[1]
    spread = 1.0 if family.whitened else float(np.sqrt(values.var(0).mean())) + _MIN_SPREAD
    return Part(
        family,
        weights.runs,
        weights.tail_degrees,
        _MIN_LOG_SCALE,
        is_score=False,
        columns=np.arange(width),
        centre=values.mean(0),
        spread=np.full(width, spread, np.float32),
        sees_training=np.full(_STATISTICS_PER_FAMILY, sees_training.any()),
    )


def _of_readings(
    family: Family, weights: Weights, values: np.ndarray, sees_training: np.ndarray
) -> Part:
    """Return the part in which each column is tested on its own, once for a rise and once for a fall."""
    width = values.shape[1]
    # The shares of two classes add up to a constant, so the second is redundant.
    if width == 2 and np.allclose(values.sum(1), values[0].sum(), atol=_MIN_SPREAD):
        width = 1
    columns = np.tile(np.arange(width), 2)
    return Part(
        family,
        weights.readings,
        weights.tail_degrees,
        _MIN_READING_SCALE,
        is_score=True,
        columns=columns,
        centre=values.mean(0)[columns],
        spread=np.repeat(np.array([1, -1], np.float32), width),
        sees_training=sees_training[columns],
        min_spread=_MIN_READING_SPREAD,
    )
