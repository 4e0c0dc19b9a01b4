"""The outcome of a test, behind every result."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..diagnosis.result import Diagnosis, Status


@dataclass(frozen=True)
class Verdict:
    """The decision on a batch, or on a stream at one frame.

    Attributes
    ----------
    status : "normal", "changed", "fault" or "unknown"
    is_drift : bool
    calibration : str
        The name of the reference's calibration.
    threshold : float
        The level `p_val` for a batch, and the statistic that alarms for a stream.
    fired : list of str
        The families that alarm, the strongest first.
    n_images, n_counted : int
        The images, and their independent units. For a stream, these are counted since its start.
    cautions : list of str
        What the user should know about the result.
    families : dict
        For a batch, each family's adjusted p-value.
    distance : float
        For a batch, the largest KS distance among the model's outputs.
    evidence : ndarray
        For a batch, the indices of the images that the verdict rests on.
    diagnosis : Diagnosis, optional
        For a batch on which any family fired.
    statistic : float
        For a stream, that of its sequential test.
    change_time : int, optional
        For a stream that alarms, the time at which the change probably began.
    """

    status: Status
    is_drift: bool
    calibration: str
    threshold: float
    fired: list[str]
    n_images: int
    n_counted: int
    cautions: list[str] = field(default_factory=list)
    families: dict[str, float] = field(default_factory=dict)
    distance: float = 0.0
    evidence: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    diagnosis: Diagnosis | None = None
    statistic: float = 0.0
    change_time: int | None = None

    @property
    def p_val(self) -> float:
        """A batch's p-value, adjusted for every test."""
        return min(self.families.values())

    @property
    def family(self) -> str | None:
        """The family that fired most strongly, if there is drift."""
        return self.fired[0] if self.is_drift else None
