"""The part of the frame in which the picture itself changed."""

from __future__ import annotations

from bisect import bisect
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..images.resize import resize
from ..networks.architecture import MAX_MAP
from ..signals.families import ATTENTION_MAP, LAYOUT, MARKS, PATCHES, SPECTRUM, TONE
from ..signals.family import Family, Shape
from ..stats import ks
from ..table import Table
from .marginals import Marginals

_CORE_SHARE = 0.5  # A region's core is where the evidence has over this share of its peak.
_EVERYWHERE = 0.75  # A region that covers this share of the frame says nothing about a place.
# A region is one patch if it, or the box around its core, covers at most this share.
_COMPACT = 0.5
# A place stands out if its distance passes the whole frame's by so many times sqrt(1 / n + 1 / m).
_STANDS_OUT = 1.5
_PEAK_DEPTH = 0.6  # The patch filters' region reaches down from their peak by this share of it.


class Region(NamedTuple):
    """A part of the frame.

    Attributes
    ----------
    mask : bool ndarray
        It has the attention map's size, and is all False if the change is everywhere.
    is_local : bool
        Whether it is one compact patch.
    stands_out : bool
        Whether the change is plainer there than in the whole frame.
    """

    mask: np.ndarray
    is_local: bool
    stands_out: bool


def significant(marginals: Marginals, family: Family, batch: Table, p_val: float) -> np.ndarray:
    """Return the KS distances that pass Bonferroni's correction within a family, and 0 for the rest."""
    n, m = len(batch), len(marginals.rows)
    distances = marginals.distances(family, batch)

    def is_significant(distance: float) -> bool:
        return ks.p_value(distance, n, m) * distances.size < p_val

    # An exact p-value is dear, so the least significant distance is found by bisection.
    ascending = np.unique(distances).tolist()
    first = bisect(ascending, False, key=is_significant)
    if first == len(ascending):
        return np.zeros_like(distances)
    return np.where(distances >= ascending[first], distances, 0)


def changed_region(marginals: Marginals, batch: Table, shape: Shape, p_val: float) -> Region:
    """Return where the cells of the layout and the marks differ most from the reference's."""
    layout = LAYOUT.named(significant(marginals, LAYOUT, batch, p_val), shape)
    marks = MARKS.named(significant(marginals, MARKS, batch, p_val), shape)
    evidence = np.maximum(
        _at_map_size(np.maximum(layout["energies"], layout["means"]), batch),
        _at_map_size(marks["cells"], batch),
    )
    core = evidence > _CORE_SHARE * evidence.max()
    mask = ndimage.binary_fill_holes(ndimage.binary_dilation(core, np.ones((3, 3))))
    if mask.mean() >= _EVERYWHERE:
        mask[:] = False

    is_local = False
    if mask.any():
        box = np.ptp(np.argwhere(core), axis=0) + 1
        is_local = bool(box.prod() <= _COMPACT * core.size)
    whole_frame = max(marginals.largest_distance(family, batch) for family in (SPECTRUM, TONE))
    margin = _STANDS_OUT * np.sqrt(1 / len(batch) + 1 / len(marginals.rows))
    return Region(mask, is_local, bool(evidence.max() > whole_frame + margin))


def patch_region(batch: Table, shape: Shape) -> Region:
    """Return the connected area around the strongest answer of the patch filters."""
    grid = LAYOUT.named(LAYOUT.of(batch)[0], shape)["means"].shape
    by_filter = np.median(PATCHES.of(batch), 0).reshape(-1, *grid)
    evidence = _at_map_size(by_filter[by_filter.max((1, 2)).argmax()], batch)
    areas, _ = ndimage.label(evidence >= evidence.max() - _PEAK_DEPTH * abs(evidence.max()))
    mask = areas == areas.flat[evidence.argmax()]
    return Region(mask, is_local=bool(mask.mean() <= _COMPACT), stands_out=True)


def _at_map_size(grid: np.ndarray, batch: Table) -> np.ndarray:
    size = ATTENTION_MAP.of(batch).shape[1:] if ATTENTION_MAP.name in batch else (MAX_MAP, MAX_MAP)
    return resize(grid[None, ..., None].astype(np.float32), *size)[0, ..., 0]
