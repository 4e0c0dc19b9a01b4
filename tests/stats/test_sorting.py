import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abn_drift.stats import sorting


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=70))
def test_rows_sort_as_in_numpy(values):
    x = np.array([values, np.round(values[::-1]), np.zeros(len(values))], np.float32)
    np.testing.assert_array_equal(sorting.sorted_rows(x), np.sort(x))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_rows_of_any_number_and_length_sort(dtype):
    rng = np.random.default_rng(0)
    for length in (*range(1, 70), 255, 256, 257, 5000):
        x = rng.uniform(0, 255, (length, length % 19, 2)).astype(dtype).T
        np.testing.assert_array_equal(sorting.sorted_rows(x), np.sort(x))


def test_the_input_is_left_as_it_was():
    x = np.array([[3, 1, 2]], np.float32)
    sorting.sorted_rows(x)
    assert x.tolist() == [[3, 1, 2]]
