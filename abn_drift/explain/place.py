"""Where in the frame a batch differs."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..detect.baseline import Baseline
from ..images.resize import resize
from ..signals.families import ATTENTION_MAP, LAYOUT, MARKS, SPECTRUM, TONE, Family
from ..stats import ks
from ..table import Table


@dataclass(frozen=True)
class Place:
    """Maps at the attention map's size.

    `before` and `after` are mean attention. `significant` marks pixels whose attention changed, and
    `region` where the picture itself changed most, unless that is everywhere. The areas are the
    mean share of the map over the reference's median attention. `is_local` says that the region is
    one compact patch, and `stands_out` that the change is plainer there than in the whole frame.
    """

    before: np.ndarray
    after: np.ndarray
    significant: np.ndarray
    region: np.ndarray
    area_before: float
    area_after: float
    is_local: bool
    stands_out: bool

    @property
    def difference(self) -> np.ndarray:
        return self.after - self.before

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


def locate(baseline: Baseline, batch: Table, sample: Table, p_val: float) -> Place:
    reference, frame = baseline.exact, baseline.scaling.shape
    n, m, shape = len(batch), len(reference.rows), ATTENTION_MAP.of(batch).shape[1:]

    def significant(family: Family) -> np.ndarray:
        """The KS distances that pass Bonferroni's correction within the family; 0 for the rest."""
        distances = reference.distances(family, batch)
        ordered = np.unique(distances).tolist()
        first = bisect(ordered, False, key=lambda d: ks.p_value(d, n, m) * distances.size < p_val)
        return np.where(distances >= [*ordered, 2.0][first], distances, 0)

    def stretched(grid: np.ndarray) -> np.ndarray:
        return resize(grid[None, ..., None].astype(np.float32), *shape)[0, ..., 0]

    layout = LAYOUT.named(significant(LAYOUT), frame)
    cells = stretched(np.maximum(layout["energies"], layout["means"]))
    evidence = np.maximum(cells, stretched(MARKS.named(significant(MARKS), frame)["cells"]))
    core = evidence > 0.5 * evidence.max()
    region = ndimage.binary_fill_holes(ndimage.binary_dilation(core, np.ones((3, 3))))
    region &= region.mean() < 0.75  # A change everywhere has no place.
    whole_frame = max(reference.distances(family, batch).max() for family in (SPECTRUM, TONE))
    old, new = ATTENTION_MAP.of(sample), ATTENTION_MAP.of(batch)
    return Place(
        expit(old).mean(0),
        expit(new).mean(0),
        significant(ATTENTION_MAP) > 0,
        region,
        attended_area(old, old),
        attended_area(new, old),
        bool(region.any() and (np.ptp(np.argwhere(core), axis=0) + 1).prod() <= 0.5 * core.size),
        bool(evidence.max() > whole_frame + 1.5 * np.sqrt(1 / n + 1 / m)),
    )
