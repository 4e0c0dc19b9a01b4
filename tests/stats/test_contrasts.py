import numpy as np
import pytest

from abn_drift.stats.contrasts import ByClass

CLASSES = np.arange(2000) % 2
# The classes have means of 0 and 10, and each has a variance of 1.
VALUES = (10.0 * CLASSES + np.tile([-1, -1, 1, 1], 500))[:, None]


def test_a_change_of_class_mix_is_no_excess():
    _, z_score = ByClass.fit(VALUES, CLASSES).excess(VALUES[1:200:2], CLASSES[1:200:2])
    assert z_score == pytest.approx([0], abs=0.1)


def test_a_shift_is_given_in_its_units_and_in_standard_errors():
    difference, z_score = ByClass.fit(VALUES, CLASSES).excess(VALUES[:100] + 0.5, CLASSES[:100])
    assert difference == pytest.approx([0.5])
    assert z_score == pytest.approx([0.5 / np.sqrt(1 / 100 + 1 / 2000)], rel=1e-3)


def test_a_class_never_seen_gets_the_overall_mean():
    assert ByClass.fit(VALUES, CLASSES).means_of(np.array([7])).tolist() == [[5]]
