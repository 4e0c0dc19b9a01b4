"""The user's `transform`, which turns one PIL image into their model's input."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from ..pickling import reduced
from .files import content_of, name_of
from .form import MAX_COLOUR_CHANNELS, Form, as_pixels, as_type
from .held import EncodedPicture
from .resize import stretch

# The files that each library's folder data set reads by itself.
_DATASET_SUFFIXES = {
    "keras": (".bmp", ".gif", ".jpeg", ".jpg", ".png"),
    "pillow": (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
# How often a transform is run to see whether it is random. A random flip passes once in 2,048.
_N_TRIALS = 12
# Standardised images stay below this, so positive values that pass it are on a scale of 0-255.
_MAX_STANDARDISED = 16


@dataclass(frozen=True)
class Transform:
    """A function of one picture, with the way in which pictures must reach it.

    Attributes
    ----------
    function : callable or None
        Takes a PIL image and returns an image, as an array, a tensor or a PIL image. None stands for
        what a Keras data set does, which is only to resize and rescale.
    decoder : {"own", "pillow", "keras"}
        Who decodes files. Where the reference came from a data set, they must be decoded as it
        decoded them, since a difference of one grey level can be detected as drift.
    channels : int
        The channels with which pictures reach `function`.
    size : (height, width), or ()
        A result of another size is stretched to this. `fitted` sets it.
    rescaling : (factor, offset)
        Applied after resizing, where `function` is None.
    """

    function: Callable[[Image.Image], Any] | None
    decoder: str = "own"
    channels: int = 3
    size: tuple[int, ...] = ()
    rescaling: tuple[float, float] = (1.0, 0.0)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(Transform, *(getattr(self, field.name) for field in fields(self)))

    def __call__(self, pixels: np.ndarray, picture: Any = None) -> np.ndarray:
        """Transform one image.

        Parameters
        ----------
        pixels : ndarray of shape (height, width, channels)
        picture : path or PIL image, optional
            Where the pixels came from. A file that the data set's decoder knows is decoded again.

        Returns
        -------
        ndarray of shape (new_height, new_width, new_channels)
        """
        data = content_of(picture) if self._is_for_dataset_decoder(picture) else None
        if self.function is None:
            return self._as_keras_reads(pixels, data)
        result = _as_one_image(self.function(self._pil_image(pixels, data)))
        return stretch(result, self.size) if self.size else result

    def takes(self, images: Any) -> bool:
        """Return whether a batch is as a camera gives it, and so has yet to be transformed.

        A batch of integers with its channels last always is. A batch of floats, or one with its channels
        first, is untransformed only if its values lie on a scale of 0-255 and the transform's own results
        do not. If the reference came transformed, such a batch means a broken pipeline. It is then left as
        it is, to be found as drift.
        """
        if not isinstance(images, np.ndarray):
            return False
        if images.ndim not in (3, 4) or images.dtype.kind not in "uif":
            return False
        if images.dtype.kind != "f" and Form.of(images).channel_axis != 1:
            return True
        if self.decoder != "own":
            return False
        return _is_on_byte_scale(images) and not self._keeps_byte_scale

    def fitted(self, pixels: np.ndarray, form: Form | None = None) -> Transform:
        """Try the function on an image, and return the transform with its `channels` and `size` set.

        Parameters
        ----------
        pixels : ndarray of shape (height, width, channels)
        form : Form, optional
            The form that the result must have.

        Raises
        ------
        ValueError
            If the function is random, or works with none of the channels that are tried.
        """
        candidates = [3, 1] if form else [pixels.shape[2], 3]
        problems = []
        for channels in dict.fromkeys(candidates):
            candidate = replace(self, channels=channels)
            try:
                first, *repeats = (candidate(pixels[..., :channels]) for _ in range(_N_TRIALS))
            except Exception as error:  # The user's code may raise anything.
                problems.append(f"raised {error!r}")
                continue
            if not all(np.array_equal(first, repeat) for repeat in repeats):
                raise ValueError(
                    "Expected a transform that gives one result for an image, but this one is random. "
                    "Pass the one that you evaluate with, without augmentation."
                )
            if form is None or first.shape == form.shape:
                return replace(candidate, size=first.shape[:2])
            problems.append(f"gave {first.shape}, where the reference has {form.shape}")
        raise ValueError(
            "Expected transform= to take one PIL image and give the model's input for it, but it "
            f"{problems[0]}. For a function of whole batches of arrays, pass preprocess_fn=."
        )

    @cached_property
    def _keeps_byte_scale(self) -> bool:
        """Whether the function's results lie on a scale of 0-255. If it cannot be tried, they may."""
        grey = made_up_pixels(64, 64)[..., :1]
        try:
            return _is_on_byte_scale(self.fitted(grey)(grey))
        except ValueError:
            return True

    def _is_for_dataset_decoder(self, picture: Any) -> bool:
        """Return whether a picture is a file that the reference's data set would decode by itself."""
        if not isinstance(picture, (str, os.PathLike, EncodedPicture)):
            return False
        return name_of(picture).lower().endswith(_DATASET_SUFFIXES.get(self.decoder, ()))

    def _pil_image(self, pixels: np.ndarray, data: bytes | None) -> Image.Image:
        """Open a file's bytes as torchvision does, or convert the pixels if `data` is None."""
        if data is not None:
            with Image.open(io.BytesIO(data)) as file:
                return file.convert("RGB" if self.channels == 3 else "L")
        image = _as_pil_image(pixels)
        if image.mode == "L" and self.channels == 3:
            return image.convert("RGB")
        return image

    def _as_keras_reads(self, pixels: np.ndarray, data: bytes | None) -> np.ndarray:
        """Resize and rescale an image as a Keras data set does, decoding its file's `data` if given."""
        import tensorflow as tf

        if data is not None:
            pixels = tf.image.decode_image(data, self.channels, expand_animations=False)
        factor, offset = self.rescaling
        return tf.image.resize(pixels, self.size).numpy() * factor + offset


