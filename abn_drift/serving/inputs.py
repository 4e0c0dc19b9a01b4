"""Reads a request's action and its images, and refuses what is malformed or too large."""

from __future__ import annotations

import base64
import math
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from mlserver.codecs.numpy import to_dtype
from mlserver.types import InferenceRequest, RequestInput

from ..images.files import count_values
from .settings import RuntimeSettings

_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89PNG": ".png"}  # By the bytes that such a file starts with.


def action_of(payload: InferenceRequest, settings: RuntimeSettings) -> str | None:
    """Return the request's action, "reset" or "accept", if it has one that the settings allow."""
    action = getattr(payload.parameters, "action", None)
    if action not in (None, "reset", "accept"):
        raise ValueError(f"Expected the action 'reset' or 'accept', or none, got {action!r}.")
    if action and not getattr(settings, f"allow_{action}"):
        raise ValueError(
            f"Expected no action, got {action!r}, which is off because MLServer has no authentication. "
            f"To enable it, set allow_{action} to true in the model's extra settings."
        )
    return action


@contextmanager
def images_of(
    payload: InferenceRequest, limits: RuntimeSettings
) -> Iterator[np.ndarray | list[Path]]:
    """Give the request's one tensor as an array, or as files that last until the block ends.

    They are real files, since a data set's decoder or a user's function may open them itself. Errors
    name them by their index.
    """
    if len(payload.inputs) != 1:
        raise ValueError(f"Expected one input, a batch of images, got {len(payload.inputs)}.")
    (tensor,) = payload.inputs
    if tensor.datatype != "BYTES":
        yield _decode_array(tensor, limits)
        return
    with tempfile.TemporaryDirectory(prefix="abn-drift-") as folder:
        try:
            yield _write_files(tensor, limits, Path(folder))
        except ValueError as error:
            path = rf"(?:image )?{re.escape(folder + os.sep)}(\d+)\.\w+"
            raise ValueError(re.sub(path, r"image \1", str(error))) from error


def _decode_array(tensor: RequestInput, limits: RuntimeSettings) -> np.ndarray:
    """Return a numeric tensor's images. MLServer's own codec would wrap 300 round to 44 in UINT8."""
    shape = tensor.shape
    dtype = to_dtype(tensor)
    is_batch = len(shape) in (3, 4) and min(shape) >= 1
    if not is_batch or dtype.kind not in "buif":
        raise ValueError(
            f"Expected a numeric batch of shape [n, height, width(, channels)], or BYTES of shape [n], "
            f"got {tensor.datatype} of shape {shape}."
        )
    _check_size(shape[0], math.prod(shape), limits, f"shape {shape}")
    values = np.asarray(tensor.data.root, dtype=np.float64)
    if values.size != math.prod(shape):
        raise ValueError(
            f"Expected {math.prod(shape):,} values for shape {shape}, got {values.size:,}."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        images = values.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(images, values):
        raise ValueError(
            f"Expected values that {tensor.datatype} can hold, got NaN or others that it cannot."
        )
    return images.reshape(shape)


def _write_files(tensor: RequestInput, limits: RuntimeSettings, folder: Path) -> list[Path]:
    """Write a BYTES tensor's files into `folder`. Only their headers are read, to check the limits."""
    items = np.array(tensor.data.root, object).ravel()
    shape = list(tensor.shape)
    if not len(items) or shape not in ([len(items)], [len(items), 1]):
        raise ValueError(
            f"Expected BYTES of shape [n] with n files, at least one, got {len(items):,} for shape "
            f"{shape}."
        )
    _check_size(len(items), 0, limits, f"{len(items):,} files")
    paths = []
    n_values = 0
    for index, item in enumerate(items):
        data, suffix = _decode_file(item, index)
        path = folder / f"{index}{suffix}"
        path.write_bytes(data)
        n_values += count_values(path)
        _check_size(len(items), n_values, limits, f"{n_values:,} values by image {index}")
        paths.append(path)
    return paths


def _decode_file(item: Any, index: int) -> tuple[bytes, str]:
    """Return the bytes of a JPEG or PNG that came raw or in base64, and its suffix."""
    data = item.encode(errors="replace") if isinstance(item, str) else item
    if isinstance(data, bytes):
        if not data.startswith(tuple(_SUFFIXES)):
            with suppress(ValueError):
                data = base64.b64decode(b"".join(data.split()), validate=True)
        for start, suffix in _SUFFIXES.items():
            if data.startswith(start):
                return data, suffix
    raise ValueError(
        f"Expected a JPEG or PNG file, but image {index} is neither. Send each file's content: in "
        "base64 over REST, or as it is over gRPC."
    )


def _check_size(n_images: int, n_values: int, limits: RuntimeSettings, got: str) -> None:
    if n_images > limits.max_images or n_values > limits.max_values:
        raise ValueError(
            f"Expected at most {limits.max_images:,} images and {limits.max_values:,} values in a "
            f"request, got {got}. Split it."
        )
