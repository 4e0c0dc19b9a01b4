"""Gives a reference other images as its rows, and keeps all that was fitted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..calibration.infer import arrange
from ..calibration.scenes import Scenes
from ..cautions import caution
from ..diagnosis.fault_scores import ceiling_of
from ..images.labels import UNKNOWN
from ..signals.table import Signals
from ..table import Columns, Table
from ..view.model import View
from .reference import INDEX, Reference, as_rows, labelled_of, picture_of

_NO_ROW = -1  # It stands for an image that has no cross-fitted row in the old reference.
# Each stretch is compared with a view of most of the images, at the cost of this many fits.
_VIEW_FOLDS = 8


def with_other_images(
    old: Reference, signals: Signals, n_seen: int, mean: np.ndarray | None, seed: int
) -> Reference:
    """Return a reference whose rows are other images. Their calibration is found afresh.

    Images that were fitted on are left out, unless both calibrations cross-fit: then they keep the rows
    that they have. Without any labels, the accuracy estimate keeps the old ones.

    Parameters
    ----------
    old : Reference
    signals : Signals
        Raw signals of a uniform sample of `n_seen` images, in order.
    n_seen : int
    mean : ndarray, optional
        The mean of the images as it is displayed, within 0-1.
    seed : int
    """
    density = len(signals) / n_seen
    if len(signals) == n_seen:
        signals = signals.with_columns({INDEX: np.arange(n_seen)})
    old_row = _cross_fitted_rows(old, signals)
    is_usable = (old_row != _NO_ROW) | ~old.is_known(signals)
    signals, old_row = signals.take(is_usable), old_row[is_usable]
    _require_images(len(signals))

    n_classes = len(set(signals["label"]) - {UNKNOWN})
    scenes = Scenes.fit(signals, n_classes, seed)
    calibration, order, _ = arrange(signals, scenes, lambda: signals["predicted"], density, seed)
    if not calibration.cross_fits:
        order = order[old_row[order] == _NO_ROW]
    order = calibration.in_row_order(order, np.random.default_rng(seed))

    scaler = old.scaler.registering_against(signals)
    rows = as_rows(scaler.transform(signals, calibration.extra_families))
    if (old_row[order] != _NO_ROW).any():
        rows = _with_old_rows(rows, old.rows, old_row)
    rows = rows.take(order)
    if old.scaler.view is not None:
        comparisons = _cross_fitted_comparisons(old.scaler.view, signals.take(order))
        rows = as_rows(rows.with_columns(comparisons), rows["held_out"])
    _require_images(np.count_nonzero(rows["held_out"]))
    if calibration.shortfall:
        caution(calibration.shortfall)

    labelled = labelled_of(rows)
    return replace(
        old,
        rows=rows,
        calibration=replace(calibration, weights=old.calibration.weights),
        scaler=scaler,
        scenes=scenes,
        ceiling=ceiling_of(rows),
        labelled=labelled if len(labelled) else old.labelled,
        picture=picture_of(mean, scenes),
        n_seen=len(rows),
    )


def _with_old_rows(rows: Table, old_rows: Table, old_row: np.ndarray) -> Table:
    """Put the old row in place of each row for which `old_row` names one. Labels and indices stay new."""
    kept = rows.only(["label", INDEX]).columns
    both = Table.concatenate([rows.without(kept), old_rows])
    places = np.where(old_row == _NO_ROW, np.arange(len(rows)), len(rows) + old_row)
    return both.take(places).with_columns(kept)


def _cross_fitted_comparisons(view: View, signals: Table) -> Columns:
    """Compare each stretch of the images with the view of the others, as later images will be with all."""
    _require_images(len(signals))
    everything = np.arange(len(signals))
    parts = [
        Table(view.refitted(signals.take(np.delete(everything, own))).compare(signals.take(own)))
        for own in np.array_split(everything, min(_VIEW_FOLDS, len(signals)))
    ]
    return Table.concatenate(parts).columns


def _cross_fitted_rows(reference: Reference, signals: Signals) -> np.ndarray:
    """Return the index of each image's cross-fitted row in a reference, or `_NO_ROW`."""
    row_of = {}
    if reference.calibration.cross_fits:
        row_of = {digest: row for row, digest in enumerate(reference.rows["digest"].tolist())}
    return np.array([row_of.get(digest, _NO_ROW) for digest in signals["digest"].tolist()])


def _require_images(count: int) -> None:
    if count < 2:
        raise ValueError(
            "Expected at least 2 separate images that the detector was not fitted on, got "
            f"{count}. Pass more, from other scenes or groups."
        )
