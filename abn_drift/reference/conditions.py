"""Makes the reference of a new condition from its signals alone, with all that was fitted for the first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..calibration.groups import ungrouped
from ..diagnosis.fault_scores import ceiling_of
from ..signals.table import Signals
from .reference import Reference, as_rows, labelled_of


def select_images(
    first: Reference, signals: Signals, rng: np.random.Generator, min_images: int | None = None
) -> Signals:
    """Return those of the raw signals that a new condition can be learnt from, in the order for its rows.

    Raises a `ValueError` if there are fewer than `min_images`, by default the calibration's own number.
    """
    calibration = first.calibration
    new = signals.take(~first.is_known(signals))
    if calibration.ignores_groups:
        new = ungrouped(new)
    shows_something = not first.scenes.is_featureless(new).all()
    new = new.take(calibration.select(new, first.scenes, rng) if shows_something else slice(0))

    min_images = min_images or calibration.min_accepted
    if len(new) < min_images:
        raise ValueError(
            f"Expected at least {min_images} separate images, not all blank, that the detector was not "
            f"fitted on, got {len(new)} (of {len(signals)}). Pass more images of the new condition."
        )
    return new


def new_condition(
    first: Reference, selected: Signals, n_rows: int, rng: np.random.Generator
) -> Reference:
    """Return the reference of a condition, from what `select_images` gave.

    The images are thinned to about `n_rows`, so that they lie as far apart as the first condition's
    rows. The calibration then makes the rows out of those: it drops some, or adds synthetic ones.
    """
    calibration = first.calibration
    scaler = first.scaler.centred_on(selected.take(slice(calibration.n_centring(len(selected)))))
    own = as_rows(scaler.transform(selected.thinned(n_rows), calibration.extra_families))
    # Synthetic rows are made from the first condition's, so they are scored as those were.
    add_scores = partial(first.scaler.add_scores, extra_families=calibration.extra_families)
    rows = calibration.rows_of_condition(first.rows, own, add_scores, rng)
    return replace(
        first,
        rows=rows,
        calibration=calibration.resized(len(first.rows), len(rows)),
        scaler=scaler,
        ceiling=ceiling_of(rows),
        labelled=labelled_of(own),
        picture=None,
        n_seen=len(rows),
    )
