"""The base class of the adapters, which hand over any source as chunks of bounded size."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from ..files import is_picture, name_of
from ..held import EncodedPicture
from ..times import Stamped

MAX_CHUNK_VALUES = 64_000_000  # It bounds the memory of a chunk of large images: 256 MB as float32.

Labelled = tuple[Any, Any]  # An image and its label, or several images and a list of theirs.


class Chunk(NamedTuple):
    """Some consecutive images of a source, as the source gave them.

    Attributes
    ----------
    images : ndarray of shape (n_images, ...), or a list
        A list holds pictures, or items for a user's `preprocess_batch_fn`.
    labels : list of length n_images
        An image with no label has None.
    names : list of length n_images
        An image with no path has its index in the source.
    """

    images: Any
    labels: list[Any]
    names: list[Any]

    def split(self, size: int) -> list[Chunk]:
        """Cut this into chunks of at most `size` images."""
        spans = [slice(start, start + size) for start in range(0, len(self.names), size)]
        return [Chunk(self.images[span], self.labels[span], self.names[span]) for span in spans]


class SourceAdapter(ABC):
    """Reads one kind of source once, in order.

    A subclass implements `_read`, and sets the attributes that it knows before reading. The others
    stay None.

    Attributes
    ----------
    total : int
        The number of images.
    pictures : list
        The images, if they are all paths or PIL images.
    videos : list
        The videos that the images are frames of.
    names : list of str
        Each image's path within its folder.
    folders : list of str
        Each image's first subfolder, if every image lies in one.
    labels : list
        Each image's label. These replace any that come with the images.
    is_opaque : bool
        Whether the items are for a user's function to interpret, even if they look like pictures.
    """

    total: int | None = None
    pictures: list[Any] | None = None
    videos: list[Any] | None = None
    names: list[str] | None = None
    folders: list[str] | None = None
    labels: list[Any] | None = None
    is_opaque = False

    def chunks(self, size: int) -> Iterator[Chunk]:
        """Yield chunks of `size` images, or of fewer if they are large. Refuse an empty source."""
        start = 0
        for images, labels in self._read(size):
            stop = start + len(images)
            if self.labels is not None:
                labels = self.labels[start:stop]
            if self.names is not None:
                names = self.names[start:stop]
            else:
                names = [_name_or_index(image, i) for i, image in enumerate(images, start)]
            yield Chunk(images, labels, names)
            start = stop
        if start == 0:
            raise ValueError(
                "Expected at least one image, got none. A generator can be read only once."
            )

    @abstractmethod
    def _read(self, size: int) -> Iterator[Labelled]:
        """Yield at most `size` images at a time, with the list of their labels."""


def chunk_length(size: int, image_shape: Sequence[int]) -> int:
    """Return how many images of a shape go in a chunk: `size`, or fewer if they are large."""
    affordable = MAX_CHUNK_VALUES // max(math.prod(image_shape), 1)
    return max(1, min(size, affordable))


def collate(items: Iterable[Labelled], size: int) -> Iterator[Labelled]:
    """Gather single images and their labels into groups of at most `size`.

    Arrays are stacked, so a group ends where their shape changes. Anything else stays in a list.
    """
    for shape, alike in groupby(items, lambda item: _array_shape(item[0])):
        remaining = iter(alike)
        while first := next(remaining, None):
            length = chunk_length(size, _shape_in_memory(first[0]))
            group = [first, *islice(remaining, length - 1)]
            images = [image for image, _ in group]
            labels = [label for _, label in group]
            yield (images if shape is None else np.stack(images)), labels


def _array_shape(image: Any) -> Any:
    if is_picture(image):  # NumPy's strings have a shape too.
        return None
    return getattr(image, "shape", None)


def _shape_in_memory(image: Any) -> Sequence[int]:
    """Return the shape of an array or of a video's frame. Other pictures are decoded later."""
    if _frame_name(image) is not None:
        return (*image.size, 3)
    return _array_shape(image) or ()


def _frame_name(image: Any) -> Stamped | None:
    """Return the name of a video's frame, or None for any other image."""
    name = getattr(image, "filename", None)
    return name if isinstance(name, Stamped) else None


def _name_or_index(image: Any, index: int) -> Any:
    if isinstance(image, Stamped):
        return image
    if isinstance(image, (str, os.PathLike, EncodedPicture)):
        return name_of(image)
    name = _frame_name(image)
    return index if name is None else name
