"""Labels and groups, which are values of any type with one for each image."""

from __future__ import annotations

from typing import Any

import numpy as np

from .form import as_array

UNKNOWN = -1  # The code of an image that has no label, or no group.
_ONE_HOT_TOLERANCE = 0.01  # Rows of rounded probabilities do not sum to exactly 1.


def per_image(values: Any, n: int, what: str) -> np.ndarray:
    """Return one value for each of `n` images, as an array of shape (n,).

    Parameters
    ----------
    values : array-like or tensor of shape (n,), (n, 1) or (n, n_classes)
        Rows that sum to 1 are one-hot, and give the index of their largest entry. For one image,
        the first axis may be missing.
    n : int
    what : str
        The name of the argument, for the error message.
    """
    array = as_array(values)
    if n == 1 and array.ndim < 2 and array.size:
        array = array.reshape(1, -1)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif _is_one_hot(array):
        array = array.argmax(1)
    if array.shape != (n,):
        raise ValueError(
            f"Expected {what} with one value for each of the {n} images, got shape {array.shape}."
        )
    return array.astype(str) if array.dtype.kind == "S" else array


def encode(values: Any) -> tuple[list[Any], np.ndarray]:
    """Replace labels or groups by integer codes.

    Either every value is missing (None or NaN), or none may be.

    Returns
    -------
    distinct : list
        The distinct values in sorted order, numbers before strings.
    codes : ndarray of shape (n_images,)
        Each image's index into `distinct`, or `UNKNOWN`.
    """
    if isinstance(values, np.ndarray):
        values = values.tolist()
    missing = [i for i, value in enumerate(values) if _is_missing(value)]
    if len(missing) == len(values):
        return [], np.full(len(values), UNKNOWN)
    if missing:
        raise ValueError(
            f"Expected a label or group for every image or for none, but image {missing[0]} has "
            f"{values[missing[0]]}. Fill it in, or leave that image out."
        )
    plain = [value if isinstance(value, (int, float, str)) else str(value) for value in values]
    distinct = sorted(set(plain), key=lambda value: (isinstance(value, str), value))
    code_of = {value: code for code, value in enumerate(distinct)}
    return distinct, np.array([code_of[value] for value in plain])


def has_classes(codes: np.ndarray) -> bool:
    """Return whether `codes` holds two or more classes, so that a network can learn from them."""
    return bool(codes.max() > 0)


def _is_one_hot(array: np.ndarray) -> bool:
    if array.ndim != 2 or array.dtype.kind not in "buif":
        return False
    return np.allclose(array.sum(1), 1, atol=_ONE_HOT_TOLERANCE)


def _is_missing(value: Any) -> bool:
    return value is None or value != value  # Only NaN and NaT differ from themselves.
