"""Joins a Ray cluster, or starts a local Ray that keeps off the network."""

from __future__ import annotations

import atexit
import os
import shutil
import site
import tempfile
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from pathlib import Path

import ray

from ..overrides import overridden

_QUIET = {"logging_level": "ERROR", "log_to_driver": False}


def connect(cpus: int | None = None) -> None:
    """Join the cluster at RAY_ADDRESS, or else start a local Ray, unless Ray is already running.

    A local Ray listens on the loopback address alone, and contacts nobody. The other functions here
    call this when they need to.

    Parameters
    ----------
    cpus : int, optional
        The number of cores that a local Ray may use. The default is all of them.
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
    no_tpu = {"TPU": 0}  # With one, Ray would ask Google's metadata address about it.
    with overridden(os.environ, environment), _clusters_disabled():
        ray.init("local", num_cpus=cpus, resources=no_tpu, include_dashboard=False, **_QUIET)


def _clusters_disabled() -> AbstractContextManager[None]:
    """Return a context in which this process, too, acts on RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0.

    It read that variable into a private constant when it imported Ray. There is no public way to the
    same end: `ray.init` replaces a loopback address that it is given by the machine's own. So a Ray
    that lacks the constant is refused, since it might listen on the network.
    """
    with suppress(ImportError):
        constants = vars(import_module("ray._private.ray_constants"))
        if "ENABLE_RAY_CLUSTER" in constants:
            return overridden(constants, {"ENABLE_RAY_CLUSTER": False})
    raise ValueError(
        f"Expected a Ray that can be kept to the loopback address, got version {ray.__version__}. "
        "Start Ray yourself, and set RAY_ADDRESS or call ray.init() first."
    )
