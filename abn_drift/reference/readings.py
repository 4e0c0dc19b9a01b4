"""Readings: a few numbers for a batch, in the user's units, each with its usual range in the reference."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..calibration.base import Calibration
from ..diagnosis.novelty import is_unfamiliar
from ..images import context
from ..images.spec import ImageSpec
from ..networks import heads
from ..signals import picture
from ..signals.classes import distinct_names
from ..signals.encoder import Encoder
from ..signals.families import CONFIDENCE, NOVELTY, PERCEPTION, PICTURE, REGISTRATION
from ..signals.phases import MOVE, is_registered
from ..signals.tasks import AMOUNTS
from ..table import Columns, Table
from ..view import model as view
from .harm import Harm
from .reference_set import Comparison, ReferenceSet

# A usual range reaches this many standard errors each way, so that a healthy batch seldom has even one of
# its readings outside.
_USUAL_ERRORS = 3
_SHIFTS = ("shift_y", "shift_x")  # In the order of a registration's columns.
_SHIFT_STEP = 0.5  # A move is measured in steps of this many pixels of the working size.
# The usual range of a move reaches one step beyond these quantiles of the reference's moves.
_USUAL_MOVES = (0.05, 0.95)
# A move is read only if this share of the frames that show the view match the template somewhere.
_MIN_REGISTERED = 0.25

UNFAMILIAR_SHARE, ESTIMATED_ACCURACY = "unfamiliar_share", "estimated_accuracy"
# What comes before the slash in the names of a model's readings, such as "share/defect".
_WORDS_OF_TASKS = {
    heads.CLASSIFICATION: "share",
    heads.MULTILABEL: "share",
    heads.DETECTION: "boxes",
    heads.SEGMENTATION: "area",
    heads.REGRESSION: "output",
}
# The values that each kind of reading can take. Normalised pixels can be negative. A kind that is not
# listed can be anything from 0 up.
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(
        [view.MATCH, view.CHANGED_AREA, UNFAMILIAR_SHARE, CONFIDENCE.name, "share", "area"], (0, 1)
    ),
    **dict.fromkeys(["brightness", "output"], (-np.inf, np.inf)),
}


class Readings(NamedTuple):
    """The `values` of the readings that apply to a batch, and the low and high end of what is `usual`."""

    values: dict[str, float]
    usual: dict[str, tuple[float, float]]

    def __or__(self, other: Readings) -> Readings:
        """Return the readings of both. One that both have is the other's."""
        return Readings(self.values | other.values, self.usual | other.usual)


def read(
    batch: Table,
    rows: Table,
    template: np.ndarray | None,
    calibration: Calibration,
    spec: ImageSpec,
) -> Readings:
    """Take the readings of a batch's pictures, with their ranges in batches of its size.

    Parameters
    ----------
    batch, rows : Table
        Scaled signals of the batch and of the reference, each in order.
    template : ndarray, optional
        What both were registered against.
    calibration : Calibration
    spec : ImageSpec
        It turns a move into the pixels of the images as they come.
    """
    readings = _of_means(_of_each_image(batch), _of_each_image(rows), calibration)
    if view.MATCH in batch and template is not None:
        readings |= _of_moves(_moves(batch, template), _moves(rows, template), spec)
    return readings


def read_all(
    encoder: Encoder, references: ReferenceSet, comparison: Comparison, harm: Harm | None
) -> Readings:
    """Take all the readings of a tested batch: those that `read` gives, the content's and the model's."""
    _, reference, scaled, _ = comparison
    calibration = reference.calibration
    batch = scaled.take(context.in_order(scaled))
    readings = read(batch, reference.rows, reference.scaler.template, calibration, encoder.spec)
    rows = reference.unseen_rows
    if NOVELTY.name in batch:
        new, old = (is_unfamiliar(each, rows).astype(float) for each in (batch, rows))
        readings |= _of_means({UNFAMILIAR_SHARE: new}, {UNFAMILIAR_SHARE: old}, calibration)
    readings |= _of_means(_answers(encoder, batch), _answers(encoder, rows), calibration)

    estimator = references.labelled_for(comparison)[0].harm_estimator
    if harm is not None and harm.reference_accuracy is not None and estimator is not None:
        low = harm.reference_accuracy - _USUAL_ERRORS * estimator.error_of_estimate(len(batch))
        readings.values[ESTIMATED_ACCURACY] = harm.accuracy
        readings.usual[ESTIMATED_ACCURACY] = max(low, 0.0), harm.reference_accuracy
    return readings


