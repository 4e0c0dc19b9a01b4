"""Fits a reference to measured images, so that no row is scaled or scored by a fit that saw it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from ..calibration.base import Arrangement
from ..calibration.scenes import Scenes
from ..calibration.split import Split
from ..diagnosis.fault_scores import ceiling_of
from ..reference.reference import INDEX, Reference, as_rows, labelled_of, picture_of
from ..reference.scaler import Scaler
from ..reference.settings import Settings
from ..simulate.simulator import Simulator
from ..table import Table
from .causes import fit_cause_classifier
from .fixed_view import fit_view
from .scan import Scan
from .simulated import Simulated, fit_fault_weights


def fit_reference(
    scan: Scan,
    raw: Table,
    arrangement: Arrangement,
    split: Split,
    scenes: Scenes,
    simulator: Simulator,
    settings: Settings,
) -> Reference:
    """Simulate faults, fit a scaler for each fold of a split, and train the classifier of causes.

    `raw` holds all the raw signals of the images `split.measured`. Those that become rows come first and in
    order, so that each fold's are a slice and no copy.
    """
    seed = settings.seed
    calibration = arrangement.calibration
    measured = pd.Index(split.measured)
    simulated = Simulated.run(simulator, calibration.name, seed + 1)

    parts = []
    start = 0
    for fold in split.folds:
        whitened_on = raw.take(measured.get_indexer(fold.whitened_on))
        scaler = Scaler.fit(whitened_on, simulator.shape, split.is_held_out, split.n_effective)
        scaler = replace(
            scaler,
            fault_weights=fit_fault_weights(simulated, scaler, fold.simulated_on),
            view=fit_view(whitened_on, simulator.shape, arrangement.period_of(fold.whitened_on)),
        )
        if not settings.keep_pictures:
            scaler = scaler.with_blank_template()
        if len(fold.scaled):
            own = raw.take(slice(start, start + len(fold.scaled)))
            parts.append(scaler.transform(own, calibration.extra_families))
            start += len(fold.scaled)
    rows = as_rows(Table.concatenate(parts), is_held_out=~np.isin(split.rows, split.training))
    rows = rows.with_columns({INDEX: scan.signals["name"][split.rows].astype(np.int64)})

    # An image may come again, and count, if the last scaler made its row without having seen it. So may
    # a blank frame, which is a common one.
    digests = scan.signals["digest"]
    pictured = digests[~scenes.is_featureless(scan.signals)]
    return Reference(
        rows=rows,
        families=scan.tested,
        calibration=calibration,
        scaler=scaler,
        scenes=scenes,
        cause_classifier=fit_cause_classifier(simulated, scaler, calibration.name, seed),
        ceiling=ceiling_of(rows),
        labelled=labelled_of(rows),
        fitted_digests=np.setdiff1d(pictured, digests[split.folds[-1].scaled]),
        n_seen=len(rows),
        picture=picture_of(scan.spec.shown(scan.mean), scenes) if settings.keep_pictures else None,
    )
