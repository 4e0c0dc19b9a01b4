"""The public simulated shifts."""

import numpy as np
import pytest
from support import scenes

from abn_drift import shifts

X = scenes(40, 0)[0]


@pytest.mark.parametrize("kind", shifts.KINDS)
def test_a_stronger_shift_changes_more(kind):
    small, medium, large = (
        np.abs(shifts.apply(X, kind, strength).astype(int) - X).mean()
        for strength in shifts.STRENGTHS
    )
    assert 0 < small < medium < large


@pytest.mark.parametrize("kind", shifts.KINDS)
def test_a_share_changes_only_the_chosen_images(kind):
    half = shifts.apply(X, kind, share=0.5, seed=1)
    changed = np.flatnonzero((half != X).any((1, 2, 3)))
    assert changed.tolist() == shifts.chosen(40, 0.5, 1).tolist()


@pytest.mark.parametrize("kind", shifts.KINDS)
def test_a_shift_keeps_the_dtype_layout_and_scale(kind):
    of_bytes = shifts.apply(X, kind, share=0.5, seed=1)
    of_fractions = shifts.apply(X.transpose(0, 3, 1, 2) / 255, kind, share=0.5, seed=1)
    assert of_bytes.dtype == X.dtype
    np.testing.assert_allclose(255 * of_fractions.transpose(0, 2, 3, 1), of_bytes, atol=0.51)


def test_imbalance_removes_part_of_one_class():
    y = np.arange(300) % 3
    counts = [
        np.bincount(y[shifts.imbalance(y, strength)]).tolist() for strength in shifts.STRENGTHS
    ]
    assert counts == [[90, 100, 100], [50, 100, 100], [0, 100, 100]]
