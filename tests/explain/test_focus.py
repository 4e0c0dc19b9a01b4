"""Object or background, on hand-made signals."""

from types import SimpleNamespace

import numpy as np
import pytest

from abn_drift.calibration.independent import Independent
from abn_drift.explain.focus import focus_of_change, focus_of_region
from abn_drift.table import Table


def attended_signals(inside=0.0, outside=0.0):
    """Return 200 rows of standard normal values, whose two sides have moved by so much."""
    values = np.random.default_rng(0).normal(size=(200, 8)) + np.repeat([inside, outside], 4)
    return Table({"attended": values, "perception": np.zeros((200, 2))})


REFERENCE = SimpleNamespace(
    rows=attended_signals(),
    calibration=Independent(),
    scaler=SimpleNamespace(whitenings={"attended": SimpleNamespace(undo=np.asarray)}),
)


@pytest.mark.parametrize(
    "inside, outside, part",
    [(3, 0, "object"), (3, 0.6, "object"), (3, 3, "both"), (1.5, 3, "background"), (0, 0, None)],
)
def test_the_side_that_moved_far_more_is_named(inside, outside, part):
    assert focus_of_change(REFERENCE, attended_signals(inside, outside), []).part == part


def test_other_answers_on_the_same_pixels_mean_another_object():
    assert focus_of_change(REFERENCE, attended_signals(), ["perception"]).part == "object"


@pytest.mark.parametrize("corner, part", [(0, "object"), (6, "background")])
def test_a_region_is_judged_by_the_attention_that_it_usually_gets(corner, part):
    maps = np.zeros((5, 8, 8), np.float32)
    maps[:, :2, :2] = 5
    region = np.zeros((8, 8), bool)
    region[corner : corner + 2, corner : corner + 2] = True
    spec = SimpleNamespace(size=(16, 16), seen=(slice(0, 16), slice(0, 16)))
    focus = focus_of_region(spec, Table({"attention_map": maps}), region, on_object=False)
    assert focus.part == part
