"""The cause of an alarm in words. Each kind's own wording lies in the registry, `simulate.kinds`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..diagnosis.novelty import is_unfamiliar
from ..diagnosis.result import Diagnosis
from ..reference.reference import Reference
from ..signals.encoder import Encoder
from ..signals.families import ATTENDED, NOVELTY, SPECTRUM, TONE
from ..signals.family import Family
from ..signals.pixels import LEVEL_UNIT
from ..simulate.base import Change
from ..simulate.kinds import (
    BRIGHTNESS,
    CLASS_MIX,
    CONTRAST,
    GEOMETRY,
    KINDS,
    SEEN_REFERENCE,
    UNFAMILIAR,
)
from ..table import Table
from .change import MeasuredChange, raw_shift
from .place import Place

_BLANK_VIEW = "the whole view is blank, as if covered"

_MIN_OFFSET = 0.3  # An offset moves the mean by more than this many levels of 255.
# Unlike a change of contrast, it moves the log of the standard deviation by less than this.
_MAX_SPREAD_CHANGE = 0.02
# Lost contrast alone lifts the darkest pixel by its distance from the mean, taken to be this many levels,
# times the share that was lost.
_DARKEST_BELOW_MEAN = 100

# A model is surer of the reference if a one-sided rank test of its confidence gives a p-value under this.
_SURER_LEVEL = 1e-3
_FAMILIAR = 0.9  # That test takes the images that are less novel than this share of the reference.
# Pixels are alike while the mean squared z-score of their signals, which is 1 by chance, is under this.
_MAX_MEAN_SQUARED_Z = 2.5
_CLIP = 4  # Whitened signals are clipped here, so that a few outliers do not decide a mean.


class Cause(NamedTuple):
    """A cause as an explanation gives it.

    Attributes
    ----------
    kind : str
        The name of its fault kind.
    words : str
        That name, a colon, and the direction and size of the change.
    runners_up : list of str
        The names of up to two other kinds that fit.
    """

    kind: str
    words: str
    runners_up: list[str]


def describe_cause(
    encoder: Encoder,
    reference: Reference,
    diagnosis: Diagnosis,
    batch: Table,
    sample: Table,
    place: Place,
    share_affected: float,
) -> Cause:
    """Put a diagnosis into words. The parameters are the attributes of `MeasuredChange`."""
    kind, *others = _suspects(encoder, reference, diagnosis, batch, sample)
    change = MeasuredChange(
        kind, encoder, reference, diagnosis, batch, sample, place, share_affected
    )
    return Cause(kind, describe_change(kind, change, diagnosis.is_blank), others)


def describe_change(kind: str, change: Change, is_blank: bool = False) -> str:
    """Return the name of a kind with its description of a change, and any move that came with it."""
    words = _BLANK_VIEW if is_blank else KINDS[kind].describe(change)
    if kind != GEOMETRY and change.move:
        words += f"; also, {change.move}"
    return f"{kind}: {words}"


def seems_trained_on(encoder: Encoder, reference: Reference, batch: Table) -> bool:
    """Return whether the user's model was probably trained on the reference.

    Such a model is surer of the reference than of a batch of scaled signals, though the pixels are alike.
    Only a classifier can show this, since a detector is also less sure of scenes with fewer objects.
    """
    if reference.trained_here or not encoder.classifies:
        return False
    from scipy.stats import mannwhitneyu

    rows = reference.marginals.rows
    if NOVELTY.name in batch:  # Any model is less sure of new things, so those are left out.
        batch = batch.take(~is_unfamiliar(batch, rows, _FAMILIAR))
        rows = rows.take(~is_unfamiliar(rows, rows, _FAMILIAR))
    if not len(batch):
        return False
    surer = mannwhitneyu(rows["confidence"], batch["confidence"], alternative="greater")
    is_surer = surer.pvalue < _SURER_LEVEL
    if not is_surer or not _are_alike(rows, batch, [SPECTRUM, TONE]):
        return False
    # A change of the object alone hardly moves the whole frame's pixels.
    if encoder.attends and ATTENDED.name in batch:
        return _are_alike(rows, batch, [ATTENDED])
    return True


def _suspects(
    encoder: Encoder, reference: Reference, diagnosis: Diagnosis, batch: Table, sample: Table
) -> list[str]:
    """Return the diagnosis's kinds, the likeliest first, refined by what only an explanation measures."""
    kinds = diagnosis.kinds
    if diagnosis.kind == CONTRAST and _is_only_an_offset(reference, batch, sample):
        kinds.insert(0, BRIGHTNESS)
    if not encoder.classifies:
        kinds = [UNFAMILIAR if kind == CLASS_MIX else kind for kind in kinds]
    may_be_seen = not diagnosis.is_fault and reference.calibration.is_exchangeable
    if may_be_seen and seems_trained_on(encoder, reference, batch):
        kinds.insert(0, SEEN_REFERENCE)
    return Diagnosis.of(kinds, diagnosis.is_fault).kinds


def _is_only_an_offset(reference: Reference, batch: Table, sample: Table) -> bool:
    """Return whether the level moved, and the contrast did not.

    The classifier of causes takes a lifted black for lost contrast, but a faint offset lifts it too.
    """
    tone = raw_shift(reference, TONE, batch, sample)
    offset = LEVEL_UNIT * tone["means"][0]
    spread_change = tone["spreads"][0]
    if abs(offset) > _MIN_OFFSET and abs(spread_change) < _MAX_SPREAD_CHANGE:
        black_lift = LEVEL_UNIT * tone["darkest"]
        return bool(black_lift > _DARKEST_BELOW_MEAN * -spread_change)
    return False


def _are_alike(rows: Table, batch: Table, families: list[Family]) -> bool:
    """Return whether the means of some whitened families differ by little more than chance."""
    old, new = (
        np.hstack([family.of(table) for family in families]).clip(-_CLIP, _CLIP)
        for table in (rows, batch)
    )
    chance_variance = 1 / len(new) + 1 / len(old)
    mean_squared_shift = np.square(new.mean(0) - old.mean(0)).mean()
    return bool(mean_squared_shift < _MAX_MEAN_SQUARED_Z * chance_variance)
