"""The measurements of a change that the description of a fault kind can quote."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..diagnosis.result import Diagnosis
from ..images.context import OTHER_SIZE
from ..images.spec import ImageSpec
from ..reference.reference import Reference
from ..signals.encoder import Encoder
from ..signals.families import DETAIL, LAYOUT, SPECTRUM, TONE
from ..signals.family import Family
from ..signals.pixels import LEVEL_UNIT
from ..stats import counts
from ..table import Table
from .place import Place, describe_region

# A description names the class that moved most surely, and others if they are significant at this level.
_CLASS_LEVEL = 0.05
_MAX_NAMED_CLASSES = 3  # More would not fit a line.


@dataclass(frozen=True)
class MeasuredChange:
    """A batch's `simulate.base.Change`, which documents each property.

    A property is measured only when a description reads it. So a kind costs only what it quotes, and a
    kind that the classifier of causes does not know can still be described.

    Attributes
    ----------
    kind : str
        The name of the fault kind that is described.
    encoder : Encoder
    reference : Reference
    diagnosis : Diagnosis
    batch : Table
        The scaled signals that the alarm rests on.
    sample : Table
        Some of the reference's held-out rows.
    where : Place
    share_affected : float
        The share of `batch` that the change is taken to lie in, above 0 and up to 1.
    """

    kind: str
    encoder: Encoder
    reference: Reference
    diagnosis: Diagnosis
    batch: Table
    sample: Table
    where: Place
    share_affected: float

    @property
    def strength(self) -> float:
        return self.reference.cause_classifier.strength(self._affected, self.kind)

    @property
    def brightness(self) -> float:
        return float(LEVEL_UNIT * self._tone["means"][0])

    @property
    def contrast(self) -> float:
        return float(np.exp(self._tone["spreads"][0]))

    @property
    def saturation(self) -> float:
        return float(np.exp(self._tone["spreads"][1:].mean()))

    @property
    def colour_cast(self) -> np.ndarray:
        return LEVEL_UNIT * self._tone["means"][1:]

    @property
    def is_sharper(self) -> bool:
        family = DETAIL if DETAIL.name in self.batch else SPECTRUM
        luminance_bands = self._shift_per_affected_image(family)["tiles"][0]
        middle_bands = luminance_bands[1:3, 1:3]
        return bool(middle_bands.mean() > 0)

    @property
    def layout_change(self) -> float:
        layout = LAYOUT.named(LAYOUT.of(self._affected), self.reference.scaler.shape)
        return float(np.abs(layout["means"]).mean())

    @property
    def move(self) -> str | None:
        return describe_move_of(self.diagnosis, self.encoder.spec)

    @property
    def sizes(self) -> str:
        form = self.encoder.spec.given or self.encoder.spec.form
        height, width = np.median(self.batch[OTHER_SIZE], 0).astype(int)
        return f"{width}×{height} pixels, where the reference's are {form.width}×{form.height}"

    @property
    def place(self) -> str | None:
        return describe_region(self.where.region) if self.where.is_local else None

    @property
    def class_shares(self) -> str:
        marginals = self.reference.marginals
        return describe_class_shares(
            [*self.encoder.tested_classes, "other classes"],
            marginals.class_counts(marginals.rows),
            marginals.class_counts(self.batch),
        )

    @property
    def is_fault(self) -> bool:
        return self.diagnosis.is_fault

    @property
    def _n_affected(self) -> int:
        return max(round(self.share_affected * len(self.batch)), 1)

    @cached_property
    def _affected(self) -> Table:
        """The images that are likeliest to show this kind."""
        classifier = self.reference.cause_classifier
        column = classifier.kinds.index(self.kind)
        likeliest_first = np.argsort(-classifier.log_probabilities(self.batch)[:, column])
        return self.batch.take(likeliest_first[: self._n_affected])

    @cached_property
    def _tone(self) -> dict[str, np.ndarray]:
        return self._shift_per_affected_image(TONE)

    def _shift_per_affected_image(self, family: Family) -> dict[str, np.ndarray]:
        """Scale up the whole batch's shift, which is free of the bias of picking the worst images."""
        factor = len(self.batch) / self._n_affected
        shift = raw_shift(self.reference, family, self.batch, self.sample)
        return {name: factor * part for name, part in shift.items()}


def raw_shift(
    reference: Reference, family: Family, batch: Table, sample: Table
) -> dict[str, np.ndarray]:
    """Return how far a family's means have moved, in its raw units and by the names of its parts.

    `batch` holds scaled signals, and `sample` some of the reference's rows.
    """
    undo = reference.scaler.whitenings[family.name].undo
    usual = reference.calibration.without_extremes(family.of(sample))
    shift = undo(family.of(batch).mean(0)) - undo(usual.mean(0))
    return family.named(shift, reference.scaler.shape)


def describe_move_of(diagnosis: Diagnosis, spec: ImageSpec) -> str | None:
    """Put a diagnosis's move into words, if it has one."""
    if diagnosis.move is None:
        return None
    down, right = np.multiply(diagnosis.move, [spec.native.height, spec.native.width]) / spec.size
    return describe_move(down, right)


def describe_move(down: float, right: float) -> str:
    """Say how far and which way the picture has moved, given in pixels of the images as they come."""
    parts = {}
    if round(right):
        parts["right" if right > 0 else "left"] = abs(right)
    if round(down):
        parts["down" if down > 0 else "up"] = abs(down)
    if not parts:
        return "the picture has moved by less than one pixel"

    distance = f"the picture has moved by about {np.hypot(down, right):.0f} pixels"
    if len(parts) == 1:
        (direction,) = parts
        return f"{distance} {direction}"
    each_way = ", ".join(f"{pixels:.0f} {direction}" for direction, pixels in parts.items())
    return f"{distance} ({each_way})"


def describe_class_shares(
    names: Sequence[str], old_counts: np.ndarray, new_counts: np.ndarray
) -> str:
    """Name the classes whose shares changed most surely, given the images of each, before and after."""
    before = old_counts / old_counts.sum()
    after = new_counts / new_counts.sum()
    p_values, _ = counts.p_values(old_counts, new_counts)
    surest, *others = np.argsort(p_values)[:_MAX_NAMED_CLASSES]
    significant = [i for i in others if p_values[i] < _CLASS_LEVEL / len(before)]
    phrases = []
    for i in surest, *significant:
        direction = "more" if after[i] > before[i] else "fewer"
        phrases.append(f'{direction} "{names[i]}" ({before[i]:.0%} to {after[i]:.0%})')
    return "; ".join(phrases)
