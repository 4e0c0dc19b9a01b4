"""The words for changed boxes, masks and outputs, on hand-made amounts."""

import numpy as np
import pytest

from abn_drift.calibration.independent import Independent
from abn_drift.explain.effect import effect_on_boxes, effect_on_masks, effect_on_outputs
from abn_drift.explain.mean_shift import MeanShiftTest

TEST = MeanShiftTest(Independent())
NAMES = ["car", "bus"]
TOP_LEFT, TOP_CENTRE, TOP_RIGHT, CENTRE = 0, 1, 2, 4
SIZES = np.full(100, 0.2)


def amounts(cars, buses=0.0, cell=TOP_LEFT):
    """Return 100 like images, with the cars in one cell and the buses in the centre."""
    values = np.zeros((100, 2, 9))
    values[:, 0, cell] = cars
    values[:, 1, CENTRE] = buses
    return values


@pytest.mark.parametrize(
    "new, words",
    [
        (amounts(1), 'finds 75% fewer "car" (4 to 1 an image), most at the top left'),
        (amounts(6), 'finds 50% more "car" (4 to 6 an image), most at the top left'),
        (amounts(0), 'finds no "car" (4 to 0 an image), most at the top left'),
        (amounts(50), 'finds more "car" (4 to 50 an image), most at the top left'),
        (amounts(4), "finds about as many boxes (4 to 4 an image)"),
    ],
)
def test_boxes_are_counted_and_placed(new, words):
    assert effect_on_boxes(NAMES, (amounts(4), new), (SIZES, SIZES), TEST).words == words


def test_the_total_leads_where_there_are_several_classes():
    effect = effect_on_boxes(NAMES, (amounts(2, 2), amounts(2, 1)), (SIZES, SIZES), TEST)
    assert effect.words.startswith("finds 25% fewer boxes (4 to 3 an image), most at the centre; ")
    assert list(effect.outputs.items()) == [("all boxes", (4, 3)), ("bus", (2, 1)), ("car", (2, 2))]


def test_larger_boxes_are_told():
    effect = effect_on_boxes(NAMES, (amounts(4), amounts(4)), (SIZES, 1.5 * SIZES), TEST)
    assert effect.words.endswith("; the boxes are 50% larger across")


def test_without_drift_a_change_may_be_chance():
    test = MeanShiftTest(Independent(), drift_detected=False)
    effect = effect_on_boxes(NAMES, (amounts(4), amounts(2)), (SIZES, SIZES), test)
    assert effect.words == "finds 50% fewer boxes (4 to 2 an image), which may be chance"


def test_a_detector_that_finds_nothing_says_so():
    effect = effect_on_boxes(NAMES, (amounts(0), amounts(0)), (SIZES, SIZES), TEST)
    assert effect.words.startswith("finds no box with a score")


@pytest.mark.parametrize(
    "new, words",
    [
        (amounts(0.05), '"car" shrank from 10.0% to 5.0% of the frame, most at the top left'),
        (amounts(0.1, 0.02), '"bus" grew from 0.0% to 2.0% of the frame, most at the centre'),
        (amounts(0.1), "no class has clearly shrunk, grown or moved"),
    ],
)
def test_masks_shrink_or_grow(new, words):
    assert effect_on_masks(NAMES, (amounts(0.1), new), TEST).words == words


# The cars leave the left and the centre, so the right gains more than either of those loses.
MOVED = (
    np.concatenate([amounts(1, cell=TOP_LEFT), amounts(1, cell=TOP_CENTRE)]),
    amounts(1, cell=TOP_RIGHT),
)


def test_as_many_boxes_in_another_place_have_moved():
    effect = effect_on_boxes(NAMES, MOVED, (np.tile(SIZES, 2), SIZES), TEST)
    assert effect.words == "finds about as many boxes (1 to 1 an image); they lie more at the right"


def test_a_mask_of_the_same_area_in_another_place_has_moved():
    assert effect_on_masks(NAMES, MOVED, TEST).words == '"car" lies more at the right'


OUTPUTS = np.tile([[9.0], [11.0]], (50, 1))


@pytest.mark.parametrize(
    "new, errors, words",
    [
        (OUTPUTS + 3, None, '"mass" rose from 10 to 13, by 3.0 times its usual spread'),
        (OUTPUTS - 3, [0.5], '"mass" fell from 10 to 7, by 6.0 times its usual error'),
        (OUTPUTS, None, "its outputs have not clearly moved"),
        (np.array([[10], [np.nan]]), None, "gives NaN or infinity for 50% of the images"),
    ],
)
def test_outputs_are_measured_in_their_error_or_spread(new, errors, words):
    assert effect_on_outputs(["mass"], (OUTPUTS, new), errors, TEST).words == words
