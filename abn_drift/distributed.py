"""Computes signals on a Ray cluster, to be tested in one place. It needs the extra `ray`."""

from __future__ import annotations

import atexit
import math
import os
import shutil
import site
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import ray.data
from ray._private import ray_constants

from .images import context
from .images.folders import SUBFOLDERS
from .images.names import time_in
from .images.sources import get_source_adapter
from .images.times import Stamped
from .overrides import overridden
from .signals.encoder import Encoder
from .signals.table import Signals
from .state import State
from .store import encoders
from .table import Columns
from .validation import require

if TYPE_CHECKING:
    from .cd import ABNDrift

__all__ = ["connect", "from_files", "set_reference", "signals", "stream"]

_BLOCK_SIZE = 512  # Images in a block, which is what Ray schedules and retries.
_RETRIES = 3  # As for Ray's own tasks.
_QUIET = {"logging_level": "ERROR", "log_to_driver": False}


class _Worker:
    """A Ray actor that computes signals. It loads the network once, and needs no alibi-detect.

    `shared_encoder` is what `_share` returned.
    """

    def __init__(self, shared_encoder: list[Any], has_gpu: bool) -> None:
        if not has_gpu:  # Ray leaves every GPU in sight, and each worker would take the first.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._device = None if has_gpu else "cpu"
        self._encoders: dict[Any, Encoder] = {}
        self.encoder = self._fetched(shared_encoder)

    def __call__(self, block: Columns, column: str, batch_size: int) -> Columns:
        """Return the signals of a block. An image that has no name of its own is named ""."""
        signals = self.encoder.observe(_images_of(block, column), batch_size)
        stated = context.stated(len(signals), block.get("group"), block.get("time"))
        names = block.get("name", signals["name"])
        texts = [name if isinstance(name, str) else "" for name in names]
        return {**signals.columns, **stated, "name": np.array(texts)}

    def observe(self, shared_encoder: list[Any], state: State, pictures: list[Any]) -> Signals:
        """Return the signals of pictures for the encoder in `state`, on the network of `shared_encoder`."""
        shared = self._fetched(shared_encoder)
        encoder = encoders.encoder_on(shared.network, state, encoders.functions_of(shared))
        return encoder.observe(pictures, len(pictures))

    def _fetched(self, shared_encoder: list[Any]) -> Encoder:
        (key,) = shared_encoder
        if key not in self._encoders:
            state, functions, model, backend = ray.get(key)
            self._encoders[key] = encoders.load_encoder(
                state, functions, model, backend, self._device
            )
        return self._encoders[key]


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


def _share(encoder: Encoder) -> list[Any]:
    """Put an encoder into Ray's object store.

    Its reference is returned in a list, which Ray passes on as it is, so only the worker fetches it.
    """
    network = encoder.network
    state = encoders.dump_encoder(encoder)
    return [ray.put((state, encoders.functions_of(encoder), network.own_model(), network.backend))]


class Workers:
    """Ray actors that compute signals for `watch`.

    There is one for each free core, which starts when a feed first needs it.
    """

    def __init__(self) -> None:
        connect()
        self._count = max(int(ray.available_resources().get("CPU", 0)), 1)
        self._actors: dict[int, Any] = {}
        self._shared: dict[int, tuple[Encoder, list[Any]]] = {}  # By the id of its network.

    def observe(self, feed: int, encoder: Encoder, pictures: list[Any]) -> Future[Signals]:
        """Start to compute the signals of pictures, on the actor that serves the feed of that number."""
        if id(encoder.network) not in self._shared:
            self._shared[id(encoder.network)] = encoder, _share(encoder)
        _, shared = self._shared[id(encoder.network)]
        index = feed % self._count
        if index not in self._actors:
            actor = ray.remote(num_cpus=1, max_restarts=-1, max_task_retries=_RETRIES)(_Worker)
            self._actors[index] = actor.remote(shared, has_gpu=False)
        state = encoders.dump_encoder(encoder, with_network=False)
        return self._actors[index].observe.remote(shared, state, pictures).future()


