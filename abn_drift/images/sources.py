"""Every kind of image source as a stream of chunks of bounded size."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .files import detached, is_picture, name_of
from .folders import are_classes, list_folder
from .form import Form, as_array
from .labels import per_image
from .times import Stamped
from .video import Video, is_video

CHUNK_VALUES = 64_000_000


class Chunk(NamedTuple):
    """Images as an array or a list, with their labels (or None) and their names or indices."""

    images: Any
    labels: list[Any]
    names: list[Any]

    def split(self, size: int) -> list[Chunk]:
        return [
            Chunk(*(part[i : i + size] for part in self)) for i in range(0, len(self.names), size)
        ]


class Source:
    """Images that are read once, in order.

    `pictures` lists them if they are files or PIL images known in advance, `videos` the files that they
    are frames of, and `total` is their number where it is known.
    With `opaque`, the items of a list are left for the user's
    `preprocess_batch_fn` to interpret. `folders` holds each image's first subfolder, if all are in
    one; they are the `labels` if `subfolders` says so, or is "auto" and their names allow it.
    """

    def __init__(
        self, x: Any, form: Form | None = None, opaque: bool = False, subfolders: str = "auto"
    ) -> None:
        self.form, self.opaque = form, opaque and isinstance(x, list)
        indexed = hasattr(x, "__getitem__") and hasattr(x, "__len__")
        # A loader's items are batches; a list's or a data set's are images. Others must be guessed.
        self._batched = True if getattr(x, "batch_size", None) else False if indexed else None
        self.pictures: list[Any] | None = None
        self.videos: list[Any] | None = None
        self.names: list[Any] | None = None
        self.folders: list[str] | None = None
        self.labels: Any = None
        if isinstance(x, (str, os.PathLike)):
            x = self._open_path(Path(x), subfolders)
        elif is_picture(x):
            x = [x]
        if isinstance(x, (list, tuple)) and x and all(map(_is_video, x)) and not self.opaque:
            self.videos = list(x)
            x = chain.from_iterable(each if isinstance(each, Video) else Video(each) for each in x)
            self.names = self.folders = self.labels = None
            indexed = False
        if _is_array(x):
            x = as_array(x) if hasattr(x, "iloc") else x
            if form and form.fits(x.shape) and not form.fits(x.shape[1:]):
                x = as_array(x)[None]
            elif isinstance(x, np.ndarray) and x.dtype.kind in "OU" and x.ndim == 1:
                x = x.tolist()
        elif indexed and (hasattr(x, "__next__") or not hasattr(x, "__iter__")):
            # Keras's iterators would go round for ever.
            x = map(x.__getitem__, range(len(x)))
        if not (_is_array(x) and len(x.shape)) and (not isinstance(x, Iterable) or _is_array(x)):
            raise TypeError(
                "Expected images as an array, a tensor, a folder, a list, a loader or a generator, "
                f"got {type(x).__name__}."
            )
        if isinstance(x, (list, tuple)) and x and all(map(is_picture, x)) and not self.opaque:
            self.pictures = list(x)
        self.total: int | None = len(x) if _is_array(x) or self.pictures else None
        self._x: Any = x

    def _open_path(self, path: Path, subfolders: str) -> Any:
        if not path.exists():
            raise FileNotFoundError(
                f"Expected a folder or file of images, but {path} does not exist."
            )
        if path.is_dir():
            self.names = list_folder(path)
            if all("/" in name for name in self.names):
                self.folders = [name.partition("/")[0] for name in self.names]
                guess = subfolders == "auto" and are_classes(set(self.folders))
                self.labels = self.folders if guess or subfolders == "classes" else None
            return [os.path.join(path, name) for name in self.names]
        if path.suffix.lower() not in (".npy", ".npz"):
            return [path]
        images, self.labels = _load_arrays(path)
        return images

    def chunks(self, size: int) -> Iterator[Chunk]:
        """Chunks of at most `size` images, fewer if they are large."""
        done = 0
        for images, labels in self._array_runs(size) if _is_array(self._x) else self._runs(size):
            span = slice(done, done + len(images))
            if self.labels is not None:
                labels = list(self.labels[span])
            if self.names is not None:
                names = self.names[span]
            else:
                names = [_name(image, done + i) for i, image in enumerate(images)]
            yield Chunk(images, labels, names)
            done = span.stop
        if not done:
            raise ValueError(
                "Expected at least one image, got none. A generator can be read only once."
            )

    def _array_runs(self, size: int) -> Iterator[tuple[Any, list[Any]]]:
        size = _limited(size, self._x.shape[1:])
        for start in range(0, len(self._x), size):
            images = as_array(self._x[start : start + size])
            yield images, [None] * len(images)

    def _runs(self, size: int) -> Iterator[tuple[Any, list[Any]]]:
        def shape_of(item: tuple[Any, Any]) -> Any:
            return (
                None if is_picture(item[0]) else getattr(item[0], "shape", None)
            )  # NumPy's texts have one.

        for shape, group in groupby(self._items(), shape_of):
            run = iter(group)
            while first := next(run, None):
                # A video's frames are as large as arrays.
                is_frame = isinstance(getattr(first[0], "filename", None), Stamped)
                sides = (*first[0].size, 3) if is_frame else shape
                images, labels = map(
                    list, zip(first, *islice(run, _limited(size, sides or ()) - 1))
                )
                yield images if shape is None else np.stack(images), labels

    def _items(self) -> Iterator[tuple[Any, Any]]:
        """Single images with their labels, from a source of images, batches, pairs or dicts."""
        batched = None
        seen: set[int] = set()

        def kept(picture: Any) -> Any:
            """What a list holds is decoded later, in threads."""
            if not isinstance(self._x, (list, tuple)):
                return detached(picture)
            if id(picture) in seen:
                raise ValueError(
                    f"Expected separate frames, but the list holds one open file, {name_of(picture)}, "
                    "over and over. Pass the ImageSequence.Iterator itself, or a copy() of each frame."
                )
            if getattr(picture, "is_animated", False):
                seen.add(id(picture))
            return picture

        for item in self._x:
            if self.opaque:
                yield item, None
                continue
            image, label = _pair(item, bool(self._batched))
            if is_picture(image):
                yield kept(image), _labels(label, 1)[0]
                continue
            if isinstance(image, (list, tuple)) and image and is_picture(image[0]):
                yield from zip(map(kept, image), _labels(label, len(image)))
                continue
            # A copy, since cameras and loaders reuse their buffers.
            image = np.array(as_array(image))
            if batched is None:
                batched = self._is_batch(image, label)
            if not batched:
                yield image, _labels(label, 1)[0]
            elif len(image):
                yield from zip(image, _labels(label, len(image)))

    def _is_batch(self, first: np.ndarray, label: Any) -> bool:
        if self.form and (self.form.fits(first.shape) or self.form.fits(first.shape[1:])):
            return self.form.fits(first.shape[1:])
        if first.ndim != 3:
            return first.ndim > 3
        if self._batched is not None:
            return self._batched
        count, height, width = first.shape
        unmatched = label is not None and np.shape(label)[:1] != (count,)
        if unmatched or width <= 4 or count in (1, 3) or count == height != width:
            return False
        if count <= 4:
            raise ValueError(
                f"Expected to tell images from batches, but an item of shape {first.shape} could be "
                "either. Pass the shape of one image as input_shape=."
            )
        return True


def peeked(chunks: Iterator[Chunk]) -> tuple[Chunk, Iterator[Chunk]]:
    first = next(chunks)
    return first, chain([first], chunks)


def _is_video(x: Any) -> bool:
    return isinstance(x, Video) or (isinstance(x, (str, os.PathLike)) and is_video(x))


def _name(image: Any, index: int) -> Any:
    if isinstance(image, (str, os.PathLike)):
        return image if isinstance(image, Stamped) else str(image)
    name = getattr(image, "filename", None)
    return name if isinstance(name, Stamped) else index


def _is_array(x: Any) -> bool:
    return hasattr(x, "shape") and hasattr(x, "__array__")


def _limited(size: int, shape: Any) -> int:
    return max(1, min(size, CHUNK_VALUES // max(math.prod(shape), 1)))


def _pair(item: Any, collated: bool) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        return _named(item, "A dictionary")
    if isinstance(item, (list, tuple)) and 1 <= len(item) <= 3:
        image, label = item[0], item[1] if len(item) > 1 else None
        if is_picture(image):  # A pair is a tuple; a list of pictures is a batch.
            is_pair = isinstance(item, tuple) or not is_picture(label)
        else:
            rank = len(getattr(image, "shape", ()))
            alike = getattr(label, "shape", None) == getattr(image, "shape", None)
            is_pair = rank >= 2 and (isinstance(item, tuple) or collated or rank > 3 or not alike)
        if is_pair:
            return image, label
    return item, None


def _named(fields: Any, what: str) -> tuple[Any, Any]:
    images = [
        key for key in ("x", "image", "images", "img", "pixel_values", "arr_0") if key in fields
    ]
    labels = [key for key in ("y", "label", "labels") if key in fields]
    images = images or (list(fields) if len(fields) == 1 else [])
    if not images:
        raise ValueError(
            f"{what} needs its images under 'x' or 'image', and any labels under 'y' or 'label', "
            f"but has {list(fields)}. Rename them, or pass the images alone."
        )
    return fields[images[0]], fields[labels[0]] if labels else None


def _load_arrays(path: Path) -> tuple[np.ndarray, Any]:
    try:
        loaded = np.load(path, mmap_mode="r")
    except Exception as error:
        raise ValueError(
            f"Expected a NumPy file of numbers, but could not read {path}: {error}"
        ) from error
    if isinstance(loaded, np.ndarray):
        return loaded, None
    with loaded:
        images, labels = _named(loaded, str(path))
    return images, None if labels is None else per_image(
        labels, len(images), f"{path}'s y"
    ).tolist()


def _labels(targets: Any, n: int) -> list[Any]:
    """A source's targets as class labels. Masks, boxes and the like give none."""
    try:
        return (
            [None] * n
            if targets is None or isinstance(targets, Mapping)
            else per_image(targets, n, "labels").tolist()
        )
    except (ValueError, TypeError):
        return [None] * n
