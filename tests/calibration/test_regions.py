"""The part of the frame that changed, on hand-made cells."""

import numpy as np
import pytest
from support.rows import marginals_of

from abn_drift.calibration.independent import Independent
from abn_drift.calibration.regions import changed_region, patch_region, significant
from abn_drift.signals.families import LAYOUT, MARKS
from abn_drift.table import Table

SHAPE = 32, 32, 3


def width(family):
    return sum(np.prod(part) for part in family.parts(SHAPE).values())


def cells(n, seed):
    rng = np.random.default_rng(seed)
    widths = {"layout": width(LAYOUT), "marks": width(MARKS), "spectrum": 4, "tone": 4}
    return Table({name: rng.standard_normal((n, w), np.float32) for name, w in widths.items()})


def darkened(*places):
    """Return a batch in which these cells of the layout's grid are far darker."""
    batch = cells(40, seed=1)
    columns = LAYOUT.named(np.arange(width(LAYOUT)), SHAPE)["means"]
    for place in places:
        batch["layout"][:, np.ravel(columns[place])] -= 10
    return batch


MARGINALS = marginals_of(cells(200, seed=0))


def region_of(batch):
    return changed_region(MARGINALS, batch, SHAPE, p_val=1e-4)


def centre_of(mask):
    """Return the mask's centre, down and across, as fractions of the frame."""
    return (np.argwhere(mask).mean(0) + 0.5) / mask.shape


def test_the_significant_distances_are_those_that_pass_bonferronis_correction():
    batch = cells(40, seed=1)
    batch["layout"][:] += np.linspace(0, 1.5, width(LAYOUT))
    distances, p_values = Independent().column_tests(MARGINALS, LAYOUT, batch)
    expected = np.where(p_values * p_values.size < 0.05, distances, 0)
    assert 0 < np.count_nonzero(expected) < expected.size
    np.testing.assert_array_equal(significant(MARGINALS, LAYOUT, batch, 0.05), expected)


def test_a_clean_batch_has_no_region():
    region = region_of(darkened())
    assert not region.mask.any()
    assert (region.is_local, region.stands_out) == (False, False)


def test_a_dark_patch_is_found_where_it_lies():
    region = region_of(darkened(np.s_[1:3, 5:7]))
    assert centre_of(region.mask) == pytest.approx([2 / 8, 6 / 8], abs=0.05)
    assert (region.is_local, region.stands_out) == (True, True)


def test_patches_in_opposite_corners_are_not_local():
    assert not region_of(darkened((0, 0), (-1, -1))).is_local


def test_a_change_everywhere_has_no_place():
    assert not region_of(darkened(np.s_[:, :])).mask.any()


def test_a_patch_does_not_stand_out_from_a_change_of_the_whole_picture():
    batch = darkened(np.s_[1:3, 5:7])
    batch["tone"][:] += 10
    assert not region_of(batch).stands_out


def test_the_patch_filters_region_lies_around_their_strongest_answer():
    answers = np.zeros((5, 4, 8, 8), np.float32)
    answers[:, 2, 6, 1] = 10
    answers[:, 2, 0, 7] = 9  # It is not connected to the strongest.
    answers[0, 1, 3, 3] = 100  # It is in one frame only.
    region = patch_region(cells(5, seed=1).with_columns({"patches": answers.reshape(5, -1)}), SHAPE)
    assert centre_of(region.mask) == pytest.approx([6.5 / 8, 1.5 / 8], abs=0.05)
    assert region.is_local
