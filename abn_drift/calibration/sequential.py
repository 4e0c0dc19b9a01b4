"""What the two sequential tests take and give."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..stats.sequential import Alarm
from ..table import Table


class NewFrames(NamedTuple):
    """The next n frames of a stream.

    Attributes
    ----------
    scaled : Table
        Their signals on the scale of the condition that is tested against.
    same_scene, same_group : bool ndarray of shape (n,)
        Whether each continues the held scene, or the stated group, of the frame before.
    skipped : bool ndarray of shape (n,)
        Whether each is left out, because it was fitted on or belongs to another condition.
    ratios : callable, optional
        From a frame's index to its likelihood ratio for each CUSUM, if `scaled` alone does not give them.
    """

    scaled: Table
    same_scene: np.ndarray
    same_group: np.ndarray
    skipped: np.ndarray
    ratios: Callable[[int], np.ndarray] | None = None

    @property
    def starts_unit(self) -> np.ndarray:
        """Whether each frame is the first of an independent unit."""
        return ~(self.same_scene | self.same_group)


class Step(NamedTuple):
    """A sequential test's result at one frame.

    Attributes
    ----------
    statistic : float
    fired : list of str
        The families that alarm, the strongest first. It is empty if there is no alarm.
    change_time : int, optional
        During an alarm, the number of the frame, from 1, at which the change probably began.
    """

    statistic: float
    fired: list[str]
    change_time: int | None


class SequentialTest(ABC):
    """Tests a stream frame by frame against one condition.

    Without drift, the expected run time `ert` is the least mean number of frames to an alarm.

    It never changes. What it must remember of a stream lies in a state, which `start` gives.

    Attributes
    ----------
    threshold : float
        The statistic above which it alarms.
    is_blind : bool
        Whether the reference is too small for a quiet frame to mean anything.
    alarm : Alarm, optional
        The tables that were fitted for it, if it has any. A save keeps them.
    """

    threshold: float
    is_blind: bool
    alarm: Alarm | None = None

    @abstractmethod
    def start(self) -> Any:
        """Return the state at the start of a stream."""

    @abstractmethod
    def advance(self, state: Any, frames: NewFrames, time: int) -> list[Step]:
        """Take the next frames, update `state`, and return a step for each. `time` frames came before."""

    @classmethod
    def divide(
        cls,
        tests: Sequence[Any],
        frames: Sequence[NewFrames],
        likeliest: np.ndarray,
        possible: np.ndarray,
    ) -> list[NewFrames]:
        """Give each of several conditions only its own frames, for a stream in which they take turns.

        By default a frame goes to its likeliest condition alone. `RankCusum` needs the other arguments.

        Parameters
        ----------
        tests, frames : sequences with an entry for each condition
            Its test, and all the frames on its scale.
        likeliest, possible : bool ndarray of shape (n_frames, n_conditions)
            Whether a condition is a frame's likeliest, and whether the frame could be from it at all.
        """
        return [
            each._replace(skipped=each.skipped | ~is_own)
            for each, is_own in zip(frames, likeliest.T)
        ]
