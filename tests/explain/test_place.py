import numpy as np
import pytest
from support import scenes

from abn_drift import shifts
from abn_drift.explain.place import Place, attended_area, describe_region


@pytest.mark.parametrize(
    "row, column, name", [(0, 2, "top right"), (1, 1, "centre"), (1, 0, "middle left")]
)
def test_a_region_is_named_by_the_ninth_that_holds_its_centre(row, column, name):
    region = np.zeros((6, 6), bool)
    region[2 * row : 2 * row + 2, 2 * column : 2 * column + 2] = True
    assert describe_region(region) == f"always at the {name}, within 11% of the frame"


@pytest.mark.parametrize("is_local, marked", [(True, [False, True]), (False, [True, True])])
def test_changed_attention_is_marked_unless_the_change_is_local(is_local, marked):
    significant, region = np.array([True, False]), np.array([False, True])
    assert Place(None, None, significant, region, None, None, is_local).marked.tolist() == marked


def test_the_attended_area_lies_above_the_references_median():
    assert attended_area(np.array([0, 3, 4, 5]), np.array([1, 2, 3])) == 0.75


def test_the_marked_region_covers_a_smudge(scene_cd):
    x = scenes(200, seed=9)[0]
    x[:, 2:6, 10:14] = 0.7 * shifts.apply(x, "blur", 2)[:, 2:6, 10:14]
    explanation = scene_cd.explain(x)
    assert explanation.cause.startswith("local obstruction: always at the top right")
    assert explanation.where.marked[1:3, 5:7].all()
    assert explanation.where.marked.mean() < 0.4
