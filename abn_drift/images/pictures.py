"""Brings image files to the reference's form, in threads, ahead of the network."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from .files import decode, is_picture
from .form import Form, Range, as_type, finite_pixels
from .resize import resize
from .sources import CHUNK_VALUES, Chunk

Views = dict[str, np.ndarray]

_CORES = numba.config.NUMBA_DEFAULT_NUM_THREADS  # Those that this process may use.


class Decoded(NamedTuple):
    """Some files' views, their EXIF times, the bits of their number types and the range of each."""

    chunk: Chunk
    views: Views
    times: np.ndarray
    bits: list[int]
    ranges: list[Range]


def load(picture: Any, form: Form) -> tuple[np.ndarray, float]:
    """A batch of one at its own size, with the form's channels; and its EXIF time."""
    if not is_picture(picture):
        raise TypeError("Expected arrays alone or image files alone, got both. Pass one kind.")
    pixels, time = decode(picture, form)
    return pixels[None], time


def conform(pixels: np.ndarray, form: Form, dtype: Any) -> np.ndarray:
    """In the form's size and layout too: what a user's function is given."""
    if pixels.shape[1:3] != (form.height, form.width):
        pixels = resize(pixels if pixels.dtype == np.uint8 else pixels.astype("f"), *form.shape[:2])
    return form.own_layout(as_type(pixels, dtype))


def decoded(
    chunks: Iterator[Chunk],
    form: Form,
    reduce: Callable[[np.ndarray, Any], Views],
    for_function: bool,
) -> Iterator[Decoded]:
    """Load each picture, and `reduce` its pixels and itself, a chunk ahead.

    What goes to a user's function is at full size, so it comes in smaller chunks, and may hold NaN.
    """
    affordable = max(1, CHUNK_VALUES // (form.height * form.width * form.channels))
    workers = min(_CORES, 16, max(affordable, 2))
    if for_function:
        chunks = (part for chunk in chunks for part in chunk.split(affordable))
    pending: deque[tuple[Chunk, list[Future[list[Any]]]]] = deque()

    def one(picture: Any, name: Any) -> tuple[Views, float, int, Range]:
        pixels, time = load(picture, form)
        seen = Range.of(finite_pixels(pixels) if for_function else pixels, [name])
        return reduce(pixels, picture), time, 8 * pixels.itemsize, seen

    def work(part: Chunk) -> list[Any]:
        return list(map(one, part.images, part.names))

    def finish() -> Decoded:
        chunk, jobs = pending.popleft()
        each, times, bits, ranges = zip(*(found for job in jobs for found in job.result()))
        views = {key: np.concatenate([views[key] for views in each]) for key in each[0]}
        return Decoded(chunk, views, np.array(times), list(bits), list(ranges))

    with ThreadPoolExecutor(workers) as pool:
        for chunk in chunks:
            parts = chunk.split(-(-len(chunk.names) // workers))
            pending.append((chunk, [pool.submit(work, part) for part in parts]))
            if len(pending) > 1:
                yield finish()
        yield finish()