def _of_means(new: Columns, old: Columns, calibration: Calibration) -> Readings:
    """Return the readings that are means of a value for each image, in a batch and in the reference."""
    readings = Readings({}, {})
    for name in new:
        if not len(new[name]) or not len(old.get(name, ())):
            continue
        like_batch = np.resize(old[name], len(new[name]))
        margin = _USUAL_ERRORS * calibration.standard_error(old[name], like_batch)
        usual = old[name].mean() + np.array([-margin, margin])
        kind, _, _ = name.partition("/")
        low, high = usual.clip(*_RANGES.get(kind, (0, np.inf))).tolist()
        readings.values[name] = float(new[name].mean())
        readings.usual[name] = low, high
    return readings


def _of_moves(new: np.ndarray, old: np.ndarray, spec: ImageSpec) -> Readings:
    """Return the readings of how far the view has moved, from the `_moves` of a batch and the reference."""
    readings = Readings({}, {})
    if not len(new) or not len(old):
        return readings
    to_native = np.divide([spec.native.height, spec.native.width], spec.size)
    lows, highs = np.quantile(old, _USUAL_MOVES, axis=0)
    values = np.median(new, 0) * to_native
    lows, highs = (lows - _SHIFT_STEP) * to_native, (highs + _SHIFT_STEP) * to_native
    for name, value, low, high in zip(_SHIFTS, values.tolist(), lows.tolist(), highs.tolist()):
        readings.values[name] = value
        readings.usual[name] = low, high
    return readings


def _answers(encoder: Encoder, scaled: Table) -> Columns:
    """Return the values whose means are the model's readings. A network with no real classes has none."""
    if not encoder.classes or encoder.task == heads.EMBEDDING:
        return {}
    names = distinct_names(encoder.tested_classes)
    if encoder.task == heads.CLASSIFICATION:
        values = scaled["class"][:, None] == np.arange(len(names))
    elif encoder.task == heads.MULTILABEL:
        values = PERCEPTION.of(scaled) > 0
    elif encoder.task == heads.REGRESSION:
        values = scaled[AMOUNTS]
    else:
        values = scaled[AMOUNTS].sum(2)
    word = _WORDS_OF_TASKS[encoder.task]
    columns = {
        f"{word}/{name}": column[np.isfinite(column)]
        for name, column in zip(names, values.T.astype(float))
    }
    if encoder.task != heads.REGRESSION:
        columns[CONFIDENCE.name] = expit(CONFIDENCE.of(scaled).astype(float))
    return columns


def _of_each_image(scaled: Table) -> Columns:
    """Return the values whose means are readings. Those of the view leave out frames too dark to show it."""
    columns = {}
    if PICTURE.name in scaled:
        columns = dict(zip(picture.NAMES, PICTURE.of(scaled).T.astype(float)))
    if view.MATCH in scaled:
        columns[view.MATCH] = scaled[view.MATCH][scaled[view.SHOWS_VIEW]]
        is_in_known_light = scaled[view.IN_LIGHT] != view.UNSEEN_LIGHT
        columns[view.CHANGED_AREA] = scaled[view.CHANGED_AREA][is_in_known_light]
    return columns


def _moves(scaled: Table, template: np.ndarray) -> np.ndarray:
    """Return how far down and right each frame that matches the template has moved, with shape (n, 2).

    The result is empty if few of the frames match it anywhere.
    """
    registered = REGISTRATION.of(scaled)
    is_found = is_registered(registered, template)
    if is_found.sum() < _MIN_REGISTERED * scaled[view.SHOWS_VIEW].sum():
        is_found[:] = False
    return registered[is_found, MOVE]
