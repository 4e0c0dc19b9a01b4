import numpy as np
import pytest

from abn_drift.stats.whitening import TOLERANCE, Whitening, project

ROWS = np.random.default_rng(0).normal(size=(4000, 3)) @ [[1, 2, 0], [0, 1, 1], [0, 0, 3]]


def test_it_decorrelates():
    np.testing.assert_allclose(np.cov(Whitening.fit(ROWS)(ROWS).T), np.eye(3), atol=0.02)


@pytest.mark.parametrize("decorrelate", [True, False])
def test_it_can_be_undone(decorrelate):
    whitening = Whitening.fit(ROWS, decorrelate)
    np.testing.assert_allclose(whitening.undo(whitening(ROWS)), ROWS, atol=1e-4)


def test_standardising_keeps_the_correlations():
    standardised = Whitening.fit(ROWS, decorrelate=False)(ROWS)
    np.testing.assert_allclose(np.cov(standardised.T), np.corrcoef(ROWS.T), atol=1e-3)


def test_the_tolerance_grows_where_rounding_is_magnified():
    assert Whitening.fit(ROWS).tolerance == TOLERANCE
    assert Whitening.fit(np.ones((50, 3))).tolerance > 10 * TOLERANCE


def test_project_is_a_matrix_product():
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2)
    np.testing.assert_allclose(project(ROWS.astype(np.float32), matrix), ROWS @ matrix, atol=1e-4)
