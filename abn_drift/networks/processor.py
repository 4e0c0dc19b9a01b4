"""The preprocessing that a hub model or an `OnnxModel` brings, for pixels of any depth.

A hub processor's own resizing rounds to bytes, which would lose the detail of 16-bit or float images.
So the processor is measured on test patterns, as a crop, a resize and a scale for each channel, and
those are applied to such images as floats.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..images.resize import stretch

Box = tuple[float, float, float, float]  # Left, top, right and bottom, in pixels.

# The side of the plain test images, in pixels. Only the centre of their result is read.
_PLAIN_SIDE = 64
# One of them has this many levels in its first channel, twice as many in its second, and so on.
_CHANNEL_LEVELS = 10
# A result that seems to reach past the image by more than this share of its side has been padded.
_MAX_OVERHANG = 0.05


class _ChannelScale(NamedTuple):
    """How a processor maps levels of 0-255 to the model's values. Each part has the shape (channels,).

    The result's channel `c` is `black[c] + step[c] * image[..., source[c]]`.
    """

    source: np.ndarray
    black: np.ndarray
    step: np.ndarray


class _Geometry(NamedTuple):
    """An image's `shape`, the `size` of its result, and the `box` of the image that the result shows."""

    shape: tuple[int, ...]
    size: tuple[int, int]
    box: Box


