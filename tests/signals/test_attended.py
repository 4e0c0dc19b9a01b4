import numpy as np

from abn_drift.signals import attended

# An attention map that peaks in its top left cell.
MAPS = np.zeros((1, 4, 4))
MAPS[0, 0, 0] = 5


def test_the_inside_is_the_peak():
    assert attended.weights(MAPS)[0, 0, 0, 0] > 0.99


def test_the_outside_keeps_a_cell_away_from_the_peak():
    assert attended.weights(MAPS)[0, 1, :2, :2].sum() < 0.01


def test_the_levels_inside_and_outside_are_told_apart():
    planes = np.full((1, 1, 16, 16), 32, np.float32)
    planes[..., :4, :4] = 128
    (found,) = attended.inside_and_outside(planes, MAPS).reshape(1, 2, -1)
    np.testing.assert_allclose(found[:, 0], [128 / 32, 32 / 32], atol=0.01)
