"""One small adapter for each kind of source, and the function that picks among them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..files import is_picture
from ..folders import list_folder
from ..form import Form, as_array
from ..video import Video, is_video
from .array import ArrayAdapter, holds_objects, is_array
from .base import SourceAdapter
from .folder import FolderAdapter
from .iterable import IterableAdapter
from .numpy_file import NUMPY_SUFFIXES, load_numpy_file
from .opaque_list import OpaqueListAdapter
from .picture_list import PictureListAdapter
from .video_list import VideoListAdapter


def get_source_adapter(
    x: Any, form: Form | None = None, opaque: bool = False, subfolders: str = "auto"
) -> SourceAdapter:
    """Pick the adapter that reads `x`.

    Parameters
    ----------
    x : array, tensor, path, PIL image, Video, list, data set, loader or generator
    form : Form, optional
        The form of the expected images, which tells one image from a batch.
    opaque : bool
        Whether the items of a list are left for a user's `preprocess_batch_fn` to interpret.
    subfolders : {"auto", "classes", "groups", "ignore"}
        What the subfolders of a folder stand for.
    """
    if isinstance(x, (str, os.PathLike)):
        return _for_path(Path(x), form, subfolders)
    if opaque and isinstance(x, list):
        return OpaqueListAdapter(x)
    if is_picture(x):
        return PictureListAdapter([x])
    if isinstance(x, Video):
        return VideoListAdapter([x])
    if VideoListAdapter.can_read(x):
        return VideoListAdapter(x)
    if is_array(x):
        return _for_array(x, form)
    return _for_items(x, form)


def _for_path(path: Path, form: Form | None, subfolders: str) -> SourceAdapter:
    if not path.exists():
        raise FileNotFoundError(f"Expected a folder or file of images, but {path} does not exist.")
    if path.is_dir():
        names = list_folder(path)
        if is_video(names[0]):
            return VideoListAdapter([os.path.join(path, name) for name in names])
        return FolderAdapter(path, names, subfolders)
    if path.suffix.lower() in NUMPY_SUFFIXES:
        images, labels = load_numpy_file(path)
        adapter = _for_array(images, form)
        adapter.labels = labels
        return adapter
    if is_video(path):
        return VideoListAdapter([path])
    return PictureListAdapter([path])


def _for_array(x: Any, form: Form | None) -> SourceAdapter:
    if hasattr(x, "iloc"):  # A pandas column or table.
        x = as_array(x)
    if holds_objects(x):
        return _for_items(x.tolist(), form)
    if not len(x.shape):
        raise _not_a_source(x)
    return ArrayAdapter(x, form)


def _for_items(x: Iterable[Any], form: Form | None) -> SourceAdapter:
    if PictureListAdapter.can_read(x):
        return PictureListAdapter(x)
    if IterableAdapter.can_read(x):
        return IterableAdapter(x, form)
    raise _not_a_source(x)


def _not_a_source(x: Any) -> TypeError:
    return TypeError(
        "Expected images as an array, a tensor, a folder, a list, a loader or a generator, "
        f"got {type(x).__name__}."
    )
