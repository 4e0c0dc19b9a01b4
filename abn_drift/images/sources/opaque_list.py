"""A list whose items only a user's `preprocess_batch_fn` understands, as a source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .base import Labelled, SourceAdapter, collate


class OpaqueListAdapter(SourceAdapter):
    """Takes each item of a list for one unlabelled image, and opens no file."""

    is_opaque = True

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def _read(self, size: int) -> Iterator[Labelled]:
        return collate(((item, None) for item in self._items), size)
