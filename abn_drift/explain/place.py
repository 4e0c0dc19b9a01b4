"""Where in the frame a batch differs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..calibration.regions import changed_region, significant
from ..reference.reference import Reference
from ..signals.families import ATTENTION_MAP
from ..table import Table


@dataclass(frozen=True)
class Place:
    """Maps at the attention map's size.

    `before` and `after` are mean attention. `significant` marks pixels whose attention changed, and
    `region` where the picture itself changed most, unless that is everywhere. The areas are the
    mean share of the map over the reference's median attention. `is_local` says that the region is
    one compact patch. For a model with no map, `before`, `after`, `difference` and the areas are None.
    """

    before: np.ndarray | None
    after: np.ndarray | None
    significant: np.ndarray
    region: np.ndarray
    area_before: float | None
    area_after: float | None
    is_local: bool

    @property
    def difference(self) -> np.ndarray | None:
        return None if self.before is None or self.after is None else self.after - self.before

    @property
    def marked(self) -> np.ndarray:
        """Where the batch differs: `region` for a local fault, else `significant` too."""
        return self.region if self.is_local else self.region | self.significant

    def words(self) -> str:
        row, column = (np.argwhere(self.region).mean(0) + 0.5) / self.region.shape
        where = f"{['top', 'middle', 'bottom'][int(3 * row)]} {['left', 'centre', 'right'][int(3 * column)]}"
        where = where.replace("middle centre", "centre")
        return f"fixed at the {where}, within {self.region.mean():.0%} of the frame"


def attended_area(maps: np.ndarray, reference: np.ndarray) -> float:
    return float((maps > np.median(reference)).mean())


def locate(
    baseline: Reference, batch: Table, sample: Table, p_val: float, is_obstructed: bool
) -> Place:
    reference, frame = baseline.marginals, baseline.scaler.shape
    if is_obstructed:
        region = baseline.calibration.locate_obstruction(reference, batch, frame, p_val)
    else:
        region = changed_region(reference, batch, frame, p_val)
    if ATTENTION_MAP.name not in batch:
        return Place(
            None, None, np.zeros_like(region.mask), region.mask, None, None, region.is_local
        )
    old, new = ATTENTION_MAP.of(sample), ATTENTION_MAP.of(batch)
    return Place(
        expit(old).mean(0),
        expit(new).mean(0),
        significant(reference, ATTENTION_MAP, batch, p_val) > 0,
        region.mask,
        attended_area(old, old),
        attended_area(new, old),
        region.is_local,
    )
