"""Reads any source as checked batches of views, to an image spec."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..table import Table
from . import context
from .datasets import keras_files
from .files import common_form, is_picture
from .form import Form, Range, as_pixels, finite_pixels
from .held import in_8_bits
from .pictures import Views, decode_chunks
from .resize import mosaic
from .sources import get_source_adapter
from .sources.base import Chunk, SourceAdapter, chunk_length
from .spec import ImageSpec
from .transform import as_pil_images
from .values_seen import ValuesSeen

_NEEDS_PREPROCESSING = """\
Expected arrays, a transform or a preprocess_fn, got image files for a model whose input size and scaling \
are unknown. Fit with the function that makes the model's input from one PIL image, as transform=:

    def transform(image):
        return np.asarray(image.convert("RGB").resize((224, 224))) / 255

For an ONNX model, OnnxModel(path, size, mean, std) describes that too."""


class Batch(NamedTuple):
    """Some consecutive images of a source, ready to be measured.

    Attributes
    ----------
    views : Views
        The result of `ImageSpec.views`, and "vectors" if a `preprocess_fn` gives vectors.
    context : Table
        Each image's name, time, group and label.
    seen : ValuesSeen
        The values in this batch and in all before it.
    """

    views: Views
    context: Table
    seen: ValuesSeen


class OpenSource(NamedTuple):
    """A source whose first chunk has been read.

    Attributes
    ----------
    first : Chunk
    chunks : iterator of Chunk
        All chunks, starting with `first`.
    pictures : list or None
        For a source of pictures, all of them if they are known in advance, and else those of `first`.
    total : int or None
        The number of images, if it is known.
    folders : list of str, or None
        Each image's first subfolder, if every image lies in one.
    """

    first: Chunk
    chunks: Iterator[Chunk]
    pictures: list[Any] | None
    total: int | None
    folders: list[str] | None


def read(x: Any, spec: ImageSpec, batch_size: int, verbose: int = 0) -> Iterator[Batch]:
    """Yield the images of any source in batches of at most `batch_size`, read to `spec`.

    The scale of the values is judged on the whole source, so its error comes after the last batch.
    With `verbose`, a slow read shows a progress bar.
    """
    source = open_source(x, spec, batch_size)
    for batch in read_batches(source, spec, verbose):
        yield batch
    if source.pictures is None or spec.checks_range_of_files:
        batch.seen.check(spec)


def open_source(x: Any, spec: ImageSpec, batch_size: int) -> OpenSource:
    """Read the first chunk of a source, and refuse files if `spec` cannot read them."""
    adapter = _adapter_for(x, spec)
    chunks = adapter.chunks(batch_size)
    first = next(chunks)
    pictures = None
    starts_with_picture = isinstance(first.images, list) and is_picture(first.images[0])
    if starts_with_picture and not adapter.is_opaque:
        _check_takes_files(spec)
        pictures = adapter.pictures or first.images
    return OpenSource(first, chain([first], chunks), pictures, adapter.total, adapter.folders)


def read_batches(
    source: OpenSource, spec: ImageSpec, verbose: int, frames: bool = False
) -> Iterator[Batch]:
    """Yield an open source's batches, without checking the scale of their values against the spec.

    With `frames`, each batch also has the view "frame", on which faults are simulated.
    """
    seen = ValuesSeen()
    start = 0
    with tqdm(
        total=source.total, desc="Reading", unit="image", delay=1, disable=not verbose
    ) as progress:
        for batch in _separate_batches(source, spec, frames):
            seen = seen.join(batch.seen)
            table = batch.context
            n_images = len(table)
            if source.folders and spec.subfolders == "groups":
                groups = source.folders[start : start + n_images]
                table = table.with_columns(context.stated(n_images, groups))
            yield Batch(batch.views, table, seen)
            start += n_images
            progress.update(n_images)


def _adapter_for(x: Any, spec: ImageSpec) -> SourceAdapter:
    # A Keras data set only resizes its files, so a user's transform must get the files themselves.
    if spec.transform and spec.transform.function:
        files = keras_files(x)
        if files is not None:
            adapter = get_source_adapter(files.paths)
            adapter.labels = files.labels
            return adapter
    opaque = spec.preprocess.batch_function is not None
    return get_source_adapter(x, spec.given or spec.form, opaque, spec.subfolders)


def _check_takes_files(spec: ImageSpec) -> None:
    """Refuse image files if they cannot be brought to the form that the reference's images had."""
    if not spec.takes_files:
        raise ValueError(
            "Expected images as the reference's data set gives them, got files, which would come out "
            "differently. To check files, fit with the data set's function for one PIL image as "
            "transform=, or on the folder itself."
        )
    is_preprocessed = spec.processor is not None or spec.has_functions
    if spec.own_model and not is_preprocessed:
        raise ValueError(_NEEDS_PREPROCESSING)


