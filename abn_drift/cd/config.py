"""A detector as the host wants its config, and the registration that lets the host save and load it."""

from __future__ import annotations

from functools import partial
from typing import Any

import alibi_detect.cd
from alibi_detect.saving import registry, schemas
from alibi_detect.saving._typing import VALID_DETECTORS
from alibi_detect.version import __version__ as host_version

from ..online.stream import Stream
from ..reference.detector import Detector
from ..store.config import dump
from .arguments import Resolved, Written


def register(cls: type) -> None:
    """Make a detector class known to the host's `save_detector` and `load_detector`."""
    if cls.__name__ not in VALID_DETECTORS:
        VALID_DETECTORS.append(cls.__name__)
    schemas.DETECTOR_CONFIGS[cls.__name__] = Written
    schemas.DETECTOR_CONFIGS_RESOLVED[cls.__name__] = Resolved
    setattr(alibi_detect.cd, cls.__name__, cls)


def config_of(
    name: str, detector: Detector, stream: Stream | None, version_warning: bool
) -> dict[str, Any]:
    config = dump(detector, stream)
    return {
        "name": name,
        "meta": {"version": host_version, "version_warning": version_warning},
        **config,
        "preprocess_fn": _whole(config["preprocess_fn"], host_keeps_keywords=True),
        "reg_loss_fn": _whole(config["reg_loss_fn"]),
    }


def _whole(function: Any, host_keeps_keywords: bool = False) -> Any:
    """Hide a `partial` in a plain function, unless the host is known to save all its arguments."""
    if not isinstance(function, partial):
        return function
    if host_keeps_keywords and not function.args and function.func in registry.get_all().values():
        return function
    return lambda x: function(x)
