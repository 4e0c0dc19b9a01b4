"""The outcome of a diagnosis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..simulate.kinds import UNSURE

Status = Literal["normal", "changed", "fault", "unknown"]

_MAX_RUNNERS_UP = 2


class Diagnosis(NamedTuple):
    """The cause of an alarm.

    Attributes
    ----------
    kind : str
        The name of the likeliest fault kind.
    runners_up : list of str
        Up to two other kinds that fit.
    is_fault : bool
        Whether the camera or the pipeline is at fault.
    is_plain : bool
        Whether the fault is a measured fact, or shows steadily. If not, it may be passing weather.
    is_sure : bool
        Whether it is a measured fact, or leaves next to no doubt in most images.
    move : (float, float), optional
        How far the view has moved down and right, in pixels of the working size.
    hidden : bool ndarray, optional
        The cells of a grid over the frame that were measured to be obstructed.
    is_blank : bool
        Whether the whole view is featureless.
    """

    kind: str
    runners_up: list[str]
    is_fault: bool
    is_plain: bool = False
    is_sure: bool = False
    move: tuple[float, float] | None = None
    hidden: np.ndarray | None = None
    is_blank: bool = False

    @classmethod
    def of(cls, kinds: Sequence[str], is_fault: bool, **details: Any) -> Diagnosis:
        """Make a diagnosis from the kinds that fit, the likeliest first. Only that one can be "unsure"."""
        kind, *others = dict.fromkeys(kinds)
        runners_up = [other for other in others if other != UNSURE]
        return cls(kind, runners_up[:_MAX_RUNNERS_UP], is_fault, **details)

    @classmethod
    def measured(cls, kinds: Sequence[str], **details: Any) -> Diagnosis:
        """Make the diagnosis of a fault that was measured."""
        return cls.of(kinds, is_fault=True, is_plain=True, is_sure=True, **details)

    @property
    def kinds(self) -> list[str]:
        """The likeliest kind, and then the runners-up."""
        return [self.kind, *self.runners_up]

    @property
    def status(self) -> Status:
        """The status of the images that were diagnosed."""
        return "fault" if self.is_fault else "changed"
