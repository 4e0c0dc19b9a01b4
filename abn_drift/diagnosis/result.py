"""The outcome of a diagnosis."""

from __future__ import annotations

from typing import Literal, NamedTuple

Status = Literal["normal", "changed", "fault", "unknown"]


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
    move : (float, float), optional
        How far the view has moved down and right, in pixels of the working size.
    is_blank : bool
        Whether the whole view is featureless.
    """

    kind: str
    runners_up: list[str]
    is_fault: bool
    move: tuple[float, float] | None = None
    is_blank: bool = False

    @property
    def status(self) -> Status:
        """The status of the images that were diagnosed."""
        return "fault" if self.is_fault else "changed"
