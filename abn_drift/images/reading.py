"""Turns any source into checked batches, to an image spec."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..table import Table
from . import context, pictures
from .files import common_form, is_picture
from .form import Form, Range
from .pictures import Views
from .resize import mosaic
from .sources import Chunk, Source, peeked
from .spec import ImageSpec

_NEEDS_PREPROCESSING = """\
Expected arrays, or a preprocess_fn, got image files for a model whose input size and scaling are \
unknown. Pass a function from a batch of files, a uint8 array (n, height, width, channels), to the \
model's input:

    def preprocess_fn(x):
        return np.stack([Image.fromarray(i.squeeze()).resize((224, 224)) for i in x]) / 255"""


class Batch(NamedTuple):
    """Some images' views, their context, and the range of the values in this and earlier batches.

    Beside the spec's views, "vectors" holds the result of a `preprocess_fn` that gives vectors.
    """

    views: Views
    context: Table
    seen: Range


class Opened(NamedTuple):
    """A source whose first chunk has been seen. `files` lists its pictures, if it has such."""

    first: Chunk
    chunks: Iterator[Chunk]
    files: list[Any] | None
    total: int | None


def read(x: Any, spec: ImageSpec, batch_size: int, verbose: int = 0) -> Iterator[Batch]:
    """Yield batches. The range is judged on the whole source, so its error comes last."""
    source = open_source(x, spec, batch_size)
    for batch in batches(source, spec, verbose):
        yield batch
    if not source.files or any(spec.preprocess):  # Untouched files are on the reference's scale.
        spec.form.check_range(batch.seen)


def open_source(x: Any, spec: ImageSpec, batch_size: int) -> Opened:
    source = Source(x, spec.given or spec.form, opaque=bool(spec.preprocess.batch_function))
    first, chunks = peeked(source.chunks(batch_size))
    listed = isinstance(first.images, list) and not source.opaque
    files = (source.pictures or first.images) if listed and is_picture(first.images[0]) else None
    if files and spec.own_model and not (spec.prepare or any(spec.preprocess)):
        raise ValueError(_NEEDS_PREPROCESSING)
    return Opened(first, chunks, files, source.total)


def batches(source: Opened, spec: ImageSpec, verbose: int, frames: bool = False) -> Iterator[Batch]:
    """With `frames`, the views include "frame"."""
    if source.files:
        parts = _from_files(source.chunks, source.files, spec, frames)
    else:
        parts = (_from_array(chunk, spec, frames, {}) for chunk in source.chunks)
    seen = Range()
    with tqdm(
        total=source.total, desc="Reading", unit="image", delay=1, disable=not verbose
    ) as bar:
        for batch in parts:
            seen += batch.seen
            yield batch._replace(seen=seen)
            bar.update(len(batch.context))


def _from_files(
    chunks: Iterator[Chunk], files: list[Any], spec: ImageSpec, frames: bool
) -> Iterator[Batch]:
    if not any(spec.preprocess):
        for chunk, views in pictures.decoded(
            chunks, spec.given or common_form(files), lambda x: spec.views(x, frames), False
        ):
            known = context.found(chunk.names, chunk.labels, views.pop("time"))
            yield Batch(views, known, Range.of(views["pixels"], chunk.names))
        return

    given = spec.given or replace(common_form(files), file_unit=1.0)

    def for_function(pixels: np.ndarray) -> Views:
        views = {"given": pictures.conform(pixels, given, spec.given_bytes or not spec.given)}
        return {**views, "detail": mosaic(pixels)} if spec.detail == "given" else views

    for chunk, views in pictures.decoded(chunks, given, for_function, full_size=True):
        yield _from_array(chunk._replace(images=views["given"]), spec, frames, views)


def _from_array(chunk: Chunk, spec: ImageSpec, frames: bool, of_files: Views) -> Batch:
    """`of_files` holds the "time" and any "detail" that were taken from the images' files."""
    images, detail = chunk.images, of_files.get("detail")
    if spec.given and any(spec.preprocess) and isinstance(images, np.ndarray):
        if spec.detail == "given" and detail is None:
            detail = mosaic(Form.of(images).channels_last(images))
        if spec.given.fits(images.shape[1:]):
            images = spec.given.own_layout(spec.given.channels_last(images))
    images, vectors = spec.preprocess(images)
    images = spec.form.channels_last(images)
    seen = Range.of(images, chunk.names)
    views = spec.views(images, frames)
    if detail is not None:
        views["detail"] = detail
    if vectors is not None:
        Range.of(vectors[:, None, None], [f"{name}, after preprocess_fn," for name in chunk.names])
        views["vectors"] = vectors
    return Batch(views, context.found(chunk.names, chunk.labels, of_files.get("time")), seen)
