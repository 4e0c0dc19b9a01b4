"""Reads a request's action and its images, and refuses what is malformed or too large."""

from __future__ import annotations

import base64
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from mlserver.codecs.numpy import to_dtype
from mlserver.types import InferenceRequest, RequestInput

from ..images.files import count_values
from ..images.held import EncodedPicture
from .settings import RuntimeSettings

_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89PNG": ".png"}  # By the bytes that such a file starts with.
_IN_MEMORY = "<request>"  # It stands for the folder in the names of files that are never written.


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
    payload: InferenceRequest, limits: RuntimeSettings, folder_prefix: str | None = None
) -> Iterator[np.ndarray | list[EncodedPicture] | list[Path]]:
    """Give the request's one tensor as an array, or as image files that last until the block ends.

    A `ValueError` within the block is raised again with each file named by its index.

    Parameters
    ----------
    payload : InferenceRequest
    limits : RuntimeSettings
    folder_prefix : str, optional
        By default, files stay in memory. With a prefix, they are written to a temporary folder whose name
        starts with it, and are given as paths. That is for a user's function that opens them itself.
    """
    if len(payload.inputs) != 1:
        raise ValueError(f"Expected one input, a batch of images, got {len(payload.inputs)}.")
    (tensor,) = payload.inputs
    if tensor.datatype != "BYTES":
        yield _decode_array(tensor, limits)
        return
    with _naming_by_index(_IN_MEMORY):
        files = _read_files(tensor, limits)
        if folder_prefix is None:
            yield files
            return
    with tempfile.TemporaryDirectory(prefix=folder_prefix) as folder, _naming_by_index(folder):
        yield [_write_file(file, Path(folder)) for file in files]


def remove_leftovers(folder_prefix: str) -> None:
    """Remove the temporary folders with this prefix, which a server leaves if it is killed in a request."""
    for folder in Path(tempfile.gettempdir()).glob(f"{folder_prefix}*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _naming_by_index(folder: str) -> Iterator[None]:
    """Replace the paths of the files in a folder, which mean nothing to a client, in any `ValueError`."""
    try:
        yield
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


def _read_files(tensor: RequestInput, limits: RuntimeSettings) -> list[EncodedPicture]:
    """Return a BYTES tensor's files, still encoded. Only their headers are read, to check the limits."""
    items = np.array(tensor.data.root, object).ravel()
    shape = list(tensor.shape)
    if not len(items) or shape not in ([len(items)], [len(items), 1]):
        raise ValueError(
            f"Expected BYTES of shape [n] with n files, at least one, got {len(items):,} for shape "
            f"{shape}."
        )
    _check_size(len(items), 0, limits, f"{len(items):,} files")
    files = []
    n_values = 0
    for index, item in enumerate(items):
        data, suffix = _decode_file(item, index)
        file = EncodedPicture(os.path.join(_IN_MEMORY, f"{index}{suffix}"), data)
        n_values += count_values(file)
        _check_size(len(items), n_values, limits, f"{n_values:,} values by image {index}")
        files.append(file)
    return files


def _write_file(file: EncodedPicture, folder: Path) -> Path:
    path = folder / Path(file.filename).name
    path.write_bytes(file.data)
    return path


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
    """Raise a `ValueError` if a request is over the limits. `got` describes it in the message."""
    if n_images > limits.max_images or n_values > limits.max_values:
        raise ValueError(
            f"Expected at most {limits.max_images:,} images and {limits.max_values:,} values in a "
            f"request, got {got}. Split it."
        )
