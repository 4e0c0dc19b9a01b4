"""A list of image files or PIL images as a source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ..files import is_picture, name_of
from .base import Labelled, SourceAdapter, collate


class PictureListAdapter(SourceAdapter):
    """Hands over paths and PIL images as they are. They are decoded later, in threads."""

    pictures: list[Any]

    def __init__(self, pictures: Iterable[Any]) -> None:
        self.pictures = list(pictures)
        self.total = len(self.pictures)

    @staticmethod
    def can_read(x: Any) -> bool:
        """Return whether `x` is a list or tuple of one or more pictures, and of nothing else."""
        if not isinstance(x, (list, tuple)) or not x:
            return False
        return all(map(is_picture, x))

    def _read(self, size: int) -> Iterator[Labelled]:
        items = ((picture, None) for picture in self.pictures)
        return collate(refuse_repeated_files(items), size)


def refuse_repeated_files(items: Iterable[Labelled]) -> Iterator[Labelled]:
    """Pass the items of a list through, unless it holds one open file of several frames twice.

    `list(ImageSequence.Iterator(file))` makes such a list, and every entry shows the last frame.
    """
    open_files: set[int] = set()
    for image, label in items:
        if id(image) in open_files:
            raise ValueError(
                f"Expected separate frames, but the list holds one open file, {name_of(image)}, "
                "over and over. Pass the ImageSequence.Iterator itself, or a copy() of each frame."
            )
        if getattr(image, "is_animated", False):
            open_files.add(id(image))
        yield image, label
