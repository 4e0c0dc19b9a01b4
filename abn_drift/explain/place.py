"""Where in the frame a batch differs from the reference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..calibration.regions import changed_region, region_of_cells, significant
from ..reference.reference import Reference
from ..signals.families import ATTENTION_MAP
from ..table import Table

# The thirds of a frame.
ROW_NAMES = ("top", "middle", "bottom")
COLUMN_NAMES = ("left", "centre", "right")


@dataclass(frozen=True)
class Place:
    """Maps of where a batch differs, each with the attention map's height and width.

    Attributes
    ----------
    before, after : ndarray or None
        The mean attention in the reference and in the batch, within 0-1. For a model with no map,
        these, `difference` and the areas are None.
    significant : bool ndarray
        The pixels whose attention changed.
    region : bool ndarray
        Where the picture itself changed most. It is empty if that is everywhere.
    area_before, area_after : float or None
        The mean share of the map that is over the reference's median attention.
    is_local : bool
        Whether `region` is one compact patch.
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
        """The change of the mean attention, `after` less `before`."""
        if self.before is None or self.after is None:
            return None
        return self.after - self.before

    @property
    def marked(self) -> np.ndarray:
        """Where the batch differs: `region` for a local fault, else `significant` too."""
        return self.region if self.is_local else self.region | self.significant


def locate(
    reference: Reference,
    batch: Table,
    sample: Table,
    p_val: float,
    is_obstructed: bool,
    hidden: np.ndarray | None = None,
) -> Place:
    """Find where a batch differs.

    Parameters
    ----------
    reference : Reference
    batch : Table
        The batch's scaled signals.
    sample : Table
        Some of the reference's held-out rows.
    p_val : float
        The level of the tests that mark a place.
    is_obstructed : bool
        Whether the diagnosis found something that hides a part of the view.
    hidden : bool ndarray, optional
        The cells that it was measured to hide.
    """
    marginals, shape = reference.marginals, reference.scaler.shape
    if is_obstructed and hidden is not None:
        region = region_of_cells(hidden, batch)
    elif is_obstructed:
        region = reference.calibration.locate_obstruction(marginals, batch, shape, p_val)
    else:
        region = changed_region(marginals, batch, shape, p_val)

    if ATTENTION_MAP.name not in batch:
        return Place(
            before=None,
            after=None,
            significant=np.zeros_like(region.mask),
            region=region.mask,
            area_before=None,
            area_after=None,
            is_local=region.is_local,
        )
    old_maps, new_maps = ATTENTION_MAP.of(sample), ATTENTION_MAP.of(batch)
    return Place(
        before=expit(old_maps).mean(0),
        after=expit(new_maps).mean(0),
        significant=significant(marginals, ATTENTION_MAP, batch, p_val) > 0,
        region=region.mask,
        area_before=attended_area(old_maps, old_maps),
        area_after=attended_area(new_maps, old_maps),
        is_local=region.is_local,
    )


def attended_area(maps: np.ndarray, reference_maps: np.ndarray) -> float:
    """Return the share of all pixels of these attention maps that exceed the reference's median."""
    return float((maps > np.median(reference_maps)).mean())


def name_of_ninth(row: int, column: int) -> str:
    """Return the name, such as "top left", of one cell in a grid of 3 by 3 over the frame."""
    if row == column == 1:
        return "centre"
    return f"{ROW_NAMES[row]} {COLUMN_NAMES[column]}"


def describe_region(region: np.ndarray) -> str:
    """Say where the centre of a boolean mask of the frame lies, and how much the mask covers."""
    centre = (np.argwhere(region).mean(0) + 0.5) / region.shape
    row, column = (int(len(ROW_NAMES) * fraction) for fraction in centre)
    return f"always at the {name_of_ninth(row, column)}, within {region.mean():.0%} of the frame"
