"""Lists, data sets, loaders and generators as a source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..files import detached, is_picture
from ..form import MAX_COLOUR_CHANNELS, Form, as_array
from .base import Labelled, SourceAdapter, collate
from .items import class_labels, split_item
from .picture_list import refuse_repeated_files


class IterableAdapter(SourceAdapter):
    """Reads items that are images or batches, alone or with targets in pairs or dictionaries.

    Parameters
    ----------
    x : iterable, or an object with `__getitem__` and `__len__`
    form : Form or None
        The form of the expected images, which tells an image from a batch.
    """

    def __init__(self, x: Any, form: Form | None) -> None:
        self._x = x
        self._form = form
        self._is_loader = bool(getattr(x, "batch_size", None))

    @staticmethod
    def can_read(x: Any) -> bool:
        """Return whether `x` can be iterated over or indexed."""
        return isinstance(x, Iterable) or _is_indexed(x)

    def _read(self, size: int) -> Iterator[Labelled]:
        images = self._single_images()
        if isinstance(self._x, (list, tuple)):
            # A list keeps its pictures as they are, so they can be decoded later, in threads.
            return collate(refuse_repeated_files(images), size)
        return collate(((detached(image), label) for image, label in images), size)

    def _items(self) -> Iterable[Any]:
        x = self._x
        may_never_end = hasattr(x, "__next__")  # Keras's iterators go round for ever.
        if _is_indexed(x) and (may_never_end or not hasattr(x, "__iter__")):
            return (x[index] for index in range(len(x)))
        return x

    def _single_images(self) -> Iterator[Labelled]:
        """Yield each image with its label. The first array decides whether all arrays are batches."""
        are_batches = None
        for item in self._items():
            content, targets = split_item(item, self._is_loader)
            if is_picture(content):
                images = [content]
            elif _is_batch_of_pictures(content):
                images = content
            else:
                array = np.array(as_array(content))  # A copy, since cameras reuse their buffers.
                if are_batches is None:
                    are_batches = self._is_batch(array, targets)
                images = list(array) if are_batches else [array]
            if images:
                yield from zip(images, class_labels(targets, len(images)))

    def _is_batch(self, array: np.ndarray, targets: Any) -> bool:
        if self._form is not None:
            if self._form.fits(array.shape[1:]):
                return True
            if self._form.fits(array.shape):
                return False
        if array.ndim != 3:
            return array.ndim > 3
        # A loader's items are batches. Those of a list or a data set are images.
        if self._is_loader:
            return True
        if _is_indexed(self._x):
            return False
        return _is_grey_batch(array.shape, targets)


def _is_indexed(x: Any) -> bool:
    return hasattr(x, "__getitem__") and hasattr(x, "__len__")


def _is_batch_of_pictures(content: Any) -> bool:
    if not isinstance(content, (list, tuple)) or not content:
        return False
    return is_picture(content[0])


def _is_grey_batch(shape: tuple[int, ...], targets: Any) -> bool:
    """Guess whether a generator's item with three axes is a batch of grey images, or one image."""
    first, middle, last = shape
    if targets is not None and np.shape(targets)[:1] != (first,):
        return False  # A batch would have a target for each image.
    if last <= MAX_COLOUR_CHANNELS or first in (1, 3):
        return False  # One end holds the channels of a grey or colour image.
    if first == middle != last:
        return False  # It is a square image with many bands.
    if first <= MAX_COLOUR_CHANNELS:
        raise ValueError(
            f"Expected to tell images from batches, but an item of shape {shape} could be "
            "either. Pass the shape of one image as input_shape=."
        )
    return True
