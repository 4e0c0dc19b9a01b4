"""A reference's images on disk while a detector is fitted, so that memory stays flat."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

MAX_IMAGES = 100_000
MAX_BYTES = 16 * 2**30
_IN_MEMORY = 64 * 2**20


class Spool:
    """Records of named arrays in an anonymous temporary file.

    Past its capacity it keeps a uniform sample. Index i is always the i-th kept record in order of
    arrival, and `arrived` gives each one's place in the source.
    """

    def __init__(self, seed: int = 0, most: int = MAX_IMAGES, most_bytes: int = MAX_BYTES) -> None:
        self.seen, self._most, self._most_bytes = 0, most, most_bytes
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._rng = np.random.default_rng(seed)
        self._arrival: list[int] = []
        self._notes: list[Any] = []
        self._slots: np.ndarray | None = None

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._arrival)

    def add(self, views: dict[str, np.ndarray], notes: Sequence[Any]) -> None:
        """Keep a batch, with one small value for each image that stays in memory."""
        self._record = np.dtype([(key, np.float32, view.shape[1:]) for key, view in views.items()])
        capacity = min(self._most, max(self._most_bytes // self._record.itemsize, 100))
        records = np.empty(len(notes), self._record)
        for key, view in views.items():
            records[key] = view
        for record, note in zip(records, notes):
            slot = self.seen if self.seen < capacity else int(self._rng.integers(self.seen + 1))
            if slot < capacity:
                self._file.seek(slot * self._record.itemsize)
                self._file.write(record.tobytes())
                self._arrival[slot : slot + 1], self._notes[slot : slot + 1] = [self.seen], [note]
            self.seen += 1
        self._slots = None

    @property
    def slots(self) -> np.ndarray:
        if self._slots is None:
            self._slots = np.argsort(self._arrival)
        return self._slots

    @property
    def arrived(self) -> np.ndarray:
        return np.sort(self._arrival)

    @property
    def notes(self) -> list[Any]:
        return [self._notes[slot] for slot in self.slots]

    def take(self, indices: Any, key: str) -> np.ndarray:
        view, offset = self._record[key], self._record.fields[key][1]  # type: ignore[index]
        out = np.empty((len(indices), *view.shape), np.float32)
        for i, slot in enumerate(self.slots[indices].tolist()):
            self._file.seek(slot * self._record.itemsize + offset)
            out[i] = np.frombuffer(self._file.read(view.itemsize), np.float32).reshape(view.shape)
        return out

    def batches(self, indices: np.ndarray, size: int) -> Iterator[dict[str, np.ndarray]]:
        size = max(1, min(size, 4 * _IN_MEMORY // self._record.itemsize))
        for start in range(0, len(indices), size):
            part = indices[start : start + size]
            yield {key: self.take(part, key) for key in self._record.names or ()}
