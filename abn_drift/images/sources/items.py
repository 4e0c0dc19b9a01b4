"""Separates images from their targets, in the pairs and dictionaries that data sets yield."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..files import is_picture
from ..labels import per_image

# In order of preference. "arr_0" is what `np.savez` calls its first unnamed array.
_IMAGE_KEYS = ("x", "image", "images", "img", "pixel_values", "arr_0")
_LABEL_KEYS = ("y", "label", "labels")
_MAX_FIELDS = 3  # As in Keras's (images, targets, sample weights).


def split_item(item: Any, from_loader: bool) -> tuple[Any, Any]:
    """Split one item of a source into its image or batch, and its targets or None.

    `from_loader` says that the item comes from a data loader, which turns tuples into lists.
    """
    if isinstance(item, Mapping):
        return split_mapping(item, "A dictionary")
    if not isinstance(item, (list, tuple)) or not 1 <= len(item) <= _MAX_FIELDS:
        return item, None
    images = item[0]
    targets = item[1] if len(item) > 1 else None
    if _is_pair(images, targets, isinstance(item, tuple), from_loader):
        return images, targets
    return item, None


def split_mapping(fields: Any, what: str) -> tuple[Any, Any]:
    """Return the images in a mapping, and its targets or None. `what` names the mapping in an error."""
    image_keys = [key for key in _IMAGE_KEYS if key in fields]
    label_keys = [key for key in _LABEL_KEYS if key in fields]
    if not image_keys and len(fields) == 1:
        image_keys = list(fields)
    if not image_keys:
        raise ValueError(
            f"{what} needs its images under 'x' or 'image', and any labels under 'y' or 'label', "
            f"but has {list(fields)}. Rename them, or pass the images alone."
        )
    targets = fields[label_keys[0]] if label_keys else None
    return fields[image_keys[0]], targets


def class_labels(targets: Any, n_images: int) -> list[Any]:
    """Return a class label for each image. Masks, boxes and other such targets give Nones."""
    if targets is None or isinstance(targets, Mapping):
        return [None] * n_images
    try:
        return per_image(targets, n_images, "labels").tolist()
    except (ValueError, TypeError):
        return [None] * n_images


def _is_pair(first: Any, second: Any, is_tuple: bool, from_loader: bool) -> bool:
    """Tell images and their targets from a short list of images, or of one image's rows."""
    if is_picture(first):
        return is_tuple or not is_picture(second)
    shape = getattr(first, "shape", ())
    if len(shape) < 2:
        return False
    if is_tuple or from_loader:
        return True
    first_is_batch = len(shape) > 3
    return first_is_batch or getattr(second, "shape", None) != shape
