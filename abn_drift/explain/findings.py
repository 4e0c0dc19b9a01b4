"""What an explanation found, as data and in words. The pictures and the page are drawn from it."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ..networks.heads import CLASSIFICATION
from ..simulate.kinds import OBSTRUCTION
from ..text import printable
from .focus import Part
from .harm import Level
from .labelling import Labelling
from .place import Place

BUILT_IN, OWN_MODEL = "the built-in network", "your model"
_READINGS = {"harmless": "Looks harmless", "harmful": "Harmful", "unclear": "Unclear"}
_NOT_PLAIN = ("where", "worst", "means", "_seen", "_labelling")


class Example(NamedTuple):
    """One of the worst images: (h, w, c) within 0-1 where it was at hand, and any attention map."""

    name: str
    predicted: str | None
    image: np.ndarray | None
    attention: np.ndarray | None


@dataclass(frozen=True, repr=False)
class Findings:
    """`Explanation` documents the fields."""

    is_drift: bool
    status: str
    calibration: str
    p_val: float | None
    threshold: float | None
    distance: float
    families: dict[str, float]
    n_images: int
    n_counted: int
    n_ref: int
    cautions: list[str]
    cause: str | None
    cause_kind: str | None
    runners_up: list[str]
    where: Place
    changed_part: Part | None
    focus: str | None
    ranking: np.ndarray
    ranked_names: list[str] | None
    share_affected: float
    estimated_accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    reference_accuracy: float | None
    harm_level: Level
    accuracy_of: str
    n_labelled: int
    task: str
    effect: str | None
    outputs: dict[str, tuple[float, float]]
    class_shares: dict[str, tuple[float, float]]
    flooded: list[str]
    vanished: list[str]
    guessed_labels: bool
    confidence: float | None
    reference_confidence: float | None
    feed: str | None
    start: str | None
    end: str | None
    worst: list[Example]
    means: tuple[np.ndarray | None, np.ndarray | None]
    # For rows and columns, the fractions of the frame between which the maps lie. None hides them.
    _seen: np.ndarray | None
    _labelling: Labelling

    @property
    def has_attention(self) -> bool:
        """Whether the maps show where a model looks. With no labels and no model they do not."""
        return self._seen is not None

    @property
    def is_marked(self) -> bool:
        """Whether the pictures outline a place. A change of the whole frame has none."""
        return self.cause_kind == OBSTRUCTION and bool(self.where.region.any())

    @property
    def verdict(self) -> str:
        evidence = (
            "" if self.p_val is None else f" (p = {self.p_val:.2g}, threshold {self.threshold:g})"
        )
        if self.status == "unknown":
            return f"Unknown: {self.n_images:,} images could not be tested against this reference"
        if not self.is_drift and self.status != "normal":
            what = "fault" if self.status == "fault" else "change"
            return (
                f"No alarm: the {what} in {self.n_images:,} images is below min_distance{evidence}"
            )
        return f"{'Drift' if self.is_drift else 'No drift found'} in {self.n_images:,} images{evidence}"

    @property
    def harm(self) -> str:
        """The cost in words, and any class that has flooded or vanished."""
        moves = [
            f' "{name}" has {verb}: {self.class_shares[name][0]:.0%} to {self.class_shares[name][1]:.0%}.'
            for verb, names in (("flooded", self.flooded), ("vanished", self.vanished))
            for name in names[:2]
        ]
        return self._accuracy_words() + "".join(moves)

    def _accuracy_words(self) -> str:
        accuracy, interval, before = (
            self.estimated_accuracy,
            self.accuracy_interval,
            self.reference_accuracy,
        )
        if accuracy is None or interval is None:
            known = "Accuracy cannot be estimated without reference labels."
            if self.task != CLASSIFICATION:
                known = f"Accuracy is not estimated for the task {self.task!r}."
            if self.confidence is None:
                return known
            return (
                f"{known} Mean confidence is {self.confidence:.0%}, against "
                f"{self.reference_confidence:.0%} on the reference."
            )
        if self.guessed_labels and self.harm_level != "harmful" and not self.n_labelled:
            return (
                "Unclear: the reference's subfolders were only assumed to be classes. Fit with "
                "subfolders='classes' if they are."
            )
        reading = _READINGS[self.harm_level]
        if self.harm_level == "harmless" and not self.is_drift:
            reading = "No loss seen"
        source = "estimated accuracy"
        if self.n_labelled:
            source = f"{self.n_labelled:,} labels give an accuracy of"
        against = "" if before is None else f", against {before:.0%} on the reference"
        caveat = " Your own model's may differ." * (self.accuracy_of == BUILT_IN)
        return (
            f"{reading}: {source} {accuracy:.0%} ({interval[0]:.0%} to {interval[1]:.0%}) "
            f"for {self.accuracy_of}{against}.{caveat}"
        )

    def __repr__(self) -> str:
        lines = [f"{self.verdict}."]
        if self.is_drift:
            worst = ", ".join(repr(example.name) for example in self.worst[:3])
            share = (
                f"about {self.share_affected:.0%} of the batch"
                if self.share_affected
                else "too faint to count"
            )
            lines += [
                f"Status: {self.status}.",
                f"Cause: {self.cause}.",
                *[f"Changed: {self.focus}."] * bool(self.focus),
                f"Affected: {share}. Worst: {worst}.",
            ]
        lines += [*[f"Effect: {self.effect}."] * bool(self.effect), self.harm]
        return "\n".join(map(printable, lines))

    def to_dict(self) -> dict[str, Any]:
        """Everything but the maps and pictures, ready for JSON."""
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _NOT_PLAIN}
        areas = {
            "attended_area": self.where.area_after,
            "reference_attended_area": self.where.area_before,
        }
        return {**plain, "is_drift": int(self.is_drift), "ranking": self.ranking.tolist(), **areas}
