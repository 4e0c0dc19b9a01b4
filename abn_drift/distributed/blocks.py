"""Computes the signals of a Ray data set, block by block."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import ray.data

from ..images import context
from ..images.names import time_in
from ..images.times import Stamped
from ..signals.table import Signals
from ..table import Columns
from .cluster import connect
from .sharing import SharedEncoder

if TYPE_CHECKING:
    from ..cd import ABNDrift


def stream(
    detector: ABNDrift,
    dataset: ray.data.Dataset,
    *,
    column: str = "image",
    workers: int | None = None,
    gpus: float = 0,
) -> Iterator[Signals]:
    """Yield the data set's signals block by block, in its order. Ray retries a dead worker's blocks.

    Parameters
    ----------
    detector : ABNDrift
    dataset : ray.data.Dataset
        It has a row for each image, and may have the columns "label", "group" and "time".
    column : str, default "image"
        The column that holds the images, as arrays or paths.
    workers : int, optional
        How many actors each load the network once. By default Ray scales their number.
    gpus : float, default 0
        GPUs for each worker. With none, it runs on the CPU.

    Yields
    ------
    Signals
    """
    connect()
    encoder = detector._core.encoder
    batch_size = detector._core.settings.batch_size
    mapped = dataset.map_batches(
        _BlockWorker,
        fn_constructor_args=(SharedEncoder.put(encoder), gpus > 0),
        fn_args=(column, batch_size),
        batch_size=batch_size if gpus else None,  # With a GPU, Ray requires a batch size.
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
        num_gpus=gpus,
    )
    mapped.context.execution_options.preserve_order = True
    n_done = 0
    for block in mapped.iter_batches(batch_size=None):
        # An image with no name of its own is named by its index in the whole data set.
        names = [name or index for index, name in enumerate(block["name"].tolist(), n_done)]
        columns = {key: np.array(value) for key, value in block.items()}
        yield Signals({**columns, "name": np.array(names, object)}, encoder.identity)
        n_done += len(names)
    if n_done == 0:
        raise ValueError("Expected at least one image, got an empty data set.")


def signals(detector: ABNDrift, dataset: ray.data.Dataset, **options: Any) -> Signals:
    """Return all of `stream`'s signals in one table, for `predict`, `score` or `explain`."""
    return Signals.concatenate(stream(detector, dataset, **options))


def set_reference(detector: ABNDrift, dataset: ray.data.Dataset, **options: Any) -> None:
    """Make the data set the reference: a uniform sample of it, if it has over 100,000 images."""
    detector._core.set_reference(stream(detector, dataset, **options))


class _BlockWorker:
    """A Ray actor that loads the network once, and then computes the signals of blocks."""

    def __init__(self, shared: SharedEncoder, has_gpu: bool) -> None:
        self._encoder = shared.load(has_gpu)

    def __call__(self, block: Columns, column: str, batch_size: int) -> Columns:
        """Return the signals of a block. An image that has no name of its own is named ""."""
        signals = self._encoder.observe(_images_of(block, column), batch_size)
        stated = context.stated(len(signals), block.get("group"), block.get("time"))
        names = block.get("name", signals["name"])
        texts = [name if isinstance(name, str) else "" for name in names]
        return {**signals.columns, **stated, "name": np.array(texts)}


def _images_of(block: Columns, column: str) -> Any:
    """Return a block's arrays or paths as a source of images, with their times and labels."""
    if column not in block:
        raise ValueError(
            f"Expected images in a column {column!r}, got {list(block)}. Pass column=."
        )
    images: Any = block[column]
    if images.ndim == 1:
        images = images.tolist()
    # The time is read from the name, since the folders above say nothing of it.
    if "name" in block:
        names = block["name"].tolist()
        images = [Stamped.of(image, time_in(name).time) for image, name in zip(images, names)]
    if "label" in block:
        return list(zip(images, block["label"]))
    return images