class HubProcessor:
    """An image processor of `transformers`, as an `images.spec.Processor`.

    Parameters
    ----------
    processor : transformers.BaseImageProcessor
    channels : int
        The number of channels that the model takes.
    """

    def __init__(self, processor: Any, channels: int) -> None:
        self.processor = processor
        self.channels = channels
        self._last_geometry: _Geometry | None = None

    def resized(self, images: np.ndarray) -> np.ndarray:
        """Bring images of shape (n, height, width, channels) to the model's size, on their own scale."""
        if images.shape[3] not in (1, self.channels):
            raise ValueError(
                f"Expected grey images or ones of {self.channels} channels for this model, got "
                f"{images.shape[3]} channels. Pass a preprocess_fn that picks some."
            )
        resized = np.stack([self._resized(image) for image in images])
        return resized.repeat(self.channels // resized.shape[3], axis=3)

    def normalised(self, images: np.ndarray) -> np.ndarray:
        """Bring channels-last images from a scale of 0-255 to the model's own."""
        scale = self._scale
        return images[..., scale.source] * scale.step + scale.black

    def crop(self, height: int, width: int) -> Box:
        """Return the left, top, right and bottom of what the model sees of such an image."""
        try:
            return self._geometry((height, width)).box
        except ValueError:  # The processor pads, and so keeps everything.
            return 0, 0, width, height

    def _resized(self, image: np.ndarray) -> np.ndarray:
        """Resize one image. Whole values of 0-255 go through the processor itself, as in production."""
        with np.errstate(invalid="ignore"):
            as_bytes = image.astype(np.uint8, copy=False)
        if as_bytes is image or np.array_equal(as_bytes, image):
            return self._process_to_levels(as_bytes)[..., : image.shape[2]]
        geometry = self._geometry(image.shape[:2])
        return stretch(image, geometry.size, self._resample, geometry.box)

    @property
    def _resample(self) -> int:
        return getattr(self.processor, "resample", Image.Resampling.BILINEAR)

    def _process(self, image: np.ndarray) -> np.ndarray:
        """Pass one channels-last image of bytes through the processor."""
        layout = {"input_data_format": "channels_last", "data_format": "channels_last"}
        result = self.processor([self._with_model_channels(image)], **layout)
        return np.asarray(result["pixel_values"][0], np.float32)

    def _with_model_channels(self, image: np.ndarray) -> np.ndarray:
        return image.repeat(self.channels // image.shape[2], axis=2)

    def _process_to_levels(self, image: np.ndarray) -> np.ndarray:
        """Process one image, and undo the normalisation, which leaves only the crop and the resize."""
        scale = self._scale
        return ((self._process(image) - scale.black) / scale.step)[..., np.argsort(scale.source)]

    @cached_property
    def _scale(self) -> _ChannelScale:
        """Measure the normalisation on three plain images."""

        def result_for(colour: Any) -> np.ndarray:
            plain = np.full((_PLAIN_SIDE, _PLAIN_SIDE, self.channels), colour, np.uint8)
            result = self._process(plain)
            return result[result.shape[0] // 2, result.shape[1] // 2]

        black = result_for(0)
        step = (result_for(255) - black) / 255
        numbered = _CHANNEL_LEVELS * np.arange(1, self.channels + 1)
        numbers = (result_for(numbered) - black) / step / _CHANNEL_LEVELS
        return _ChannelScale(np.rint(numbers - 1).astype(int), black, step)

    def _geometry(self, shape: tuple[int, ...]) -> _Geometry:
        """Measure the crop and the resize for images of this height and width."""
        geometry = self._last_geometry  # It is read once, since another thread may replace it.
        if geometry is None or geometry.shape != shape:
            width, left, right = self._extent(shape, axis=1)
            height, top, bottom = self._extent(shape, axis=0)
            geometry = _Geometry(shape, (height, width), (left, top, right, bottom))
            self._last_geometry = geometry
        return geometry

    def _extent(self, shape: tuple[int, ...], axis: int) -> tuple[int, float, float]:
        """Return the result's length along an axis, and where in the image it starts and ends.

        A ramp along the axis is processed. Each pixel of the result then holds the position in the
        image that it came from, and a line through those positions gives the two ends.
        """
        length = shape[axis]
        levels_per_pixel = 255 / length if length > 255 else 255 // length
        ramp = np.rint(np.indices(shape)[axis] * levels_per_pixel).astype(np.uint8)
        result = self._process_to_levels(ramp[..., None])[..., 0]
        other_axis = 1 - axis
        middle_line = result.take(result.shape[other_axis] // 2, other_axis)
        positions = middle_line / levels_per_pixel + 0.5

        count = len(positions)
        inner = slice(count // 8, count - count // 8)  # Filters bend the ramp's ends.
        slope, start = np.polyfit(np.arange(count)[inner] + 0.5, positions[inner], 1)
        ends = np.array([start, start + slope * count])
        if ends[0] < -_MAX_OVERHANG * length or ends[1] > (1 + _MAX_OVERHANG) * length:
            raise ValueError(
                "Expected whole numbers in 0-255 for a model whose processor pads images, got other "
                "values. Convert the images to 8 bits."
            )
        # The ramp is rounded to half a level, and the ends to a tenth of a pixel.
        error = 0.5 / levels_per_pixel + 0.05
        edges = (0, length)
        is_at_edge = np.abs(ends - edges) < error
        first, last = np.where(is_at_edge, edges, ends.round(1)).clip(0, length).tolist()
        return count, first, last


class TimmProcessor(HubProcessor):
    """The processor of a `timm` model, which takes only PIL images."""

    @property
    def _resample(self) -> int:
        return Image.Resampling[self.processor.data_config["interpolation"].upper()]

    def _process(self, image: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        result = self.processor([picture.convert("RGB" if self.channels == 3 else "L")])
        return result["pixel_values"][0].numpy().transpose(1, 2, 0)


class Resizer(HubProcessor):
    """The preprocessing that an `OnnxModel` describes. Saves hold its arguments by name.

    Parameters
    ----------
    size : [height, width]
        Images are stretched to this, with Pillow's bilinear filter.
    channels : int
    mean, std : list of float
        They are on a scale of 0-1, with one value or one for each channel.
    """

    def __init__(self, size: list[int], channels: int, mean: list[float], std: list[float]) -> None:
        super().__init__(None, channels)
        self.size = size
        self.mean = np.array(mean, np.float32)
        self.std = np.array(std, np.float32)

    def _process(self, image: np.ndarray) -> np.ndarray:
        image = stretch(self._with_model_channels(image), self.size)
        return (image / np.float32(255) - self.mean) / self.std
