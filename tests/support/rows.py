"""Hand-made tables of scaled signals, for tests of rules that need no fit."""

import numpy as np

from abn_drift.calibration.marginals import Marginals
from abn_drift.calibration.periods import Periods
from abn_drift.calibration.scenes import Scenes
from abn_drift.images.labels import UNKNOWN
from abn_drift.signals.families import EMBEDDING, FAMILIES, FAULTS, OUTLIERS, SPECTRUM
from abn_drift.signals.identity import identify
from abn_drift.table import Table

# One family of the network, one of the pixels, and the two scores.
TESTED = [EMBEDDING, SPECTRUM, OUTLIERS, FAULTS]
TOLERANCES = dict.fromkeys(FAMILIES, 1e-6)
_WIDTHS = {"embedding": 4, "spectrum": 6, "scores": 2, "faults": 2}


def normal_rows(n, seed, period=None):
    """Return standard normal signals of n unrelated pictures.

    With a `period`, each stretch of so many rows shares half of its variance.
    """
    rng = np.random.default_rng(seed)
    columns = {}
    for name, width in _WIDTHS.items():
        values = rng.normal(size=(n, width))
        if period:
            of_periods = rng.normal(size=(n // period + 1, width)).repeat(period, 0)[:n]
            values = (values + of_periods) / np.sqrt(2)
        columns[name] = values.astype(np.float32)
    pictures = rng.integers(256, size=(n, 8, 8, 1), dtype=np.uint8)
    context = {"group": np.full(n, UNKNOWN), "time": np.full(n, np.nan)}
    held_out = {"held_out": np.ones(n, bool)}
    return Table({**columns, **identify({"pixels": pictures}), **context, **held_out})


def shifted(rows, name, by, where=slice(None)):
    """Return a table in which one column is raised, in the rows that `where` selects."""
    values = rows[name].copy()
    values[where] += by
    return rows.with_columns({name: values})


def numbered(start, stop):
    """Return a table whose only column, "number", counts its rows from `start`."""
    return Table({"number": np.arange(start, stop)})


def marginals_of(rows):
    return Marginals(rows, TOLERANCES)


def scenes_of(rows):
    return Scenes.fit(rows, classes=0, seed=0)


def periods(count, length, density=1.0):
    """Return `count` periods of `length` frames, in which no scene is held."""
    return Periods("days", count, length, length, scene=1, longest_scene=1, density=density)
