"""Brings image files to the reference's form, in threads, ahead of the network."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from .files import decode, is_picture
from .form import Form, Range
from .resize import resize
from .sources import CHUNK_VALUES, Chunk

Views = dict[str, np.ndarray]


def load(picture: Any, form: Form, name: Any) -> tuple[np.ndarray, float]:
    """A batch of one at its own size, with the form's channels and scale; and its EXIF time."""
    if not is_picture(picture):
        raise TypeError("Expected arrays alone or image files alone, got both. Pass one kind.")
    pixels, time = decode(picture, form.channels)
    pixels = pixels[None]
    if pixels.dtype != np.uint8:
        Range.of(pixels, [name])
    if form.file_unit == 1:
        return pixels, time
    scaled = pixels / np.float32(form.file_unit)
    return np.rint(scaled) if form.file_unit < 1 else scaled, time


def conform(pixels: np.ndarray, form: Form, whole: bool) -> np.ndarray:
    """In the form's size and layout too, as uint8 if `whole`: what a user's function is given."""
    pixels = resize(pixels, form.height, form.width)
    return form.own_layout(as_bytes(pixels) if whole else pixels.astype(np.float32))


def as_bytes(x: np.ndarray) -> np.ndarray:
    return x if x.dtype == np.uint8 else np.rint(x).clip(0, 255).astype(np.uint8)


def decoded(
    chunks: Iterator[Chunk], form: Form, reduce: Callable[[np.ndarray], Views], full_size: bool
) -> Iterator[tuple[Chunk, Views]]:
    """Load and `reduce` each picture, a chunk ahead, and add its "time" to its views.

    `full_size` views make for smaller chunks.
    """
    affordable = max(1, CHUNK_VALUES // int(np.prod(form.shape)))
    workers = min(os.cpu_count() or 1, 16, max(affordable, 2))
    if full_size:
        chunks = (part for chunk in chunks for part in _split(chunk, affordable))
    pending: deque[tuple[Chunk, list[Future[list[Views]]]]] = deque()

    def work(part: Chunk) -> list[Views]:
        loaded = (load(picture, form, name) for picture, name in zip(part.images, part.names))
        return [{**reduce(pixels), "time": np.array([time])} for pixels, time in loaded]

    def finish() -> tuple[Chunk, Views]:
        chunk, jobs = pending.popleft()
        each = [views for job in jobs for views in job.result()]
        return chunk, {key: np.concatenate([views[key] for views in each]) for key in each[0]}

    with ThreadPoolExecutor(workers) as pool:
        for chunk in chunks:
            parts = _split(chunk, -(-len(chunk.names) // workers))
            pending.append((chunk, [pool.submit(work, part) for part in parts]))
            if len(pending) > 1:
                yield finish()
        yield finish()


def _split(chunk: Chunk, size: int) -> list[Chunk]:
    return [
        Chunk(*(part[i : i + size] for part in chunk)) for i in range(0, len(chunk.names), size)
    ]
