"""Finds the layout and the batch size in which a user's model takes images, by trying each."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..images.form import Form
from .adapters.base import ModelAdapter
from .named_outputs import batched_only
from .traces import Trace, Traces

# This bounds the memory of one forward pass, at 64 images of a classifier's usual size. A detector's
# images are twenty times as large.
_MAX_BATCH_PIXELS = 64 * 224**2
# A few images show what kind of outputs a model has, and a trace of many would need much memory.
_MAX_TRACED_IMAGES = 8
_NOISE_IMAGES = 3
# The noise's deviation, in multiples of the first image's largest value. It is meant to drive any
# unbounded output beyond 0-1. The floor keeps it strong where that image is black.
_NOISE_STRENGTH = 20
_BRIGHTNESS_FLOOR = 0.1
# An image's outputs may differ between batches by this share, which is far more than rounding.
_BATCH_TOLERANCE = 0.01


@dataclass(frozen=True)
class InputFormat:
    """The form in which a model takes a batch. Saves hold these fields by name.

    Attributes
    ----------
    height, width, channels : int
    channel_axis : {1, 3, None}
        The batch's axis of channels, or None if it has none.
    batch : int or None
        The only batch size that the model takes, as an exported one may have.
    as_list : bool
        Whether it takes a list of images, as torchvision's detectors do.
    fewest : int
        The smallest batch that it takes. That is 2 for a model that squeezes its outputs.
    """

    height: int
    width: int
    channels: int
    channel_axis: int | None
    batch: int | None = None
    as_list: bool = False
    fewest: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image, in the model's layout."""
        return self._in_layout(np.empty((0, self.height, self.width, self.channels))).shape[1:]

    def batches(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Split channels-last images into the inputs of each forward pass.

        A batch that is too small is filled up with copies, whose outputs the caller must drop.
        """
        smallest = self.batch or self.fewest
        largest = self.batch or max(_MAX_BATCH_PIXELS // (self.height * self.width), 2)
        for start in range(0, len(x), largest):
            batch = x[start : start + largest]
            if len(batch) < smallest:
                batch = _cycled(batch, smallest)
            yield self._in_layout(batch)

    def _in_layout(self, x: np.ndarray) -> np.ndarray:
        if x.shape[3] != self.channels:  # Grey images, for a colour model.
            x = x.repeat(self.channels, axis=3)
        return Form(self.height, self.width, self.channels, self.channel_axis).own_layout(x)


def find_input_format(adapter: ModelAdapter, x: np.ndarray) -> tuple[InputFormat, Traces]:
    """Return the first format in which the model accepts the images, and its trial runs in it.

    Parameters
    ----------
    adapter : ModelAdapter
    x : ndarray of shape (n, height, width, channels)
    """
    sample = _cycled(x, min(max(len(x), 2), _MAX_TRACED_IMAGES))
    deviation = _NOISE_STRENGTH * (np.abs(x[0]).max() + _BRIGHTNESS_FLOOR)
    normal = np.random.default_rng(0).normal(size=(_NOISE_IMAGES, *x.shape[1:]))
    strong_noise = deviation * normal.astype(np.float32)
    # A model may refuse values outside its usual range.
    noises = (strong_noise, strong_noise.clip(x.min(), x.max()))

    errors = []
    for candidate, noise in product(_candidates(adapter, x), noises):
        try:
            traces = Traces(
                reference=_trace(adapter, candidate, sample),
                noise=_trace(adapter, candidate, noise),
                mixed=_trace(adapter, candidate, np.vstack([x[:1], noise[:1]])),
            )
        except Exception as error:  # Frameworks share no exception for a wrong shape.
            errors.append(error)
            continue
        if adapter.is_compiled:
            _require_evaluation_mode(traces)
        takes_one = _takes_one_image(adapter, candidate, x[:1], traces.reference)
        return replace(candidate, fewest=1 if takes_one else 2), traces
    raise ValueError(
        f"Expected a model that takes the reference's images, of shape {x.shape[1:]}, but it raised: "
        f"{errors[0]}\nPass the transform or preprocess_fn that makes the model's input."
    ) from errors[0]


def _candidates(adapter: ModelAdapter, x: np.ndarray) -> Iterator[InputFormat]:
    """Yield the formats to try, starting with the one that is usual for the model's framework."""
    _, height, width, channels = x.shape
    axes = (1, 3) if adapter.channel_axis == 1 else (3, 1)
    layouts: list[tuple[int, int | None]] = [(channels, axis) for axis in axes]
    if channels == 1:
        layouts.append((1, None))
        layouts.extend((3, axis) for axis in axes)
    batch_sizes = [adapter.fixed_batch] if adapter.fixed_batch else [None, 1]
    list_options = [False, True] if adapter.may_take_list else [False]
    for batch, as_list, (model_channels, axis) in product(batch_sizes, list_options, layouts):
        yield InputFormat(height, width, model_channels, axis, batch, as_list)


def _cycled(x: np.ndarray, n: int) -> np.ndarray:
    """Take `n` images, starting again from the first when they run out."""
    return x[np.arange(n) % len(x)]


def _trace(adapter: ModelAdapter, input_format: InputFormat, x: np.ndarray) -> Trace:
    """Run one batch, and keep only the outputs that have a row for each image."""
    inputs = next(input_format.batches(x))
    n = len(inputs)
    outputs, layers = adapter.trace(inputs, input_format.as_list)
    per_image = batched_only(outputs, n)
    if outputs and not per_image:
        raise ValueError(f"its outputs have no row for each of {n} images")
    return Trace(n, per_image, layers)


def _takes_one_image(
    adapter: ModelAdapter, input_format: InputFormat, image: np.ndarray, batch: Trace
) -> bool:
    """Tell whether a batch of one image runs, and its outputs keep the axes of a larger `batch`."""
    with suppress(Exception):
        alone = _trace(adapter, input_format, image).outputs
        return all(alone[name].ndim == output.ndim for name, output in batch.outputs.items())
    return False


def _require_evaluation_mode(traces: Traces) -> None:
    """Refuse a model whose answer for an image depends on its batch, or on chance."""

    def first_answer(trace: Trace) -> np.ndarray:
        first_output = next(iter(trace.outputs.values()))
        return np.sort(first_output[0], axis=None)

    answer = first_answer(traces.reference)
    beside_noise = first_answer(traces.mixed)
    if answer.size != beside_noise.size:  # Boxes are padded to the most in their batch.
        return
    if np.abs(answer - beside_noise).sum() > _BATCH_TOLERANCE * np.abs(answer).sum():
        raise ValueError(
            "Expected a model that answers alike for an image in any batch, but this one does not: it "
            "was probably exported in training mode. Call eval() on it, and export it again."
        )
