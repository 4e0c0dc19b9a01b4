"""Arrays, memory maps and tensors as a source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..form import Form, as_array
from .base import Labelled, SourceAdapter, chunk_length


class ArrayAdapter(SourceAdapter):
    """Reads an array or a tensor slice by slice, so that a memory map is never loaded whole.

    Parameters
    ----------
    x : array or tensor of shape (n_images, ...)
    form : Form or None
        If `x` can only be a single image of this form, it is read as a batch of one.
    """

    def __init__(self, x: Any, form: Form | None) -> None:
        if form is not None:
            is_one_image = form.fits(x.shape) and not form.fits(x.shape[1:])
            if is_one_image:
                x = as_array(x)[None]
        self._array = x
        self.total = len(x)

    def _read(self, size: int) -> Iterator[Labelled]:
        length = chunk_length(size, self._array.shape[1:])
        for start in range(0, len(self._array), length):
            images = as_array(self._array[start : start + length])
            yield images, [None] * len(images)


def is_array(x: Any) -> bool:
    """Return whether `x` is an array or a tensor, of any library."""
    return hasattr(x, "shape") and hasattr(x, "__array__")


def holds_objects(x: Any) -> bool:
    """Return whether `x` is a vector of strings or objects, such as paths, and so really a list."""
    return isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype.kind in "OU"
