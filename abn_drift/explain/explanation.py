"""What `explain` returns."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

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
    guessed_labels : bool
        Whether those labels are subfolders that were only assumed to be classes. No change is then
        called harmless.
    confidence, reference_confidence : float or None
        The model's mean top probability. It needs no labels, and is no estimate of accuracy.
    cautions : list of str
    """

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
