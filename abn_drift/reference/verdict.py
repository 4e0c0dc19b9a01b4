"""The outcome of a test, behind every result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

Status = Literal["normal", "changed", "fault", "unknown"]
Calibration = Literal["independent", "periods"]
FROZEN, STALLED = "frozen", "stalled"
CLASS_MIX, FROZEN_FEED = "class mix", "frozen feed"


class Diagnosis(NamedTuple):
    """The cause of an alarm. A view that has moved gives its `move` down and right, in working pixels."""

    kind: str
    runners_up: list[str]
    is_fault: bool
    move: tuple[float, float] | None = None
    is_blank: bool = False

    @property
    def status(self) -> Status:
        return "fault" if self.is_fault else "changed"


@dataclass(frozen=True)
class Verdict:
    """On a batch, or on a stream at one frame. `fired` lists families, the strongest first.

    A batch has each family's adjusted p-value in `families`, the effect size in `distance`, and in
    `evidence` the indices of the images that the verdict rests on. A stream has its `statistic` and
    the time at which a change began; its `n_images` is the time. A batch on which any fired has a
    `diagnosis`.
    """

    status: Status
    is_drift: bool
    calibration: Calibration
    threshold: float
    fired: list[str]
    n_images: int
    n_counted: int
    cautions: list[str] = field(default_factory=list)
    families: dict[str, float] = field(default_factory=dict)
    distance: float = 0.0
    evidence: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    statistic: float = 0.0
    change_time: int | None = None
    diagnosis: Diagnosis | None = None

    @property
    def p_val(self) -> float:
        return min(self.families.values())

    @property
    def family(self) -> str | None:
        return self.fired[0] if self.is_drift else None
