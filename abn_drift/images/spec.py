"""The image spec: how a reference's images look, and which views of an image the signals need."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import pictures
from .files import is_picture
from .form import Form
from .pictures import Views
from .preprocess import Preprocess
from .resize import WORKING_SIDE, mosaic, resize, working_size


def network_input(views: Views) -> np.ndarray:
    return views.get("inputs", views["pixels"])


@dataclass(frozen=True)
class ImageSpec:
    """`inference.infer_spec` fills in what the model and the user leave open.

    `given` describes images as they come, where that is known, and `form` as they leave the user's
    functions. `detail` names the one of the two that native crops are taken from. `size` and
    `channels` are the working size. `prepare` is a hub model's own preprocessing.
    """

    preprocess: Preprocess = field(default_factory=Preprocess)
    own_model: bool = False
    prepare: Callable[[np.ndarray], np.ndarray] | None = None
    given: Form | None = None
    form: Form = Form(0, 0, 0)
    size: tuple[int, int] = (0, 0)
    channels: int = 0
    detail: str | None = None
    given_bytes: bool = True
    prepared_white: float = 255.0

    def views(self, images: np.ndarray, frames: bool = False) -> Views:
        """Channels-last views of images that have left the user's functions.

        "pixels" is always there, at the working size. "detail" holds native crops of larger images,
        and "inputs" what a user's model takes where that differs from "pixels". "frame", which only
        simulations need, is the image at up to twice the working size.
        """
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
        if frames:
            size = working_size(self.form.height, self.form.width, 2 * WORKING_SIDE)
            views["frame"] = resize(images, *size)
        return views

    @property
    def native(self) -> Form:
        """The images at the finest resolution that any view sees."""
        return self.given if self.detail == "given" and self.given else self.form

    def range_of(self, view: str) -> tuple[float, float]:
        """Black and white in a view."""
        if view == "detail" and self.detail == "given":
            return 0.0, 255.0
        return self.form.black, self.form.white

    def is_one_image(self, x: Any) -> bool:
        return is_picture(x) or (self.given or self.form).fits(getattr(x, "shape", ()))

    def made_up_image(self) -> np.ndarray:
        """A fixed pattern in the form of the reference's images, as a batch of one."""
        form = self.given or self.form
        pattern = np.arange(49 * form.channels).reshape(1, 7, 7, -1) ** 2 % 251
        return pictures.conform(
            pattern.astype(np.float32) * np.float32(form.white / 255), form, self.given_bytes
        )
