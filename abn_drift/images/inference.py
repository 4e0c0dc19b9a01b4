"""Infers the image spec from a reference, in the one pass that a generator allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from . import pictures
from .files import common_form
from .form import MAX_PIXELS, Form
from .reading import Batch, Opened, batches, open_source
from .resize import working_size
from .sources import Chunk
from .spec import ImageSpec


def infer_spec(
    x: Any,
    wanted: ImageSpec,
    take: Callable[[Batch], None],
    batch_size: int,
    verbose: int = 0,
    preprocessed: bool = False,
) -> ImageSpec:
    """Complete `wanted`, and hand each batch of the reference to `take` on the way.

    A `preprocessed` reference has been through the `preprocess_fn`. It says nothing of how images
    come; only `input_shape` does.
    """
    skipping = preprocessed and wanted.preprocess.function is not None
    source = open_source(x, replace(wanted, given=None) if skipping else wanted, batch_size)
    has_functions, spec = any(wanted.preprocess), wanted
    if skipping:
        spec = replace(wanted, given=None, preprocess=wanted.preprocess._replace(function=None))
    spec = _shaped(spec, source, has_functions)

    whites = []

    def noting_scale(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if any(spec.preprocess) and isinstance(chunk.images, np.ndarray):
                whites.append(_white(chunk.images))
            yield chunk

    noted = source._replace(chunks=noting_scale(source.chunks))
    for batch in batches(noted, spec, verbose, frames=True):
        take(batch)
    if spec.prepare and _white(np.array([batch.seen.high])) > spec.prepared_white:
        raise ValueError(
            f"Expected pixels up to {spec.prepared_white:g}, as in the first images, got up to "
            f"{batch.seen.high:g}. Pass the reference as uint8."
        )
    form, given = spec.form.with_range(batch.seen), spec.given
    if source.files and not any(spec.preprocess):
        unit = spec.form.file_unit
        form = replace(form, scale="bytes" if unit == 1 else "", file_unit=unit)
    if skipping:
        given = wanted.given
    elif not has_functions:
        given = form
    elif given and whites:  # Files are put on the scale on which the user's function takes arrays.
        given = replace(given, white=max(whites), file_unit=255 / max(whites))
    return replace(spec, preprocess=wanted.preprocess, given=given, form=form)


def _shaped(spec: ImageSpec, source: Opened, has_functions: bool) -> ImageSpec:
    """The spec with all that the first chunk tells: everything but the range of the values."""
    images, files, given = source.first.images, source.files, spec.given
    touched, given_bytes = any(spec.preprocess), spec.given_bytes
    if files:
        given = given or common_form(files)
        if has_functions or spec.own_model:  # Functions and models are given bytes.
            given = replace(given, file_unit=1.0)
        if spec.channels and not touched:
            given = replace(given, channels=spec.channels)
        first = pictures.load(images[0], given, source.first.names[0])[0]
        images = pictures.conform(first, given, True)
    elif isinstance(images, np.ndarray) and images.ndim in (3, 4):
        if given and not given.fits(images.shape[1:]):
            raise ValueError(
                f"Expected x_ref to have the input_shape {given.shape}, got "
                f"{images.shape[1:]}. Correct input_shape, or leave it out."
            )
        given = replace(Form.of(images), white=_white(images))
        given_bytes = images.dtype == np.uint8
    else:
        given = None
    processed, _ = spec.preprocess(images)
    form = Form.of(processed)
    if files and given and given.fits(processed.shape[1:]) and not touched:
        form = given
    height, width, channels = form.shape
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"Expected at most {MAX_PIXELS:,} pixels, got {height}x{width}. Crop or shrink."
        )
    size = spec.size if spec.channels else working_size(height, width)
    if spec.channels not in (0, channels) or (size != working_size(height, width) and not files):
        raise ValueError(
            f"Expected images for an ABN that takes {(*size, spec.channels)}, got "
            f"{form.shape}. Convert them, or train an ABN on them."
        )
    # A file's own pixels say more about focus and noise than what a preprocess_fn leaves of them.
    origin, detail = given if files and given else form, None
    if max(origin.height, origin.width) > max(size):
        detail = "given" if files and touched else "form"
    return replace(
        spec,
        given=given,
        form=form,
        size=size,
        channels=channels,
        detail=detail,
        given_bytes=given_bytes,
        prepared_white=_white(processed),
    )


def _white(x: np.ndarray) -> float:
    """The usual full scale for such values."""
    if x.dtype == np.uint8 or x.dtype.kind not in "buif":
        return 255.0
    return 1.0 if x.max() <= 1 else 65535.0 if x.max() > 300 else 255.0
