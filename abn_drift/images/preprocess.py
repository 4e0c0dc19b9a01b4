"""The user's `preprocess_fn` and `preprocess_batch_fn`, with alibi-detect's meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..pickling import reduced
from .form import as_array, as_pixels

BATCH_ADVICE = (
    "It is called on batches of arrays. For a function of one PIL image, pass transform=."
)


class Preprocess(NamedTuple):
    """The user's two functions of a batch, which are applied in this order.

    Attributes
    ----------
    function : callable or None
        The `preprocess_fn`. It returns either images for the network, or one vector for each image.
        Vectors are tested as signals of their own, and the network gets the images unchanged.
    batch_function : callable or None
        The `preprocess_batch_fn`, which returns images for the network.
    """

    function: Callable[..., Any] | None = None
    batch_function: Callable[..., Any] | None = None

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return reduced(Preprocess, *self)

    @property
    def has_functions(self) -> bool:
        """Whether the user gave either function."""
        return any(self)

    def __call__(self, images: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Apply the functions to an array or a list of n_images images.

        Returns
        -------
        images : uint8 or float32 ndarray of shape (n_images, ...)
            The images for the network.
        vectors : float32 ndarray of shape (n_images, n_features), or None
            The result of `function`, if it gives vectors.
        """
        n_images = len(images)
        vectors = None
        if self.function:
            # While the copy has a name, NumPy refuses `image.resize(size)`, which is meant for PIL.
            copy = self._copy_for_function(images)
            result = self.function(copy)
            _check_length(result, n_images, "preprocess_fn")
            is_for_batch_function = isinstance(result, list) and self.batch_function is not None
            if is_for_batch_function or _are_images(result):
                images = result
            else:
                vectors = as_pixels(result).reshape(n_images, -1).astype(np.float32)
        if self.batch_function:
            images = self.batch_function(images)
            _check_length(images, n_images, "preprocess_batch_fn")
        return as_pixels(images), vectors

    def _copy_for_function(self, images: Any) -> Any:
        """Copy the images, so that a function that works in place leaves the caller's as they are."""
        # A partial of alibi-detect's `preprocess_drift` holds a model, which needs floats.
        holds_model = "model" in getattr(self.function, "keywords", ())
        if holds_model and isinstance(images, np.ndarray):
            return images.astype(np.float32)
        return images.copy()


def _are_images(result: Any) -> bool:
    """Tell images from vectors, which have at most one axis that is longer than 1."""
    long_axes = [length for length in as_array(result).shape[1:] if length > 1]
    return len(long_axes) >= 2


def _check_length(result: Any, n_images: int, name: str) -> None:
    if not hasattr(result, "__len__") or len(result) != n_images:
        raise ValueError(
            f"Expected {name} to return one image or vector for each of {n_images} images, got "
            f"{getattr(result, 'shape', type(result).__name__)}. {BATCH_ADVICE}"
        )
