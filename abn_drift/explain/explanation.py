"""What `explain` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..atomic import replace_file
from .findings import Findings

if TYPE_CHECKING:  # Drawing is imported when it is asked for, since that takes time.
    from matplotlib.figure import Figure


class Explanation(Findings):
    """What changed in a batch, where, in which images and at what cost. `print` it for a summary.

    Attributes
    ----------
    is_drift, status, calibration, p_val, threshold, distance, n_images, n_counted
        As in `predict`'s result. A stream's explanation has no `p_val`.
    families : dict
        The adjusted p-value of each set of signals.
    cause : str or None
        One cause in plain words, with direction and size. None without drift.
    cause_kind : str or None
        The words before its colon. It is "unsure" where no cause is clear.
    runners_up : list of str
        Up to two other suspects.
    where : Place
        `before`, `after`, `difference`, `significant`, `region`, `marked`, `area_before` and
        `area_after`.
    changed_part : "object", "background", "both" or None
        Whether the change lies inside the area that the model attends to, or outside. None where that
        cannot be told.
    focus : str or None
        The same in words; for an obstruction, with the share of the model's attention that it covers.
    ranking : array of int
        The batch's indices, most drifted first.
    ranked_names : list of str or None
        Their file names, where known.
    share_affected : float
    estimated_accuracy, accuracy_interval, reference_accuracy
        Of the watched model, within 0-1. None without reference labels.
    harm_level : "harmless", "harmful" or "unclear"
    accuracy_of : "your model" or "the built-in network"
        Whose accuracy that is.
    n_labelled : int
        How many of the batch's labels it rests on; see `with_labels`.
    task : str
        The model's.
    effect : str or None
        How a detector's, a segmenter's or a regression's answers changed, in plain words.
    outputs : dict
        Their means in the reference and in the batch, the most changed first: each class's boxes in an
        image (and "all boxes"), its share of the frame, or each output's value.
    class_shares : dict
        For each predicted class or label, its share of the reference and of the batch, the most changed
        first.
    flooded, vanished : list of str
        The classes whose odds have clearly trebled, and those that have fallen to a third.
    guessed_labels : bool
        Whether those labels are subfolders that were only assumed to be classes. No change is then
        called harmless.
    confidence, reference_confidence : float or None
        The model's mean top probability, or score. It needs no labels, and is no estimate of accuracy.
    feed, start, end : str or None
        The source's folder or file name, and the first and last image's time in ISO 8601.
    cautions : list of str
    """

    def to_label(self, k: int) -> list[int]:
        """Return the indices of `k` images to label, or of all if there are fewer.

        They are drawn at random, and each of the least confident 30% is 1.5 times as likely as the
        others. The same batch gives the same draw, and a larger draw holds a smaller one.
        """
        return sorted(np.concatenate(self._labelling.draw(k)).tolist())

    def with_labels(self, labels: Mapping[int, Any]) -> Explanation:
        """Return a new explanation, whose interval holds the accuracy 95% of the time under any shift.

        `labels` maps each index from one call of `to_label` to its label: one like the reference's, a
        class's name or index, or None for an image of no known class.
        """
        harm = self._labelling.harm(labels, self.reference_accuracy)
        is_doubted = self.guessed_labels or bool(self.vanished)
        return replace(
            self,
            estimated_accuracy=harm.accuracy,
            accuracy_interval=harm.interval,
            harm_level="unclear" if harm.level == "harmless" and is_doubted else harm.level,
            n_labelled=len(labels),
        )

    def plot(self) -> Figure:
        """Return a matplotlib figure of normal and now, and the worst images."""
        from .plots import overview

        return overview(self)

    def to_html(self, path: str | os.PathLike[str], *, images: bool = True) -> None:
        """Write one file that needs no network. With `images`, it shows the means and the worst images."""
        from .report import render

        replace_file(Path(path), render(self, images).encode(errors="backslashreplace"))

    def _repr_html_(self) -> str:
        from .report import framed

        return framed(self)
