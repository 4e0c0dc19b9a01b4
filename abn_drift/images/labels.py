"""Labels and groups: values of any type, one for each image."""

from __future__ import annotations

from typing import Any

import numpy as np

from .form import as_array

UNKNOWN = -1


def per_image(values: Any, n: int, what: str) -> np.ndarray:
    """One value for each of `n` images, from a vector, a column or one-hot rows."""
    array = as_array(values)
    if n == 1 and array.ndim < 2 and array.size:
        array = array.reshape(1, -1)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.dtype.kind in "buif" and np.allclose(array.sum(1), 1, atol=0.01):
        array = array.argmax(1)
    if array.shape != (n,):
        raise ValueError(
            f"Expected {what} with one value for each of the {n} images, got shape {array.shape}."
        )
    return array.astype(str) if array.dtype.kind == "S" else array


def encode(values: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct values in sorted order, and each image's index among them, or `UNKNOWN`."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    missing = [i for i, value in enumerate(values) if value is None or value != value]
    if len(missing) == len(values):
        return [], np.full(len(values), UNKNOWN)
    if missing:
        raise ValueError(
            f"Expected a label or group for every image or for none, but image {missing[0]} has "
            f"{values[missing[0]]}. Fill it in, or leave that image out."
        )
    plain = [v if isinstance(v, (int, float, str)) else str(v) for v in values]
    distinct = sorted(set(plain), key=lambda value: (isinstance(value, str), value))
    index = {value: i for i, value in enumerate(distinct)}
    return distinct, np.array([index[value] for value in plain])


def has_classes(codes: np.ndarray) -> bool:
    """Whether there are two or more, so that a network can learn from them."""
    return bool(codes.max() > 0)
