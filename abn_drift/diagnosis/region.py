"""The part of the frame in which the picture itself changed."""

from __future__ import annotations

from bisect import bisect
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..calibration.exact import ExactTest
from ..images.resize import resize
from ..networks.architecture import MAX_MAP
from ..signals.families import ATTENTION_MAP, LAYOUT, MARKS, PATCHES, SPECTRUM, TONE, Family, Shape
from ..stats import ks
from ..table import Table


class Region(NamedTuple):
    """`mask` has the size of any attention map, and is empty if the change is everywhere.

    `is_local` says that it is one compact patch, and `stands_out` that the change is plainer there than
    in the whole frame.
    """

    mask: np.ndarray
    is_local: bool
    stands_out: bool


def significant(reference: ExactTest, family: Family, batch: Table, p_val: float) -> np.ndarray:
    """The KS distances that pass Bonferroni's correction within the family; 0 for the rest."""
    n, m, distances = len(batch), len(reference.rows), reference.distances(family, batch)
    ordered = np.unique(distances).tolist()
    first = bisect(ordered, False, key=lambda d: ks.p_value(d, n, m) * distances.size < p_val)
    return np.where(distances >= [*ordered, 2.0][first], distances, 0)


def changed_region(reference: ExactTest, batch: Table, frame: Shape, p_val: float) -> Region:
    layout, marks = (
        f.named(significant(reference, f, batch, p_val), frame) for f in (LAYOUT, MARKS)
    )
    cells = _stretched(np.maximum(layout["energies"], layout["means"]), batch)
    evidence = np.maximum(cells, _stretched(marks["cells"], batch))
    core = evidence > 0.5 * evidence.max()
    mask = ndimage.binary_fill_holes(ndimage.binary_dilation(core, np.ones((3, 3))))
    mask &= mask.mean() < 0.75
    whole_frame = max(reference.largest_distance(family, batch) for family in (SPECTRUM, TONE))
    return Region(
        mask,
        bool(mask.any() and (np.ptp(np.argwhere(core), axis=0) + 1).prod() <= 0.5 * core.size),
        bool(
            evidence.max() > whole_frame + 1.5 * np.sqrt(1 / len(batch) + 1 / len(reference.rows))
        ),
    )


def obstructed_region(batch: Table, frame: Shape) -> Region:
    """On a feed every place differs from day to day, so this is where the patch filters answer most."""
    cells = LAYOUT.named(LAYOUT.of(batch)[0], frame)["means"].shape
    answers = np.median(PATCHES.of(batch), 0).reshape(-1, *cells)
    evidence = _stretched(answers[answers.max((1, 2)).argmax()], batch)
    parts = ndimage.label(evidence >= evidence.max() - 0.6 * abs(evidence.max()))[0]
    mask = parts == parts.flat[evidence.argmax()]
    return Region(mask, bool(mask.mean() <= 0.5), True)


def _stretched(grid: np.ndarray, batch: Table) -> np.ndarray:
    size = ATTENTION_MAP.of(batch).shape[1:] if ATTENTION_MAP.name in batch else (MAX_MAP, MAX_MAP)
    return resize(grid[None, ..., None].astype(np.float32), *size)[0, ..., 0]
