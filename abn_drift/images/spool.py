"""Keeps a reference's images on disk while a detector is fitted, so that memory stays flat."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

# A larger reference is sampled, which bounds the time of a fit and the disk that it takes.
MAX_IMAGES = 100_000
MAX_BYTES = 16 * 2**30
_MIN_CAPACITY = 100  # However large the images are, the limit on bytes leaves a fit this many.
_MAX_BYTES_IN_MEMORY = 16 * 2**20  # A smaller spool never touches the disk.
_MAX_BATCH_BYTES = 256 * 2**20  # It bounds the memory of a batch of large images.


class Spool:
    """Holds the views of images in an anonymous temporary file. Use it in a `with` block.

    Views are read back as float32. A view that holds only whole numbers from 0 to 255 is stored as bytes.

    Past its capacity it keeps a uniform sample of all that was added, by reservoir sampling. Index i
    always means the i-th kept image in order of arrival.

    Parameters
    ----------
    seed : int
        Seeds the sample. Two spools with one seed and one capacity keep the same images.
    max_images, max_bytes : int
        The capacity is the lower of these two limits. The second counts every value as float32.

    Attributes
    ----------
    seen : int
        How many images were added. `len` gives how many are kept.
    """

    def __init__(
        self, seed: int = 0, max_images: int = MAX_IMAGES, max_bytes: int = MAX_BYTES
    ) -> None:
        self.seen = 0
        self._max_images = max_images
        self._max_bytes = max_bytes
        self._rng = np.random.default_rng(seed)
        # The file is a row of slots. Each holds one record, which is all the views of one image.
        self._file = _temporary_file()
        self._record = np.dtype([])
        self._float_size = 0  # The bytes of one image's views as float32.
        self._arrival_in_slot: list[int] = []
        self._note_in_slot: list[Any] = []
        self._sorted_slots: np.ndarray | None = None

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._arrival_in_slot)

    @property
    def arrived(self) -> np.ndarray:
        """Each kept image's index among all that were added, in rising order."""
        return np.sort(self._arrival_in_slot)

    @property
    def notes(self) -> list[Any]:
        """Each kept image's note, in order of arrival."""
        return [self._note_in_slot[slot] for slot in self._slots()]

    def add(self, views: dict[str, np.ndarray], notes: Sequence[Any]) -> None:
        """Add a batch of images.

        Parameters
        ----------
        views : dict of ndarrays of shape (n_images, ...)
            Every batch must have the same names, and the same shapes after the first axis.
        notes : sequence of length n_images
            A small value for each image, such as its label, which stays in memory.
        """
        self._make_room_for(views)
        affordable = max(self._max_bytes // self._float_size, _MIN_CAPACITY)
        capacity = min(self._max_images, affordable)
        records = np.empty(len(notes), self._record)
        for key, view in views.items():
            records[key] = view
        for record, note in zip(records[:, None], notes):
            slot = self.seen if self.seen < capacity else int(self._rng.integers(self.seen + 1))
            if slot < capacity:
                self._write(slot, record, note)
            self.seen += 1
        self._sorted_slots = None

    def take(self, indices: Any, key: str) -> np.ndarray:
        """Read the view `key` of the images at `indices`, as float32 of shape (len(indices), ...)."""
        view = self._record[key]
        offset = self._record.fields[key][1]  # type: ignore[index]
        out = np.empty((len(indices), *view.shape), np.float32)
        for i, slot in enumerate(self._slots()[indices].tolist()):
            self._file.seek(slot * self._record.itemsize + offset)
            out[i] = np.frombuffer(self._file.read(view.itemsize), view.base).reshape(view.shape)
        return out

    def batches(self, indices: np.ndarray, size: int) -> Iterator[dict[str, np.ndarray]]:
        """Yield all views of the images at `indices`, `size` at a time, or fewer if they are large."""
        size = max(1, min(size, _MAX_BATCH_BYTES // self._float_size))
        for start in range(0, len(indices), size):
            part = indices[start : start + size]
            yield {key: self.take(part, key) for key in self._record.names or ()}

    def _make_room_for(self, views: dict[str, np.ndarray]) -> None:
        """Choose a record that holds these views and all earlier ones, and convert those if it is new."""
        fields = []
        for key, view in views.items():
            was_bytes = not self.seen or self._record[key].base == np.uint8
            dtype = np.uint8 if was_bytes and _fits_bytes(view) else np.float32
            fields.append((key, dtype, view.shape[1:]))
        record = np.dtype(fields)
        if self.seen and record != self._record:
            with self._file as narrow:
                narrow.seek(0)
                self._file = _temporary_file()
                for _ in range(len(self)):
                    stored = np.frombuffer(narrow.read(self._record.itemsize), self._record)
                    self._file.write(stored.astype(record).tobytes())
        self._record = record
        self._float_size = 4 * sum(math.prod(view.shape[1:]) for view in views.values())

    def _write(self, slot: int, record: np.ndarray, note: Any) -> None:
        """Put the image that has just arrived into a slot, which is new or replaces an earlier image."""
        self._file.seek(slot * self._record.itemsize)
        self._file.write(record.view(np.uint8).data)
        if slot == len(self):
            self._arrival_in_slot.append(self.seen)
            self._note_in_slot.append(note)
        else:
            self._arrival_in_slot[slot] = self.seen
            self._note_in_slot[slot] = note

    def _slots(self) -> np.ndarray:
        """Return the slot of each kept image, in order of arrival."""
        if self._sorted_slots is None:
            self._sorted_slots = np.argsort(self._arrival_in_slot)
        return self._sorted_slots


def _fits_bytes(view: np.ndarray) -> bool:
    """Return whether bytes hold these values to the last bit, on which the images' digests rest."""
    if view.dtype == np.uint8:
        return True
    with np.errstate(invalid="ignore"):
        return np.array_equal(view.astype(np.uint8), view) and not np.signbit(view).any()


def _temporary_file() -> tempfile.SpooledTemporaryFile[bytes]:
    return tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)
