import numpy as np
import pytest
from scipy.stats import hypergeom

from abn_drift.stats import hypergeometric


@pytest.mark.parametrize(
    "marked, unmarked, size", [(5, 9, 3), (2, 9, 6), (9, 2, 6), (80, 5000, 700)]
)
def test_one_population_equals_scipy(marked, unmarked, size):
    expected = hypergeom.pmf(np.arange(min(marked, size) + 1), marked + unmarked, marked, size)
    found = hypergeometric.probabilities(marked, unmarked, size)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_many_populations_equal_scipy():
    marked = np.arange(11)[:, None]
    expected = hypergeom.pmf(np.arange(5), 10, marked, 4)
    np.testing.assert_allclose(hypergeometric.probabilities(marked, 10 - marked, 4), expected)
