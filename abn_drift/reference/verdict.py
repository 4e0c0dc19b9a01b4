"""The outcome of a test, behind every result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..diagnosis.result import Diagnosis, Status

Calibration = Literal["independent", "periods"]
FROZEN, STALLED = "frozen", "stalled"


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
