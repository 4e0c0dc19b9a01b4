"""The periods that a reference's images come in: days, lots or clips."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..images import context
from ..table import Table
from .scenes import Scenes

# Student's t needs about this many periods before its tail is light enough to find a faint fault.
ENOUGH_PERIODS = 8
# With fewer than this many, only a gross fault can alarm, so a quiet result is unknown.
MIN_PERIODS = 4

_NAMES = {"groups": "stated groups", "days": "days", "order": "runs, found from their order,"}


@dataclass(frozen=True)
class Periods:
    """How many periods a reference has, and how long they are. Lengths are in frames of the feed.

    Attributes
    ----------
    source : "groups", "days" or "order"
        What showed them: the user's groups, the images' times, or their likeness to their neighbours.
    count : float
    span : float
        The length of the period that a typical frame lies in.
    longest : int
        The length of the longest period.
    scene, longest_scene : int
        The mean and the greatest length of a held scene.
    density : float
        The share of the feed's frames that the reference kept, evenly spaced.
    """

    source: str
    count: float
    span: float
    longest: int
    scene: int
    longest_scene: int
    density: float = 1.0

    def __str__(self) -> str:
        name = _NAMES[self.source]
        return f"The images come in {self.count:.0f} {name} of about {self.span:.0f} images."

    @property
    def rows_per_period(self) -> float:
        """The `span` in rows of the reference, and at least 1."""
        return max(self.span * self.density, 1)

    def max_comparable_length(
        self, scene_lengths: np.ndarray, group_lengths: np.ndarray
    ) -> np.ndarray:
        """Cap the length of the reference's runs that each frame is compared with.

        A scene or a group that is longer than any in the reference adds no independent information. So
        it is compared with shorter runs, which vary more.

        Parameters
        ----------
        scene_lengths, group_lengths : ndarray of shape (n_frames,)
            The length of the held scene, and of the stated group, that each frame lies in.

        Returns
        -------
        ndarray of shape (n_frames,)
            In frames, and infinite where no cap applies.
        """
        by_group = np.where(group_lengths > self.longest, self.longest, np.inf)
        return np.where(scene_lengths > self.longest_scene, self.scene, by_group)

    @property
    def shortfall(self) -> str | None:
        """What the reference lacks, in sentences, if it is too short to show its own variation."""
        missing = ENOUGH_PERIODS - self.count
        if missing < 0.5:
            return None
        effect = "faint faults will be missed"
        if self.count < MIN_PERIODS:
            effect = "a result without an alarm is unknown"
        text = (
            f"The reference is too short to show its own variation, so {effect}. {self} Add "
            f"{missing:.0f} more such periods, or about {missing * self.span:,.0f} images."
        )
        if self.source == "order":
            text += " If they are only sorted by kind, label or shuffle them."
        return text


def real_order(signals: Table, scenes: Scenes) -> np.ndarray:
    """Return the images' indices by group and time, less exact copies that lie apart from their original.

    Copies that follow their original are a picture that stood still, and stay. So do blank frames.
    """
    order = context.in_order(signals)
    digests = signals["digest"][order]
    streak = number_streaks(digests)
    _, first, which = np.unique(digests, return_index=True, return_inverse=True)
    follows_original = streak == streak[first[which]]
    return order[follows_original | scenes.is_featureless(signals)[order]]


def number_streaks(values: np.ndarray) -> np.ndarray:
    """Number each streak of equal values from 0, so that [7, 7, 2, 7] gives [0, 0, 1, 2]."""
    return np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])
