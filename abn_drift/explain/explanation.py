"""What `explain` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..atomic import replace_file
from ..reference.harm import HarmLevel
from ..simulate.kinds import OBSTRUCTION, UNFAMILIAR, UNSURE
from .content import Cluster
from .focus import Part
from .image_table import ImageTable
from .labelling import Labelling
from .place import Place
from .summary import describe_harm, describe_verdict, summarise

# The modules that draw are imported when they are needed, since that takes time.
if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_NOT_IN_DICT = ("where", "worst", "means")  # JSON cannot hold these, nor the private fields.


class Example(NamedTuple):
    """One of the strangest images of a batch.

    Attributes
    ----------
    name : str
    predicted : str or None
        Its predicted class, if the model is a classifier.
    image : ndarray of shape (height, width, channels), optional
        Its pixels within 0-1, if they were at hand.
    attention : ndarray of shape (map_height, map_width), optional
        Its attention map within 0-1, if that shows where the model looks.
    place : (float, float), optional
        If it is unfamiliar, how far down and right its strangest patch lies, in fractions of the frame.
    """

    name: str
    predicted: str | None
    image: np.ndarray | None
    attention: np.ndarray | None
    place: tuple[float, float] | None = None


@dataclass(frozen=True, repr=False)
class Explanation:
    """What changed in a batch, where, in which images and at what cost. `print` it for a summary.

    Attributes
    ----------
    is_drift, status, calibration, p_val, threshold, distance, n_images, n_counted
        As in `predict`'s result. A stream's explanation has no `p_val`.
    n_ref : int
        The number of reference images that the batch was compared with.
    families : dict
        The adjusted p-value of each family of signals.
    cause : str or None
        One cause in plain words, with direction and size. None without drift.
    cause_kind : str or None
        The words before its colon. It is "unsure" where no cause is clear.
    runners_up : list of str
        Up to two other suspects.
    readings : dict
        A few numbers for the batch, in your units. Any picture has `brightness`, `contrast`, `sharpness`,
        `noise` and, in colour, `colour_cast`. A fixed view has `view_match`, `shift_x`, `shift_y` and
        `changed_area` too. Content has `unfamiliar_share`. A model has `share/<class>` or its like,
        `confidence` and `estimated_accuracy`. One that does not apply is absent.
    usual : dict
        For each reading, the low and the high end of its range in the reference's batches of this size.
    where : Place
        Maps of where in the frame the batch differs.
    changed_part : "object", "background", "both" or None
        Whether the change lies inside the area that the model attends to, or outside. None where that
        cannot be told.
    focus : str or None
        The same in words; for an obstruction, with the share of the model's attention that it covers.
    ranking : array of int
        The batch's indices, with those first that show what has changed in it.
    ranked_names : list of str or None
        Their file names, where known.
    share_affected : float
        The estimated share of the images that have changed. Faint faults make it an underestimate.
    clusters : list of Cluster
        The unfamiliar images in groups of alike ones, the largest first. Each has the `indices` of its
        images, and those of the `nearest` images of `x_ref`.
    estimated_accuracy, accuracy_interval, reference_accuracy
        Of the model that `accuracy_of` names, within 0-1. None without reference labels.
    harm_level : "harmless", "harmful" or "unclear"
        Only a batch that alarms is harmful.
    missed, wrongly_flagged : dict
        For each class, the share of its images that the model takes for another, and the share of those
        taken for it that are of another. Each is a pair: as measured on the reference, and as estimated
        for the batch.
    accuracy_of : "your model" or "the built-in network"
        The model that the estimates are of.
    n_labelled : int
        How many of the batch's labels the accuracy rests on; see `with_labels`.
    task : str
        The model's task.
    effect : str or None
        How a detector's, a segmenter's or a regression's answers changed, in plain words.
    outputs : dict
        Those answers' means in the reference and in the batch, the most changed first: each class's
        boxes in an image (and "all boxes"), its share of the frame, or each output's value.
    class_shares : dict
        For each predicted class or label, its share of the reference and of the batch, the most changed
        first.
    flooded, vanished : list of str
        The classes whose odds have trebled, and those that have fallen to a third, significantly.
    guessed_labels : bool
        Whether the reference's labels are subfolders that were only assumed to be classes. No change is
        then called harmless.
    confidence, reference_confidence : float or None
        The model's mean top probability, or score. It needs no labels, and is no estimate of accuracy.
    feed, start, end : str or None
        The source's folder or file name, and the first and last image's time in ISO 8601.
    worst : list of Example
        The strangest few images, with their pixels and attention maps where those were at hand.
    means : pair of ndarray or None
        The mean image of the reference and of the batch, within 0-1. One that is not known is None.
    cautions : list of str
        What you should know about the result.
    """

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
    readings: dict[str, float]
    usual: dict[str, tuple[float, float]]
    where: Place
    changed_part: Part | None
    focus: str | None
    ranking: np.ndarray
    ranked_names: list[str] | None
    share_affected: float
    clusters: list[Cluster]
    estimated_accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    reference_accuracy: float | None
    harm_level: HarmLevel
    missed: dict[str, tuple[float, float]]
    wrongly_flagged: dict[str, tuple[float, float]]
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
    # The part of the frame that the attention maps cover, in fractions: [[top, bottom], [left, right]].
    # It is None if they are not to be shown.
    _map_extent: np.ndarray | None
    _labelling: Labelling
    _images: ImageTable
    # A few images of each cluster, if there is a change that is no fault.
    _shown_groups: list[list[Example]]

    @property
    def has_attention(self) -> bool:
        """Whether the maps show where a model looks. With no labels and no model they do not."""
        return self._map_extent is not None

    @property
    def has_answers(self) -> bool:
        """Whether a model's answers are watched, so that a change can have a cost."""
        return self.confidence is not None or self.effect is not None

    @property
    def is_marked(self) -> bool:
        """Whether the pictures outline a place. A change of the whole frame has none."""
        return self.cause_kind == OBSTRUCTION and bool(self.where.region.any())

    @property
    def shows_new_content(self) -> bool:
        """Whether the pictures lead with the groups of unfamiliar images, and not with the means."""
        return self.cause_kind == UNFAMILIAR and bool(self._shown_groups)

    @property
    def verdict(self) -> str:
        """Whether there is drift, in words and with the p-value."""
        return describe_verdict(self)

    @property
    def harm(self) -> str:
        """The cost in words, and any class that has flooded or vanished."""
        return describe_harm(self)

    def to_label(self, k: int) -> list[int]:
        """Return the indices of `k` images to label, or of all if there are fewer.

        They are a random sample, in which each of the least confident 30% is 1.5 times as likely as the
        others. The same batch gives the same sample, and a larger sample holds a smaller one.

        Parameters
        ----------
        k : int
            The number of images, which must be 2 or more.

        Returns
        -------
        list of int
            Indices into the batch, in ascending order. Pass their labels to `with_labels`.
        """
        return sorted(np.concatenate(self._labelling.sample(k)).tolist())

    def to_retrain(self, k: int) -> list[int]:
        """Return the indices of `k` unfamiliar and varied images, the most useful first.

        Label those to teach the model what is new. They are no fair sample: `to_label` measures accuracy.

        Parameters
        ----------
        k : int
            The number of images. A smaller batch gives all of its own.

        Returns
        -------
        list of int
            Indices into the batch.
        """
        return self._images.content.to_retrain(k)

    def with_labels(self, labels: Mapping[int, Any]) -> Explanation:
        """Return a new explanation, whose interval holds the accuracy 95% of the time under any shift.

        If the labels show harm in a batch that did not alarm, its status becomes "changed".

        Parameters
        ----------
        labels : mapping of int to label
            The label of each index from one call of `to_label`: one like the reference's, or a class's
            name or index. None, or a class that the model does not have, counts as misclassified.

        Returns
        -------
        Explanation
        """
        harm = self._labelling.harm(labels, self.reference_accuracy)
        level = harm.level
        is_doubtful = self.guessed_labels or bool(self.vanished)
        if level == "harmless" and is_doubtful:
            level = "unclear"
        explanation = self
        if level == "harmful" and self.status == "normal":
            cause = f"{UNSURE}: the labels show a loss of accuracy that the images do not"
            explanation = replace(
                self, is_drift=True, status="changed", p_val=None, cause=cause, cause_kind=UNSURE
            )
        return replace(
            explanation,
            estimated_accuracy=harm.accuracy,
            accuracy_interval=harm.interval,
            harm_level=level,
            n_labelled=len(labels),
        )

    def to_frame(self) -> DataFrame:
        """Return a pandas table with a row for each image, in the batch's order.

        Returns
        -------
        pandas.DataFrame
            It has these columns. A value that is not known is missing.

            - `name`, `time`, `group`: as the source or you gave them.
            - `predicted`, `confidence`: the model's class and its probability.
            - `novelty`, `fault_score`: about 0 for a usual image, and under 1 for most of the reference.
            - `novelty_p_val`: the conformal p-value of `novelty`. With periods it is approximate.
            - `cluster`: the image's index in `clusters`, or -1.
        """
        return self._images.to_frame()

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the maps and pictures, ready for JSON."""
        public = [field.name for field in fields(self) if not field.name.startswith("_")]
        names = [name for name in public if name not in _NOT_IN_DICT]
        return {
            **{name: getattr(self, name) for name in names},
            "is_drift": int(self.is_drift),
            "ranking": self.ranking.tolist(),
            "clusters": [cluster._asdict() for cluster in self.clusters],
            "attended_area": self.where.area_after,
            "reference_attended_area": self.where.area_before,
        }

    def plot(self) -> Figure:
        """Return a matplotlib figure of any groups of new content, or else of the means and worst images."""
        from .plots import overview

        return overview(self)

    def to_html(self, path: str | os.PathLike[str], *, images: bool = True) -> None:
        """Write the report as one HTML file that needs no network.

        Parameters
        ----------
        path : path
        images : bool, default True
            Whether to show the mean images, the strangest images and the attention maps. With False the
            page holds no picture of any kind, and only names the images.
        """
        from .report import render

        replace_file(Path(path), render(self, images).encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        return summarise(self)

    def _repr_html_(self) -> str:
        from .report import render_framed

        return render_framed(self)
