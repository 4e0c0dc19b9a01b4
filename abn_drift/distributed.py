"""Computes signals on a Ray cluster, to be tested in one place. It needs the extra `ray`."""

from __future__ import annotations

import atexit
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
from .images.sources import get_source_adapter
from .images.times import Stamped, from_path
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

_BLOCK = 512
_RETRIES = 3  # As for Ray's own tasks.


class _Worker:
    """Holds the network for as long as the actor lives. It needs no alibi-detect."""

    def __init__(self, parts: list[Any], has_gpu: bool) -> None:
        if not has_gpu:  # Ray leaves every GPU in sight, and each worker would take the first.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        state, self.functions, model, backend = ray.get(parts[0])
        device = None if has_gpu else "cpu"
        self.encoder = encoders.load_encoder(state, self.functions, model, backend, device)

    def __call__(self, block: Columns, column: str, batch_size: int) -> Columns:
        if column not in block:
            raise ValueError(
                f"Expected images in a column {column!r}, got {list(block)}. Pass column=."
            )
        images: Any = block[column]
        if images.ndim == 1:
            images = images.tolist()
        if "name" in block:  # The folders above a file's own say nothing of its time.
            images = list(map(Stamped.of, images, map(from_path, block["name"].tolist())))
        labelled = list(zip(images, block["label"])) if "label" in block else images
        signals = self.encoder.observe(labelled, batch_size)
        stated = context.stated(len(signals), block.get("group"), block.get("time"))
        names = [str(name) * isinstance(name, str) for name in block.get("name", signals["name"])]
        return {**signals.columns, **stated, "name": np.array(names)}

    def observe(self, state: State, pictures: list[Any]) -> Signals:
        """For another feed's encoder on the same network."""
        encoder = encoders.encoder_on(self.encoder.network, state, self.functions)
        return encoder.observe(pictures, len(pictures))


def _parts(encoder: Encoder) -> list[Any]:
    """In a list, so that only the worker fetches them."""
    network, functions = encoder.network, encoders.functions_of(encoder)
    return [
        ray.put((encoders.dump_encoder(encoder), functions, network.own_model(), network.backend))
    ]


class Workers:
    """For `watch`: one for each free core, started when a feed first needs it. The feeds share a network."""

    def __init__(self) -> None:
        connect()
        self._count = max(int(ray.available_resources().get("CPU", 0)), 1)
        self._actors: dict[int, Any] = {}

    def observe(self, feed: int, encoder: Encoder, pictures: list[Any]) -> Future[Signals]:
        place = feed % self._count
        if place not in self._actors:
            actor = ray.remote(num_cpus=1, max_restarts=-1, max_task_retries=_RETRIES)(_Worker)
            self._actors[place] = actor.remote(_parts(encoder), False)
        state = encoders.dump_encoder(encoder, with_network=False)
        return self._actors[place].observe.remote(state, pictures).future()


def connect(cpus: int | None = None) -> None:
    """Join the cluster at RAY_ADDRESS, or else start a local Ray, unless Ray is already running.

    A local Ray listens on the loopback address alone, and contacts nobody. The other functions here
    call this when they need to.
    """
    if ray.is_initialized():
        return
    quiet = {"logging_level": "ERROR", "log_to_driver": False}
    if "RAY_ADDRESS" in os.environ:
        ray.init(**quiet)
        return
    # Even with usage statistics off, Ray's head asks cloud providers' metadata addresses where it is
    # running, unless it finds a cluster config in its home folder. So it is lent a home with one.
    home = tempfile.mkdtemp(prefix="abn-drift-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    lent = {"HOME": home, "USERPROFILE": home, "PYTHONUSERBASE": site.getuserbase()}
    # A Ray that can form no cluster keeps to the loopback address. This process has read the variable
    # already, and the others will. With a TPU, Ray would ask Google's metadata address about it.
    alone = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        overridden(os.environ, {**lent, **alone}),
        overridden(vars(ray_constants), {"ENABLE_RAY_CLUSTER": False}),
    ):
        ray.init("local", num_cpus=cpus, resources={"TPU": 0}, include_dashboard=False, **quiet)


def from_files(x: str | os.PathLike[str], subfolders: str = "auto") -> ray.data.Dataset:
    """A data set for a folder, a video, or a .npy or .npz file, in the order that `predict` reads it.

    For files it holds paths, which every worker must be able to open. `subfolders` is as for
    `ABNDrift`.
    """
    require(subfolders in SUBFOLDERS, f"subfolders among {SUBFOLDERS}", subfolders)
    source = get_source_adapter(os.path.abspath(x), subfolders=subfolders)
    connect()
    if source.videos:  # Each is one worker's.
        rows = [{"image": str(path)} for path in source.videos]
        return ray.data.from_items(rows, override_num_blocks=len(rows))
    if source.pictures is None:
        arrays = [np.asarray(chunk.images) for chunk in source.chunks(_BLOCK)]
        images = ray.data.from_numpy(arrays).rename_columns({"data": "image"})
        if source.labels is None:
            return images
        images.context.execution_options.preserve_order = True
        return images.zip(ray.data.from_items([{"label": label} for label in source.labels]))
    columns = {
        "image": list(map(str, source.pictures)),
        "name": source.names,
        "label": source.labels,
        "group": source.folders if subfolders == "groups" else None,
    }
    given = {name: values for name, values in columns.items() if values is not None}
    rows = [dict(zip(given, row)) for row in zip(*given.values())]
    return ray.data.from_items(rows, override_num_blocks=-(-len(rows) // _BLOCK))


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
    encoder, batch_size = detector._core.encoder, detector._core.settings.batch_size
    mapped = dataset.map_batches(
        _Worker,
        fn_constructor_args=(_parts(encoder), gpus > 0),
        fn_args=(column, batch_size),
        batch_size=batch_size if gpus else None,  # Ray gives a GPU no whole blocks.
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
        num_gpus=gpus,
    )
    mapped.context.execution_options.preserve_order = True
    done = 0
    for block in mapped.iter_batches(batch_size=None):
        names = np.array([name or i for i, name in enumerate(block["name"].tolist(), done)], object)
        columns = {key: np.array(value) for key, value in block.items()}
        yield Signals({**columns, "name": names}, encoder.identity)
        done += len(names)
    if not done:
        raise ValueError("Expected at least one image, got an empty data set.")


def signals(detector: ABNDrift, dataset: ray.data.Dataset, **options: Any) -> Signals:
    """All of `stream`'s signals, for `predict`, `score` or `explain`."""
    return Signals.concatenate(stream(detector, dataset, **options))


def set_reference(detector: ABNDrift, dataset: ray.data.Dataset, **options: Any) -> None:
    """Make the data set the reference: a uniform sample of it, if it has over 100,000 images."""
    detector._core.set_reference(stream(detector, dataset, **options))