def connect(cpus: int | None = None) -> None:
    """Join the cluster at RAY_ADDRESS, or else start a local Ray, unless Ray is already running.

    A local Ray listens on the loopback address alone, and contacts nobody. The other functions here
    call this when they need to.
    """
    if ray.is_initialized():
        return
    if "RAY_ADDRESS" in os.environ:
        ray.init(**_QUIET)
    else:
        _start_local_ray(cpus)


def _start_local_ray(cpus: int | None) -> None:
    # Even with usage statistics off, Ray's head asks cloud providers' metadata addresses where it is
    # running, unless it finds a cluster config in its home folder. So it gets a home that has one.
    home = tempfile.mkdtemp(prefix="abn-drift-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    environment = {
        "HOME": home,
        "USERPROFILE": home,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        # A Ray that can form no cluster keeps to the loopback address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    # This process read that variable into a private constant when it imported Ray. There is no public way
    # to the same end: `ray.init` replaces a loopback address that it is given by the machine's own.
    no_cluster = {"ENABLE_RAY_CLUSTER": False}
    no_tpu = {"TPU": 0}  # With one, Ray would ask Google's metadata address about it.
    with overridden(os.environ, environment), overridden(vars(ray_constants), no_cluster):
        ray.init("local", num_cpus=cpus, resources=no_tpu, include_dashboard=False, **_QUIET)


def from_files(x: str | os.PathLike[str], subfolders: str = "auto") -> ray.data.Dataset:
    """Return a data set for a folder, a video, or a .npy or .npz file, in the order that `predict` reads it.

    For files it holds paths, which every worker must be able to open. `subfolders` is as for
    `ABNDrift`.
    """
    require(subfolders in SUBFOLDERS, f"subfolders among {SUBFOLDERS}", subfolders)
    source = get_source_adapter(os.path.abspath(x), subfolders=subfolders)
    connect()
    if source.videos:  # Each video is a block, so one worker decodes it.
        rows = [{"image": str(path)} for path in source.videos]
        return ray.data.from_items(rows, override_num_blocks=len(rows))
    if source.pictures is None:
        arrays = [np.asarray(chunk.images) for chunk in source.chunks(_BLOCK_SIZE)]
        return _dataset_of_arrays(arrays, source.labels)
    return _dataset_of_columns(
        image=[str(path) for path in source.pictures],
        name=source.names,
        label=source.labels,
        group=source.folders if subfolders == "groups" else None,
    )


def _dataset_of_arrays(blocks: list[np.ndarray], labels: Any) -> ray.data.Dataset:
    images = ray.data.from_numpy(blocks).rename_columns({"data": "image"})
    if labels is None:
        return images
    images.context.execution_options.preserve_order = True
    return images.zip(ray.data.from_items([{"label": label} for label in labels]))


def _dataset_of_columns(**columns: Any) -> ray.data.Dataset:
    """Return a data set of those columns that are not None."""
    given = {name: values for name, values in columns.items() if values is not None}
    rows = [dict(zip(given, row)) for row in zip(*given.values())]
    return ray.data.from_items(rows, override_num_blocks=math.ceil(len(rows) / _BLOCK_SIZE))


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
        `column` holds arrays or paths. Columns "label", "group" and "time" give those.
    column : str, default "image"
    workers : int, optional
        How many actors each load the network once. By default Ray scales their number.
    gpus : float, default 0
        GPUs for each worker. With none, it runs on the CPU.
    """
    connect()
    encoder = detector._core.encoder
    batch_size = detector._core.settings.batch_size
    mapped = dataset.map_batches(
        _Worker,
        fn_constructor_args=(_share(encoder), gpus > 0),
        fn_args=(column, batch_size),
        batch_size=batch_size if gpus else None,  # Ray gives a GPU no whole blocks.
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
