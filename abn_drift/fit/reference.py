"""Fits a baseline to measured images, so that no row is scaled or scored by a fit that saw it."""

from __future__ import annotations

import numpy as np

from ..calibration.periods import Arrangement, Periods
from ..calibration.scenes import Scenes
from ..calibration.split import folds
from ..diagnosis.classifier import CauseClassifier
from ..diagnosis.fault_scores import ceiling_of
from ..reference.reference import Reference, as_rows, labelled_of, picture_of
from ..reference.scaler import Scaler
from ..simulate.kinds import SCORED
from ..simulate.simulator import Simulator
from ..table import Table
from .scan import Scan

MAX_FITTED = 2000
# For each fault score: the most simulated images and pixel values, and how many share a strength.
# Against periods the scores do most of the work, and get twice the images.
_IMAGES, _VALUES, _GROUP = 600, 50_000_000, 8


def learn_independent(
    found: Scan,
    fitted: Table,
    rows: Table,
    held_out: bool,
    scenes: Scenes,
    simulator: Simulator,
    seed: int,
) -> Reference:
    """Learn from `fitted`, and keep `rows` to test against. Unless `held_out`, the two overlap."""
    simulated = simulator.run(SCORED, _IMAGES, _VALUES, _GROUP, seed + 1)
    pairs = found.signals.take(simulated["source"]), simulated
    scaling = Scaler.fit(fitted, simulator.shape, pairs, held_out)
    return _baseline(found, scaling(rows), None, scaling, scenes, simulator, seed)


def learn_periods(
    found: Scan,
    raw: Table,
    arranged: Arrangement,
    scenes: Scenes,
    simulator: Simulator,
    seed: int,
) -> Reference:
    """Cross-fit: each stretch of periods is scaled by a fit to the others, and new images by one to all."""
    simulated = simulator.run(SCORED, 2 * _IMAGES, _VALUES, _GROUP, seed + 1)
    rng = np.random.default_rng(seed)

    count = min(3 * len(raw) // 4, 2 * MAX_FITTED)

    def fitted_on(rows: np.ndarray) -> Scaler:
        faulty = simulated.take(np.isin(simulated["source"], arranged.order[rows]))
        some = raw.take(np.sort(rng.permutation(rows)[: 2 * MAX_FITTED]))
        pairs = found.signals.take(faulty["source"]), faulty
        return Scaler.fit(some, simulator.shape, pairs, held_out=True, count=count)

    rows = Table.concatenate(
        fitted_on(others)(raw.take(own), for_periods=True) for others, own in folds(arranged.period)
    )
    scaling = fitted_on(np.arange(len(raw)))
    return _baseline(found, rows, arranged.periods, scaling, scenes, simulator, seed)


def _baseline(
    found: Scan,
    scaled: Table,
    periods: Periods | None,
    scaling: Scaler,
    scenes: Scenes,
    simulator: Simulator,
    seed: int,
) -> Reference:
    rows = as_rows(scaled)
    # A blank frame is a common one, and must count whenever it comes. So must an image that stands
    # in an independent reference too.
    pictured = found.signals["digest"][~scenes.is_featureless(found.signals)]
    return Reference(
        rows=rows,
        families=found.tested,
        periods=periods,
        scaler=scaling,
        scenes=scenes,
        causes=CauseClassifier.fit(simulator, found.signals, scaling, periods is not None, seed),
        ceiling=ceiling_of(rows),
        labelled=labelled_of(rows),
        known=np.unique(pictured) if periods else np.setdiff1d(pictured, rows["digest"]),
        seen=len(rows),
        picture=picture_of(found.spec.shown(found.mean), scenes),
    )
