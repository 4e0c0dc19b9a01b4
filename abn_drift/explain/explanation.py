"""What `explain` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..atomic import replace_file
from .place import Place

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HARMLESS = 0.02


class Example(NamedTuple):
    """One of the worst images: (h, w, c) within 0-1 where it was at hand, and its attention map."""

    name: str
    predicted: str | None
    image: np.ndarray | None
    attention: np.ndarray


@dataclass(frozen=True, repr=False)
class Explanation:
    """What changed in a batch, where, in which images and at what cost. `print` it for a summary.

    Attributes
    ----------
    is_drift, p_val, threshold, distance, n_images, n_counted
        As in `predict`'s result. A stream's explanation has no `p_val`.
    families : dict
        Each family's adjusted p-value.
    cause : str or None
        One cause in plain words, with direction and size. None without drift.
    cause_kind : str or None
        The words before its colon.
    runners_up : list of str
    where : Place
        `before`, `after`, `difference`, `significant`, `region`, `marked`, `area_before` and
        `area_after`.
    ranking : array of int
        The batch's indices, most drifted first.
    ranked_names : list of str or None
        Their file names, where known.
    share_affected : float
    estimated_accuracy, accuracy_interval, reference_accuracy
        Of the watched model, within 0-1. None without reference labels.
    confidence, reference_confidence : float or None
        The model's mean top probability. It needs no labels, and is no estimate of accuracy.
    cautions : list of str
    """

    is_drift: bool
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
    ranking: np.ndarray
    ranked_names: list[str] | None
    share_affected: float
    estimated_accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    reference_accuracy: float | None
    confidence: float | None
    reference_confidence: float | None
    worst: list[Example] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        evidence = (
            "" if self.p_val is None else f" (p = {self.p_val:.2g}, threshold {self.threshold:g})"
        )
        if not self.is_drift and self.p_val is not None and self.p_val < (self.threshold or 0):
            return (
                f"No alarm: the change in {self.n_images:,} images is below min_distance{evidence}"
            )
        return f"{'Drift' if self.is_drift else 'No drift found'} in {self.n_images:,} images{evidence}"

    @property
    def harm(self) -> str:
        """The cost in a sentence."""
        accuracy, interval, before = (
            self.estimated_accuracy,
            self.accuracy_interval,
            self.reference_accuracy,
        )
        if accuracy is None or interval is None or before is None:
            known = "Accuracy cannot be estimated without reference labels."
            if self.confidence is None:
                return known
            return (
                f"{known} Mean confidence is {self.confidence:.0%}, against "
                f"{self.reference_confidence:.0%} on the reference."
            )
        if before - accuracy <= HARMLESS:
            reading = "Looks harmless" if self.is_drift else "No loss seen"
        else:
            reading = "Harmful" if interval[1] < before else "Unclear"
        return (
            f"{reading}: estimated accuracy {accuracy:.0%} ({interval[0]:.0%} to {interval[1]:.0%}), "
            f"against {before:.0%} on the reference."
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
            lines += [f"Cause: {self.cause}.", f"Affected: {share}. Worst: {worst}."]
        text = "\n".join([*lines, self.harm])
        return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the maps and pictures, ready for JSON."""
        plain = {
            f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("where", "worst")
        }
        areas = {
            "attended_area": self.where.area_after,
            "reference_attended_area": self.where.area_before,
        }
        return {**plain, "is_drift": int(self.is_drift), "ranking": self.ranking.tolist(), **areas}

    def plot(self) -> Figure:
        """Return a matplotlib figure of the maps and the worst images."""
        from .plots import overview

        return overview(self)

    def to_html(self, path: str | os.PathLike[str], *, images: bool = True) -> None:
        """Write one file that needs no network. It embeds the worst images unless `images` is False."""
        from .report import render

        replace_file(Path(path), render(self, images).encode(errors="backslashreplace"))

    def _repr_html_(self) -> str:
        from .report import framed

        return framed(self)
