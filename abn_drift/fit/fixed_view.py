"""Finds out whether a reference shows one fixed view, and learns it."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..images.spool import Spool
from ..reference.settings import Settings
from ..signals.encoder import measure_pixels
from ..signals.families import FAULTS, SKETCH, VIEW
from ..signals.family import Shape
from ..table import Table
from ..view.model import MAX_FRAMES, View, may_be_fixed
from .scan import Scan, measure_spooled


def with_sketches(scan: Scan, spool: Spool, settings: Settings) -> Scan:
    """Return the scan with each image's sketch if the view is fixed, and else as it is.

    The view is then tested too, along with the fault scores.
    """
    shape = (*scan.spec.size, scan.spec.channels)
    if not may_be_fixed(scan.signals, shape):
        return scan

    def sketched(step: int) -> Table:
        """Return the signals of every `step`-th image, with its sketch."""
        indices = np.arange(0, len(spool), step)
        measure = partial(measure_pixels, spec=scan.spec, families=[SKETCH])
        sketches = measure_spooled(spool, indices, measure, "Reading the view", settings)
        return scan.signals.take(slice(None, None, step)).with_columns(sketches.columns)

    sample = sketched(step=math.ceil(len(spool) / MAX_FRAMES))
    if not View.fit(sample, shape).is_recognisable:
        return scan
    tested = [*scan.tested, VIEW] if FAULTS in scan.tested else scan.tested
    return replace(scan, signals=sketched(step=1), measured=[*scan.measured, SKETCH], tested=tested)


def fit_view(raw: Table, shape: Shape, period: np.ndarray | None) -> View | None:
    """Return the view of raw signals, or None if they have no sketches, since it is not fixed."""
    return View.fit(raw, shape, period) if SKETCH.name in raw else None
