"""Decodes chunks of pictures in threads, ahead of the network, and brings them to a form."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from .files import FileReader, is_picture
from .form import Form, Range, as_type, finite_pixels
from .resize import resize
from .sources.base import MAX_CHUNK_VALUES, Chunk

# Renderings of the same images, by name. Each has shape (n_images, ...). See `ImageSpec.views`.
Views = dict[str, np.ndarray]

_N_CORES = numba.config.NUMBA_DEFAULT_NUM_THREADS  # Those that this process may use.
# Each thread holds one image at full size, so large images get fewer threads, down to the minimum.
_MIN_THREADS = 2
_MAX_THREADS = 16


class DecodedPicture(NamedTuple):
    """What is kept of one picture once its full-size pixels are gone.

    Attributes
    ----------
    views : Views
        Each is a batch of one.
    time : float
        The time in its EXIF, in seconds since 1970, or NaN.
    bits : int
        The number of bits in its dtype.
    value_range : Range
    size : (height, width)
    """

    views: Views
    time: float
    bits: int
    value_range: Range
    size: tuple[int, ...]


def load(picture: Any, form: Form, reader: FileReader | None = None) -> tuple[np.ndarray, float]:
    """Decode a picture as a batch of one, at its own size.

    Returns
    -------
    pixels : ndarray of shape (1, height, width, form.channels)
    time : float
        The time in its EXIF, in seconds since 1970, or NaN.
    """
    if not is_picture(picture):
        raise TypeError("Expected arrays alone or image files alone, got both. Pass one kind.")
    pixels, time = (reader or FileReader()).decode(picture, form)
    return pixels[None], time


def conform(pixels: np.ndarray, form: Form, dtype: Any) -> np.ndarray:
    """Bring a batch, (n, height, width, channels), to the size and layout of `form`, and to `dtype`."""
    if pixels.shape[1:3] != (form.height, form.width):
        if pixels.dtype != np.uint8:
            pixels = pixels.astype(np.float32)
        pixels = resize(pixels, form.height, form.width)
    return form.own_layout(as_type(pixels, dtype))


def decode_chunks(
    chunks: Iterator[Chunk],
    form: Form,
    reader: FileReader,
    views_of: Callable[[np.ndarray, Any], Views],
    for_function: bool,
) -> Iterator[tuple[Chunk, list[DecodedPicture]]]:
    """Yield each chunk with its decoded pictures, while threads decode the next chunk.

    Parameters
    ----------
    chunks : iterator of Chunk
        Their images are pictures.
    form : Form
        The form to decode to.
    reader : FileReader
    views_of : callable
        Takes the pixels that `load` gives and the picture itself, and returns the views to keep.
        It runs in the threads.
    for_function : bool
        Whether the views go to a user's function. They are then at full size, so they come in
        smaller chunks, and they may hold NaN.
    """
    affordable = max(1, MAX_CHUNK_VALUES // math.prod(form.shape))
    n_threads = min(_N_CORES, _MAX_THREADS, max(affordable, _MIN_THREADS))
    if for_function:
        chunks = (part for chunk in chunks for part in chunk.split(affordable))

    def decode(picture: Any, name: Any) -> DecodedPicture:
        pixels, time = load(picture, form, reader)
        value_range = Range.of(finite_pixels(pixels) if for_function else pixels, [name])
        return DecodedPicture(
            views_of(pixels, picture), time, 8 * pixels.itemsize, value_range, pixels.shape[1:3]
        )

    def decode_all(part: Chunk) -> list[DecodedPicture]:
        return list(map(decode, part.images, part.names))

    pending: deque[tuple[Chunk, list[Future[list[DecodedPicture]]]]] = deque()

    def finish_oldest() -> tuple[Chunk, list[DecodedPicture]]:
        chunk, jobs = pending.popleft()
        return chunk, [decoded for job in jobs for decoded in job.result()]

    with ThreadPoolExecutor(n_threads) as pool:
        for chunk in chunks:
            parts = chunk.split(math.ceil(len(chunk.names) / n_threads))
            pending.append((chunk, [pool.submit(decode_all, part) for part in parts]))
            if len(pending) > 1:
                yield finish_oldest()
        yield finish_oldest()
