"""Readings: a few numbers for a batch, in the user's units, each with its usual range in the reference."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..calibration.base import Calibration
from ..images.spec import ImageSpec
from ..signals import picture
from ..signals.families import PICTURE, REGISTRATION
from ..signals.phases import is_registered
from ..table import Columns, Table
from ..view import model as view

# A usual range reaches so many standard errors each way, so that a healthy batch seldom has even one of
# its nine readings outside.
_USUAL_ERRORS = 3
_SHIFTS = ("shift_y", "shift_x")  # In the order of a registration's columns.
_SHIFT_STEP = 0.5  # A move is measured in steps of so many pixels of the working size.
_SHARES = (view.MATCH, view.CHANGED_AREA)  # These lie within 0 to 1.


class Readings(NamedTuple):
    """The `values` of the readings that apply to a batch, and the low and high end of what is `usual`."""

    values: dict[str, float]
    usual: dict[str, tuple[float, float]]


def read(
    batch: Table,
    rows: Table,
    template: np.ndarray | None,
    calibration: Calibration,
    spec: ImageSpec,
) -> Readings:
    """Take the readings of a batch, and find how far they range in batches of its size.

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
    readings = Readings({}, {})
    new, old = _of_each_image(batch), _of_each_image(rows)
    for name in new:
        if len(new[name]) and len(old.get(name, ())):
            like_batch = np.resize(old[name], len(new[name]))
            margin = _USUAL_ERRORS * calibration.standard_error(old[name], like_batch)
            low, high = old[name].mean() + np.array([-margin, margin])
            # Pixels may be negative, as they are when they are normalised.
            if name != "brightness":
                low = max(low, 0.0)
            readings.values[name] = float(new[name].mean())
            readings.usual[name] = float(low), float(min(high, 1.0) if name in _SHARES else high)

    if view.MATCH in batch and template is not None:
        scales = np.divide([spec.native.height, spec.native.width], spec.size)
        moves, usual_moves = _moves(batch, template), _moves(rows, template)
        if len(moves) and len(usual_moves):
            lows, highs = np.quantile(usual_moves, [0.05, 0.95], axis=0)
            for name, now, low, high, scale in zip(
                _SHIFTS, np.median(moves, 0), lows, highs, scales
            ):
                readings.values[name] = float(now * scale)
                readings.usual[name] = (
                    float((low - _SHIFT_STEP) * scale),
                    float((high + _SHIFT_STEP) * scale),
                )
    return readings


def _of_each_image(scaled: Table) -> Columns:
    """Return the values whose means are readings. Those of the view leave out frames too dark to show it."""
    columns = {}
    if PICTURE.name in scaled:
        columns = dict(zip(picture.NAMES, PICTURE.of(scaled).T.astype(float)))
    if view.MATCH in scaled:
        columns[view.MATCH] = scaled[view.MATCH][scaled[view.SHOWS_VIEW]]
        columns[view.CHANGED_AREA] = scaled[view.CHANGED_AREA][
            scaled[view.IN_LIGHT] != view.UNSEEN_LIGHT
        ]
    return columns


def _moves(scaled: Table, template: np.ndarray) -> np.ndarray:
    """Return the moves of the frames that match the template anywhere, or none if few of them do."""
    registered = REGISTRATION.of(scaled)
    is_found = is_registered(registered, template)
    if is_found.sum() < scaled[view.SHOWS_VIEW].sum() / 4:
        is_found[:] = False
    return registered[is_found, 2:]
