"""Turns any source into checked batches in the reference's form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..state import State
from . import pictures
from .files import common_form, is_picture
from .form import MAX_PIXELS, Form, Range
from .pictures import Views
from .preprocess import Preprocess
from .resize import mosaic, resize, working_size
from .sources import Chunk, Source, peeked

_NEEDS_PREPROCESSING = """\
Expected arrays, or a preprocess_fn, got image files for a model whose input size and scaling are \
unknown. Pass a function from a batch of files, a uint8 array (n, height, width, channels), to the \
model's input:

    def preprocess_fn(x):
        return np.stack([Image.fromarray(i.squeeze()).resize((224, 224)) for i in x]) / 255"""


class Batch(NamedTuple):
    """Channels-last views of some images, with their labels and their names or indices.

    "pixels" is always there, at the working size. "detail" holds native crops of larger images,
    "inputs" what a user's model takes where that differs from "pixels", and "vectors" the result of
    a `preprocess_fn` that gives vectors.
    """

    views: Views
    labels: list[Any]
    names: list[Any]
    seen: Range


def network_input(views: Views) -> np.ndarray:
    return views.get("inputs", views["pixels"])


@dataclass
class Reader:
    """Reading the reference settles the fields.

    `given` describes images as they come, where that is known, and `form` as they leave the user's
    functions. `detail` names the one of the two that native crops are taken from. `size` and
    `channels` are the working size. `prepare` is a named model's own preprocessing.
    """

    preprocess: Preprocess = field(default_factory=Preprocess)
    own_model: bool = False
    prepare: Callable[[np.ndarray], np.ndarray] | None = None
    given: Form | None = None
    form: Form = Form(0, 0, 0)
    size: tuple[int, int] | None = None
    channels: int | None = None
    detail: str | None = None
    given_bytes: bool = True
    prepared_white: float = 255.0

    def read(
        self,
        x: Any,
        batch_size: int,
        verbose: int = 0,
        reference: bool = False,
        preprocessed: bool = False,
    ) -> Iterator[Batch]:
        """Yield batches. The range is judged on the whole source, so its error comes last."""
        preprocess, skipping = (
            self.preprocess,
            preprocessed and self.preprocess.function is not None,
        )
        if skipping:  # Such a reference says nothing of how images come; only `input_shape` does.
            preprocess, stated, self.given = preprocess._replace(function=None), self.given, None
        source = Source(x, self.given or self.form, opaque=bool(preprocess.batch_function))
        first, chunks = peeked(source.chunks(batch_size))
        listed = isinstance(first.images, list) and not source.opaque
        files = (
            (source.pictures or first.images) if listed and is_picture(first.images[0]) else None
        )
        if files and self.own_model and not (self.prepare or any(self.preprocess)):
            raise ValueError(_NEEDS_PREPROCESSING)
        if reference:
            self._settle(first, files, preprocess)
        if files:
            batches = self._from_files(chunks, self.given or common_form(files), preprocess)
        else:
            arrays = map(self._noting_scale, chunks) if reference and any(preprocess) else chunks
            batches = (self._from_array(chunk, preprocess) for chunk in arrays)
        seen = Range()
        with tqdm(
            total=source.total, desc="Reading", unit="image", delay=1, disable=not verbose
        ) as bar:
            for batch in batches:
                seen += batch.seen
                yield batch
                bar.update(len(batch.names))
        untouched_files = bool(files) and not any(preprocess)  # These are on the reference's scale.
        if reference:
            self._close(seen, untouched_files)
        elif not untouched_files:
            self.form.check_range(seen)
        if skipping:
            self.given = stated

    def _close(self, seen: Range, untouched_files: bool) -> None:
        unit, self.form = self.form.file_unit, self.form.with_range(seen)
        if untouched_files:
            self.form = replace(self.form, scale="bytes" if unit == 1 else "", file_unit=unit)
        if not any(self.preprocess):
            self.given = self.form
        if self.prepare and _white(np.array([seen.high])) > self.prepared_white:
            raise ValueError(
                f"Expected pixels up to {self.prepared_white:g}, as in the first images, got up to "
                f"{seen.high:g}. Pass the reference as uint8."
            )

    def _noting_scale(self, chunk: Chunk) -> Chunk:
        """Learn the scale on which a user's function takes images, so that files can be put on it."""
        if self.given and isinstance(chunk.images, np.ndarray):
            white = max(self.given.white, _white(chunk.images))
            self.given = replace(self.given, white=white, file_unit=255 / white)
        return chunk

    def _settle(self, first: Chunk, files: list[Any] | None, preprocess: Preprocess) -> None:
        images = first.images
        if files:
            self.given = self.given or common_form(files)
            if any(self.preprocess) or self.own_model:  # Functions and models are given bytes.
                self.given = replace(self.given, file_unit=1.0)
            if self.channels and not any(preprocess):
                self.given = replace(self.given, channels=self.channels)
            images = pictures.conform(
                pictures.load(images[0], self.given, first.names[0]), self.given, True
            )
        elif isinstance(images, np.ndarray) and images.ndim in (3, 4):
            if self.given and not self.given.fits(images.shape[1:]):
                raise ValueError(
                    f"Expected x_ref to have the input_shape {self.given.shape}, got "
                    f"{images.shape[1:]}. Correct input_shape, or leave it out."
                )
            self.given = replace(Form.of(images), white=_white(images))
            self.given_bytes = images.dtype == np.uint8
        else:
            self.given = None
        processed, _ = preprocess(images)
        self.form = Form.of(processed)
        if files and self.given and self.given.fits(processed.shape[1:]) and not any(preprocess):
            self.form = self.given
        self.prepared_white = _white(processed)
        height, width, channels = self.form.shape
        if height * width > MAX_PIXELS:
            raise ValueError(
                f"Expected at most {MAX_PIXELS:,} pixels, got {height}x{width}. Crop or shrink."
            )
        self.size, self.channels = (
            self.size or working_size(height, width),
            self.channels or channels,
        )
        if self.channels != channels or (self.size != working_size(height, width) and not files):
            raise ValueError(
                f"Expected images for an ABN that takes {(*self.size, self.channels)}, got "
                f"{self.form.shape}. Convert them, or train an ABN on them."
            )
        # A file's own pixels say more about focus and noise than what a preprocess_fn leaves of them.
        origin = self.given if files and self.given else self.form
        if max(origin.height, origin.width) > max(self.size):
            self.detail = "given" if files and any(preprocess) else "form"

    def _from_files(
        self, chunks: Iterator[Chunk], given: Form, preprocess: Preprocess
    ) -> Iterator[Batch]:
        if not any(preprocess):
            for chunk, views in pictures.decoded(chunks, given, self._views, full_size=False):
                yield Batch(
                    views, chunk.labels, chunk.names, Range.of(views["pixels"], chunk.names)
                )
            return

        given = self.given or replace(given, file_unit=1.0)

        def for_function(pixels: np.ndarray) -> Views:
            views = {"given": pictures.conform(pixels, given, self.given_bytes or not self.given)}
            return {**views, "detail": mosaic(pixels)} if self.detail == "given" else views

        for chunk, views in pictures.decoded(chunks, given, for_function, full_size=True):
            yield self._from_array(
                chunk._replace(images=views["given"]), preprocess, views.get("detail")
            )

    def _from_array(
        self, chunk: Chunk, preprocess: Preprocess, detail: np.ndarray | None = None
    ) -> Batch:
        images = chunk.images
        if self.given and any(preprocess) and isinstance(images, np.ndarray):
            if self.detail == "given" and detail is None:
                detail = mosaic(Form.of(images).channels_last(images))
            if self.given.fits(images.shape[1:]):
                images = self.given.own_layout(self.given.channels_last(images))
        images, vectors = preprocess(images)
        images = self.form.channels_last(images)
        seen = Range.of(images, chunk.names)
        views = self._views(images)
        if detail is not None:
            views["detail"] = detail
        if vectors is not None:
            Range.of(
                vectors[:, None, None], [f"{name}, after preprocess_fn," for name in chunk.names]
            )
            views["vectors"] = vectors
        return Batch(views, chunk.labels, chunk.names, seen)

    def _views(self, images: np.ndarray) -> Views:
        assert self.size
        views = {"pixels": resize(images, *self.size)}
        if self.detail == "form":
            views["detail"] = mosaic(images)
        if self.prepare:
            scaled = (
                images
                if self.prepared_white == 255
                else images * np.float32(255 / self.prepared_white)
            )
            views["inputs"] = self.prepare(pictures.as_bytes(scaled))
        elif self.own_model and images.shape[1:3] != self.size:
            views["inputs"] = images
        return views

    def range_of(self, view: str) -> tuple[float, float]:
        """Black and white in the view "pixels" or "detail"."""
        return (
            (0.0, 255.0)
            if view == "detail" and self.detail == "given"
            else (self.form.black, self.form.white)
        )

    def is_one_image(self, x: Any) -> bool:
        return is_picture(x) or (self.given or self.form).fits(getattr(x, "shape", ()))

    def made_up_image(self) -> np.ndarray:
        """A fixed pattern in the form of the reference's images, as a batch of one."""
        form = self.given or self.form
        pattern = np.arange(49 * form.channels).reshape(1, 7, 7, -1) ** 2 % 251
        return pictures.conform(
            pattern.astype(np.float32) * np.float32(form.white / 255), form, self.given_bytes
        )

    def state(self) -> State:
        plain = ("own_model", "size", "channels", "detail", "given_bytes", "prepared_white")
        forms = {"given": self.given and asdict(self.given), "form": asdict(self.form)}
        return {**forms, **{key: getattr(self, key) for key in plain}}

    @classmethod
    def restore(cls, state: State, preprocess: Preprocess, prepare: Any) -> Reader:
        forms = {key: state[key] and Form(**state[key]) for key in ("given", "form")}
        return cls(preprocess, prepare=prepare, **{**state, **forms, "size": tuple(state["size"])})


def _white(x: np.ndarray) -> float:
    """The usual full scale for such values."""
    if x.dtype == np.uint8 or x.dtype.kind not in "buif":
        return 255.0
    return 1.0 if x.max() <= 1 else 65535.0 if x.max() > 300 else 255.0