def made_up_pixels(height: int, width: int, channels: int = 3) -> np.ndarray:
    """Return a fixed, irregular pattern of bytes, of shape (height, width, channels).

    Saves record a model's answer to it, so it must not change.
    """
    counting = np.arange(height * width * channels, dtype=np.int64)
    return (counting.reshape(height, width, channels) ** 2 % 251).astype(np.uint8)


def as_pil_images(images: np.ndarray) -> list[Image.Image]:
    """Convert a batch that a transform `takes`. Values within 0-255 become bytes, unless uint16."""
    images = Form.of(images).channels_last(images)
    if images.dtype != np.uint16 and _fits_in_bytes(images):
        images = as_type(images, np.uint8)
    return [_as_pil_image(image) for image in images]


def _fits_in_bytes(x: np.ndarray) -> bool:
    return bool(x.min() >= 0 and x.max() <= 255)


def _is_on_byte_scale(x: np.ndarray) -> bool:
    return bool(x.min() >= 0 and _MAX_STANDARDISED < x.max() <= 255)


def _as_pil_image(pixels: np.ndarray) -> Image.Image:
    channels = pixels.shape[2]
    if channels == 1:
        pixels = pixels[..., 0]
    elif pixels.dtype != np.uint8 or channels > MAX_COLOUR_CHANNELS:
        raise ValueError(
            f"Expected images that Pillow can hold, for transform=, got {channels} channels of "
            f"{pixels.dtype}. Convert them to uint8, or pass a preprocess_fn instead."
        )
    return Image.fromarray(pixels.astype(np.int32) if pixels.dtype == np.int64 else pixels)


def _as_one_image(result: Any) -> np.ndarray:
    """Convert whatever a transform returned to shape (height, width, channels)."""
    if isinstance(result, Mapping):  # As the processors of `transformers` give it.
        result = result["pixel_values"][0]
    pixels = as_pixels(result)
    is_batch_of_one = pixels.ndim == 4 and len(pixels) == 1
    batch = pixels if is_batch_of_one else pixels[None]
    return Form.of(batch).channels_last(batch)[0]
