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
from ..stats.contrasts import ByClass
from ..table import Table
from .marginals import Marginals

_CORE_SHARE = 0.5  # A region's core is where the evidence has over this share of its peak.
_EVERYWHERE = 0.75  # A region that covers this share of the frame says nothing about a place.
# A region is one patch if it, or the box around its core, covers at most this share.
_COMPACT = 0.5
# A place stands out if its distance passes the whole frame's by this many times sqrt(1 / n + 1 / m).
_STANDS_OUT = 1.5
_PEAK_DEPTH = 0.6  # The patch filters' region reaches down from their peak by this share of it.
# That region stands out if the peak is this many times the filters' mean response.
_ONE_PLACE = 3.5
_CHANGED_PLACE = 5.85  # A cell has changed if its mean lies this many standard errors off.
_PLACE_CLIP = 3  # Cells are clipped at this many standard deviations, so that no one image decides.
_PLACE_ROWS = 2000  # This many of the reference's rows are enough for those means.
_PATCH_LEVEL = 0.05  # The level of the tests that outline a fixed patch.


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
    is_in_most : bool
        Whether most of the images have changed there.
    """

    mask: np.ndarray
    is_local: bool
    stands_out: bool
    is_in_most: bool = True


def significant(marginals: Marginals, family: Family, batch: Table, p_val: float) -> np.ndarray:
    """Return the KS distances that pass Bonferroni's correction within a family, and 0 for the rest."""
    n, m = len(batch), len(marginals.rows)
    distances = marginals.distances(family, batch)

    def is_significant(distance: float) -> bool:
        return ks.p_value(distance, n, m) * distances.size < p_val

    # An exact p-value is expensive, so the least significant distance is found by bisection.
    ascending = np.unique(distances).tolist()
    first = bisect(ascending, False, key=is_significant)
    if first == len(ascending):
        return np.zeros_like(distances)
    return np.where(distances >= ascending[first], distances, 0)


def find_fixed_patch(marginals: Marginals, batch: Table, shape: Shape) -> Region | None:
    """Return the one compact place in which separate images have changed, if there is one."""
    if not _has_changed_place(marginals, batch):
        return None
    region = changed_region(marginals, batch, shape, _PATCH_LEVEL)
    return region if region.is_local else None


def _has_changed_place(marginals: Marginals, batch: Table) -> bool:
    """Return whether any cell differs significantly from the reference's, within the classes."""

    def places(scaled: Table) -> np.ndarray:
        return np.hstack([LAYOUT.of(scaled), MARKS.of(scaled)]).clip(-_PLACE_CLIP, _PLACE_CLIP)

    rows = marginals.rows.thinned(_PLACE_ROWS)
    _, errors = ByClass.fit(places(rows), rows["class"]).excess(places(batch), batch["class"])
    return bool(np.abs(errors).max() > _CHANGED_PLACE)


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
    # A KS distance is a lower bound on the share of the images that have changed.
    distance = float(evidence.max())
    stands_out = bool(distance > whole_frame + margin)
    return Region(mask, is_local, stands_out, is_in_most=distance > 0.5)


def has_one_patch(batch: Table) -> bool:
    """Return whether the patch filters respond far more in one place than in the others."""
    responses = np.median(PATCHES.of(batch), 0)
    return bool(responses.max() > _ONE_PLACE * np.abs(responses).mean())


def patch_region(batch: Table, shape: Shape) -> Region:
    """Return the connected area around the strongest response of the patch filters."""
    grid = LAYOUT.named(LAYOUT.of(batch)[0], shape)["means"].shape
    by_filter = np.median(PATCHES.of(batch), 0).reshape(-1, *grid)
    evidence = _at_map_size(by_filter[by_filter.max((1, 2)).argmax()], batch)
    areas, _ = ndimage.label(evidence >= evidence.max() - _PEAK_DEPTH * abs(evidence.max()))
    mask = areas == areas.flat[evidence.argmax()]
    return Region(mask, is_local=bool(mask.mean() <= _COMPACT), stands_out=True)


def region_of_cells(cells: np.ndarray, batch: Table) -> Region:
    """Return the region that a boolean grid over the frame marks."""
    coverage = _at_map_size(cells, batch)
    return Region(coverage >= _CORE_SHARE * coverage.max(), is_local=True, stands_out=True)


def _at_map_size(grid: np.ndarray, batch: Table) -> np.ndarray:
    """Resize a grid over the frame to the batch's attention maps, or to the largest map if it has none."""
    size = ATTENTION_MAP.of(batch).shape[1:] if ATTENTION_MAP.name in batch else (MAX_MAP, MAX_MAP)
    return resize(grid[None, ..., None].astype(np.float32), *size)[0, ..., 0]