def _separate_batches(source: OpenSource, spec: ImageSpec, frames: bool) -> Iterator[Batch]:
    """Yield batches whose `seen` covers their own images alone."""
    # A processor or a transform may make images far larger than they come.
    final_size = spec.input_size
    if not final_size and spec.transform:
        final_size = spec.transform.size
    chunks = (
        part
        for chunk in source.chunks
        for part in chunk.split(chunk_length(len(chunk.names), (*final_size, 3)))
    )
    if source.pictures:
        return _from_pictures(chunks, source.pictures, spec, frames)
    if spec.transform and spec.transform.takes(source.first.images):
        converted = (chunk._replace(images=as_pil_images(chunk.images)) for chunk in chunks)
        return _from_pictures(converted, [], spec, frames)
    return (_from_array(chunk, spec, frames) for chunk in chunks)


def _from_pictures(
    chunks: Iterator[Chunk], pictures: list[Any], spec: ImageSpec, frames: bool
) -> Iterator[Batch]:
    """Decode chunks of pictures, and yield a batch for each.

    `pictures` serves only to choose a form to decode to, where the spec has none.
    """
    form = _form_to_decode(pictures, spec)
    if not spec.takes_deep_video:
        chunks = (chunk._replace(images=list(map(in_8_bits, chunk.images))) for chunk in chunks)
    views_of = partial(_views_of_picture, spec, form, frames)
    for chunk, decoded in decode_chunks(
        chunks, form, spec.file_reader, views_of, spec.has_functions
    ):
        views = {
            name: np.concatenate([each.views[name] for each in decoded])
            for name in decoded[0].views
        }
        seen = ValuesSeen.of_pictures(decoded, chunk.names)
        if spec.has_functions:
            processed, value_range = _preprocess(views.pop("given"), chunk.names, spec, frames)
            views = {**processed, **views}
            seen = seen._replace(form=value_range)
        times = np.array([each.time for each in decoded])
        table = context.from_source(chunk.names, chunk.labels, times)
        sizes = [each.size for each in decoded]
        yield Batch(views, context.with_sizes(table, sizes, (form.height, form.width)), seen)


def _form_to_decode(pictures: list[Any], spec: ImageSpec) -> Form:
    """Return the size and channels that pictures must have before any function of the user's."""
    form = spec.given
    if form is None:
        # The backdrop is always white, since one that followed the files would differ by batch.
        form = replace(common_form(pictures), backdrop=1.0)
    if spec.transform and spec.transform.decoder != "own":
        form = replace(form, channels=spec.transform.channels)
    return form


def _views_of_picture(
    spec: ImageSpec, form: Form, frames: bool, pixels: np.ndarray, picture: Any
) -> Views:
    """Reduce one decoded picture to its views.

    With a user's functions, the result holds only any native crops and "given", which is the image
    that has yet to go through `_preprocess` with the rest of its batch.
    """
    if not spec.has_functions:
        return spec.views(as_pixels(pixels), frames)
    views = {}
    if spec.detail == "given":
        views["detail"] = mosaic(finite_pixels(pixels))
    if spec.transform:
        views["given"] = spec.form.own_layout(spec.transform(pixels[0], picture)[None])
    else:
        views["given"] = spec.for_function(pixels, form)
    return views


def _from_array(chunk: Chunk, spec: ImageSpec, frames: bool) -> Batch:
    """Turn a chunk that needs no decoding into a batch."""
    if spec.transform and spec.detail == "given":
        raise ValueError(
            "Expected files, or arrays of whole numbers as the camera gives them, got images that "
            "have been transformed. The detector was fitted on their full resolution, and applies "
            "the transform itself."
        )
    images = chunk.images
    given_range = Range()
    crops = {}
    is_unprocessed_array = spec.preprocess.has_functions and isinstance(images, np.ndarray)
    if is_unprocessed_array and spec.given:
        if spec.detail == "given":
            crops["detail"] = mosaic(finite_pixels(Form.of(images).channels_last(images)))
        if spec.given.fits(images.shape[1:]):
            # The user's functions get the layout that the reference had.
            channels_last = spec.given.channels_last(images)
            images = spec.given.own_layout(channels_last)
            if images.dtype.kind in "buif":
                given_range = Range.of(finite_pixels(channels_last), chunk.names)
    views, value_range = _preprocess(images, chunk.names, spec, frames)
    size = spec.form.height, spec.form.width  # An array of any other size has been refused.
    table = context.with_sizes(
        context.from_source(chunk.names, chunk.labels), [size] * len(chunk.names), size
    )
    return Batch({**views, **crops}, table, ValuesSeen(given_range, value_range))


def _preprocess(
    images: Any, names: list[Any], spec: ImageSpec, frames: bool
) -> tuple[Views, Range]:
    """Apply the user's functions of a batch, and return the views and the range of the result."""
    images, vectors = spec.preprocess(images)
    images = spec.form.channels_last(images)
    value_range = Range.of(images, names)
    views = spec.views(images, frames)
    if vectors is not None:
        # Measuring the vectors refuses any that are not finite.
        Range.of(vectors[:, None, None], [f"{name}, after preprocess_fn," for name in names])
        views["vectors"] = vectors
    return views, value_range
