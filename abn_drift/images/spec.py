"""The image spec, which says how a reference's images look and which views of them are needed."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .files import FileReader, is_picture
from .form import Form
from .pictures import Views, conform
from .preprocess import Preprocess
from .resize import WORKING_SIDE, mosaic, resize, stretch, working_size
from .transform import Transform, made_up_pixels

# Faults are simulated above the working size, so that shrinking acts on them as on real ones.
_FRAME_SIDE = 2 * WORKING_SIDE
# The side of the pattern in `made_up_image`. Saves record the network's answer to it, so it is fixed.
_MADE_UP_SIDE = 7


class Processor(Protocol):
    """A hub model's own preprocessing of batches of shape (n_images, height, width, channels).

    It has two steps, since the reference's range is known only after all images have been resized.
    """

    def resized(self, images: np.ndarray) -> np.ndarray:
        """Bring images to the model's size, and leave their values on the same scale."""

    def normalised(self, images: np.ndarray) -> np.ndarray:
        """Bring values from a scale of 0-255 to the model's own."""

    def crop(self, height: int, width: int) -> tuple[float, float, float, float]:
        """Return the left, top, right and bottom, in pixels, of what `resized` keeps of an image."""


@dataclass(frozen=True)
class ImageSpec:
    """All that is needed to read later images exactly as the reference's were read.

    The user and the model fix some fields, and `inference.infer_spec` fills in the rest. An image
    goes this way::

        source -> `given` -> `preprocess` or `transform` -> `form` -> `views` -> `network_input`

    Attributes
    ----------
    preprocess : Preprocess
        The user's functions of a batch.
    own_model : bool
        Whether the network is a user's model, which takes images at their own size.
    processor : Processor or None
        A hub model's preprocessing.
    subfolders : {"auto", "classes", "groups", "ignore"}
        What the subfolders of a folder stand for.
    given : Form or None
        The images as they come, where that is known.
    form : Form
        The images as they leave the user's functions.
    size : (height, width)
        The working size.
    channels : int
        The channels at the working size.
    detail : {"given", "form", None}
        The stage that native crops are cut from. It is None if images are within the working size.
    given_type : str
        The dtype in which the reference came.
    model_range : (black, white)
        The values that become 0 and 255 for the `processor`.
    input_size : (height, width), or ()
        The size to which any other result of the `processor` is stretched.
    transform : Transform or None
        The user's function of one picture.
    takes_files : bool
        It is False if a data set made the reference from files in a way that cannot be repeated.
    """

    preprocess: Preprocess = field(default_factory=Preprocess)
    own_model: bool = False
    processor: Processor | None = None
    subfolders: str = "auto"
    given: Form | None = None
    form: Form = Form(0, 0, 0)
    size: tuple[int, int] = (0, 0)
    channels: int = 0
    detail: str | None = None
    given_type: str = "uint8"
    model_range: tuple[float, float] = (0.0, 255.0)
    input_size: tuple[int, ...] = ()
    transform: Transform | None = None
    takes_files: bool = True

    @property
    def has_functions(self) -> bool:
        """Whether images pass through any function of the user's."""
        return self.preprocess.has_functions or self.transform is not None

    @property
    def file_reader(self) -> FileReader:
        """The reader that decodes files and PIL images. The spec of an older save may have another."""
        return FileReader()

    @property
    def checks_range_of_files(self) -> bool:
        """Whether files can be on another scale than the reference, as arrays can."""
        return True

    @property
    def takes_deep_video(self) -> bool:
        """Whether a video of over 8 bits keeps its depth. Against a reference of 8 bits, it does not."""
        return self.given_type == "uint16" or (self.given or self.form).white > 255

    @property
    def native(self) -> Form:
        """The form of the images at the finest resolution that any view sees."""
        if self.detail == "given" and self.given:
            return self.given
        return self.form

    @cached_property
    def seen(self) -> tuple[slice, slice]:
        """The rows and columns, at the working size, that reach the network and that its map covers."""
        if not self.processor:
            return slice(0, self.size[0]), slice(0, self.size[1])
        full_size = self.form.height, self.form.width
        left, top, right, bottom = self.processor.crop(*full_size)
        starts = np.floor(np.divide([top, left], full_size) * self.size).astype(int)
        stops = np.ceil(np.divide([bottom, right], full_size) * self.size).astype(int)
        return slice(starts[0], stops[0]), slice(starts[1], stops[1])

    def views(self, images: np.ndarray, frames: bool = False) -> Views:
        """Render images that have left the user's functions.

        Parameters
        ----------
        images : ndarray of shape (n_images, height, width, channels)
        frames : bool
            Whether to include the view "frame", which only simulations need.

        Returns
        -------
        dict of channels-last ndarrays
            "pixels" holds the images at the working size, and is always there. "detail" holds native
            crops of larger images. "inputs" holds what a user's model takes, where that differs from
            "pixels". "frame" holds the images at up to twice the working size.
        """
        views = {"pixels": resize(images, *self.size)}
        if self.detail == "form":
            views["detail"] = mosaic(images)
        if self.processor:
            views["inputs"] = self._resize_for(self.processor, images)
        elif self.own_model and images.shape[1:3] != self.size:
            views["inputs"] = images
        if frames:
            frame_size = working_size(self.form.height, self.form.width, _FRAME_SIDE)
            views["frame"] = resize(images, *frame_size)
        return views

    def network_input(self, views: Views) -> np.ndarray:
        """Return the channels-last batch that the network takes, normalised if it has a processor."""
        inputs = views.get("inputs", views["pixels"])
        if not self.processor:
            return inputs
        black, white = self.model_range
        return self.processor.normalised((inputs - black) * np.float32(255 / (white - black)))

    def for_function(self, pixels: np.ndarray, form: Form) -> np.ndarray:
        """Bring a decoded file to the size and layout of `form`, for a user's function of batches.

        `pixels` has shape (1, height, width, channels). It keeps its dtype, unless the reference came
        as floats.
        """
        dtype = pixels.dtype
        if self.given and np.dtype(self.given_type).kind == "f":
            dtype = np.promote_types(dtype, self.given_type)
        return conform(pixels, form, dtype)

    def range_of(self, view: str) -> tuple[float, float]:
        """Return the values of black and white in the view with this name."""
        if view == "inputs" and self.processor:
            return self.model_range
        form = self.native if view == "detail" else self.form
        return form.black, form.white

    def shown(self, pixels: np.ndarray | None) -> np.ndarray | None:
        """Prepare an image at the working size for display: within 0-1, in at most three channels."""
        if pixels is None:
            return None
        black, white = self.range_of("pixels")
        return ((pixels[..., :3] - np.float64(black)) / (white - black)).clip(0, 1)

    def is_one_image(self, x: Any) -> bool:
        """Return whether `x` is a picture, or an array with the shape of one image as they come."""
        return is_picture(x) or (self.given or self.form).fits(getattr(x, "shape", ()))

    def made_up_image(self) -> np.ndarray:
        """Return a fixed pattern in the form in which the reference came, as a batch of one."""
        form = self.given or self.form
        pattern = made_up_pixels(_MADE_UP_SIDE, _MADE_UP_SIDE, form.channels)[None]
        scaled = pattern.astype(np.float32) * np.float32(form.white / 255)
        return conform(scaled, form, self.given_type)

    def _resize_for(self, processor: Processor, images: np.ndarray) -> np.ndarray:
        """Resize a batch with a hub model's processor, and stretch the result to `input_size`."""
        inputs = processor.resized(images)
        if self.input_size and inputs.shape[1:3] != self.input_size:
            return np.stack([stretch(image, self.input_size) for image in inputs])
        return inputs
