"""Flattens whatever a user's model returns into one dictionary of arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

NamedOutputs = dict[str, np.ndarray]

# What one of torchvision's detectors returns for each image.
BOX_OUTPUTS = ("boxes", "scores", "labels")


def by_name(result: Any, convert: Callable[[Any], Any], path: str = "") -> NamedOutputs:
    """Collect the tensors in a model's result, however deeply they are nested.

    Parameters
    ----------
    result : tensor, or dictionaries, lists and tuples of tensors
        Anything else in it is left out.
    convert : callable(tensor)
        Is applied to each tensor.
    path : str
        The name of `result` within a larger one.

    Returns
    -------
    outputs : dict
        Each tensor is named by its keys or positions, joined by dots. A lone tensor is named "0". A
        list of each image's own boxes becomes the three `BOX_OUTPUTS`, padded with zeros.
    """
    if hasattr(result, "shape"):
        return {path or "0": convert(result)}
    prefix = f"{path}." if path else ""
    if _is_list_of_boxes(result):
        return {
            prefix + key: _padded([convert(image[key]) for image in result]) for key in BOX_OUTPUTS
        }
    outputs: NamedOutputs = {}
    for key, part in _as_mapping(result).items():
        outputs.update(by_name(part, convert, f"{prefix}{key}"))
    return outputs


def batched_only(outputs: NamedOutputs, n: int) -> NamedOutputs:
    """Keep the outputs that have a row for each of `n` images. Others, such as a loss, are left out."""
    return {name: output for name, output in outputs.items() if output.shape[:1] == (n,)}


def of_each_image(outputs: NamedOutputs, n: int) -> np.ndarray:
    """Split a batch's outputs into an array of `n` dictionaries, one for each image."""
    batched = batched_only(outputs, n)
    return np.array([{name: output[i] for name, output in batched.items()} for i in range(n)])


def stacked(images: Sequence[NamedOutputs]) -> NamedOutputs:
    """Undo `of_each_image`, for the images of several batches. Boxes are padded to the most in any."""
    outputs = {}
    for name, first in images[0].items():
        rows = [image[name] for image in images]
        outputs[name] = _padded(rows) if first.ndim else np.array(rows)
    return outputs


def first_tensor(output: Any) -> Any:
    """Return the first item of a layer's output if it has several, and else the output itself."""
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, (list, tuple)) and output:
        return output[0]
    return output


def _as_mapping(result: Any) -> Mapping[Any, Any]:
    if hasattr(result, "_asdict"):
        return result._asdict()
    if isinstance(result, (list, tuple)):
        return dict(enumerate(result))
    return result if isinstance(result, Mapping) else {}


def _is_list_of_boxes(result: Any) -> bool:
    if not isinstance(result, (list, tuple)) or not result:
        return False
    return all(isinstance(image, Mapping) and set(BOX_OUTPUTS) <= set(image) for image in result)


def _padded(arrays: list[np.ndarray]) -> np.ndarray:
    """Stack arrays of different lengths, with zeros after the shorter ones."""
    longest = max(map(len, arrays))
    padded = np.zeros((len(arrays), longest, *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(padded, arrays):
        row[: len(array)] = array
    return padded
