"""Fits a baseline to measured images, so that no row is scaled or scored by a fit that saw it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..calibration.periods import Arrangement, Periods
from ..calibration.scenes import Scenes
from ..calibration.split import folds
from ..diagnosis.fault_scores import ceiling_of
from ..reference.reference import Reference, as_rows, labelled_of, picture_of
from ..reference.scaler import Scaler
from ..simulate.simulator import Simulator
from ..table import Table
from .causes import fit_cause_classifier
from .scan import Scan
from .simulated import Simulated, fit_fault_weights

MAX_FITTED = 2000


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
    simulated = Simulated.run(simulator, found.signals, "independent", seed + 1)
    scaling = Scaler.fit(fitted, simulator.shape, held_out)
    scaling = replace(
        scaling, fault_weights=fit_fault_weights(simulated, scaling, simulated.usable)
    )
    return _baseline(found, scaling(rows), None, scaling, scenes, simulated, seed)


def learn_periods(
    found: Scan,
    raw: Table,
    arranged: Arrangement,
    scenes: Scenes,
    simulator: Simulator,
    seed: int,
) -> Reference:
    """Cross-fit: each stretch of periods is scaled by a fit to the others, and new images by one to all."""
    simulated = Simulated.run(simulator, found.signals, "periods", seed + 1)
    rng = np.random.default_rng(seed)

    count = min(3 * len(raw) // 4, 2 * MAX_FITTED)

    def fitted_on(rows: np.ndarray) -> Scaler:
        some = raw.take(np.sort(rng.permutation(rows)[: 2 * MAX_FITTED]))
        scaler = Scaler.fit(some, simulator.shape, held_out=True, count=count)
        return replace(
            scaler, fault_weights=fit_fault_weights(simulated, scaler, arranged.order[rows])
        )

    rows = Table.concatenate(
        fitted_on(others)(raw.take(own), for_periods=True) for others, own in folds(arranged.period)
    )
    scaling = fitted_on(np.arange(len(raw)))
    return _baseline(found, rows, arranged.periods, scaling, scenes, simulated, seed)


def _baseline(
    found: Scan,
    scaled: Table,
    periods: Periods | None,
    scaling: Scaler,
    scenes: Scenes,
    simulated: Simulated,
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
        causes=fit_cause_classifier(
            simulated, scaling, "periods" if periods else "independent", seed
        ),
        ceiling=ceiling_of(rows),
        labelled=labelled_of(rows),
        known=np.unique(pictured) if periods else np.setdiff1d(pictured, rows["digest"]),
        seen=len(rows),
        picture=picture_of(found.spec.shown(found.mean), scenes),
    )
