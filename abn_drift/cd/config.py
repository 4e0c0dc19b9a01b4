"""A detector as an alibi-detect config, and the registration that lets the host save and load it.

The host writes only fields that it knows by name, so three of them carry other things:
`x_ref` the reference's signals, `c_ref` all that is fitted, and `reg_loss_fn` the
`preprocess_batch_fn`. docs/saving.md describes the format.
"""

from __future__ import annotations

import hashlib
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Optional

import alibi_detect.cd
import numpy as np
from alibi_detect.saving import registry, schemas
from alibi_detect.saving._typing import VALID_DETECTORS
from alibi_detect.version import __version__ as host_version

from ..cautions import caution
from ..explain.causes import Causes
from ..networks import backends
from ..networks.network import Watched
from ..signals.monitor import Monitor
from ..state import State, pack, unpack
from .base import BaseABNDrift
from .fitting import Fitted, as_preprocess
from .options import Settings

FORMAT = 1
_EDITABLE = ("p_val", "min_distance", "update_x_ref", "batch_size", "verbose")


class _Schema(schemas.CustomBaseModel):
    """`framework` is not named `backend`, for which the host demands that it is installed."""

    name: str
    meta: Optional[schemas.MetaData] = None  # noqa: UP045
    format: int
    digest: str
    framework: str
    p_val: float
    min_distance: float
    update_x_ref: Optional[dict] = None  # noqa: UP045
    batch_size: int
    verbose: int
    input_shape: Any = None
    x_ref: Any
    c_ref: Any
    preprocess_fn: Any = None
    reg_loss_fn: Any = None
    model: Any = None

    class Config:
        extra = "ignore"  # So that a later format meets the version check, not a list of fields.


class _WrittenSchema(_Schema):
    preprocess_fn: Optional[schemas.PreprocessConfig] = None  # noqa: UP045
    model: Optional[schemas.ModelConfig] = None  # noqa: UP045


def register(cls: type) -> None:
    """Make a detector class known to the host's `save_detector` and `load_detector`."""
    if cls.__name__ not in VALID_DETECTORS:
        VALID_DETECTORS.append(cls.__name__)
    schemas.DETECTOR_CONFIGS[cls.__name__] = _WrittenSchema
    schemas.DETECTOR_CONFIGS_RESOLVED[cls.__name__] = _Schema
    setattr(alibi_detect.cd, cls.__name__, cls)


def write_config(name: str, detector: BaseABNDrift, own: State) -> dict[str, Any]:
    extractor, settings = detector.monitor.extractor, detector.settings
    network, preprocess = extractor.network, extractor.spec.preprocess
    model = network.own_model
    if isinstance(network, Watched):
        network.probe.check_savable()
    state = detector.monitor.state()
    x_ref = pack(state.pop("reference"))
    c_ref = pack(
        {
            "monitor": state,
            "causes": asdict(detector.causes),
            "canary": extractor.canary() if model is not None or preprocess.function else None,
            "seed": settings.seed,
            "device": settings.device and str(settings.device),
            "data_type": settings.data_type,
            "own": own,
        }
    )
    return {
        "name": name,
        "meta": {
            "version": host_version,
            "version_warning": detector.meta.get("version_warning", False),
        },
        "format": FORMAT,
        "digest": _digest(x_ref, c_ref),
        "framework": detector.backend,
        **{
            key: value
            for key, value in asdict(replace(settings, device=None)).items()
            if key in _EDITABLE
        },
        "input_shape": extractor.spec.given and list(extractor.spec.given.shape),
        "x_ref": x_ref,
        "c_ref": c_ref,
        "preprocess_fn": _whole(preprocess.function, host_keeps_keywords=True),
        "reg_loss_fn": _whole(preprocess.batch_function),
        "model": model,
    }


def _whole(function: Any, host_keeps_keywords: bool = False) -> Any:
    """Hide a `partial` in a plain function, unless the host is known to save all its arguments."""
    if not isinstance(function, partial):
        return function
    if host_keeps_keywords and not function.args and function.func in registry.get_all().values():
        return function
    return lambda x: function(x)


def read_config(config: dict[str, Any]) -> tuple[BaseABNDrift, State]:
    """The detector inside, and the front class's own state."""
    if config["format"] != FORMAT:
        raise ValueError(
            f"Expected a detector saved in format {FORMAT}, got format {config['format']}. Upgrade abn-drift."
        )
    arrays = config["x_ref"], config["c_ref"]
    if not all(isinstance(a, np.ndarray) for a in arrays) or _digest(*arrays) != config["digest"]:
        raise ValueError(
            "Expected x_ref.npy, c_ref.npy and config.toml from one whole save, but they do not match "
            "its digest: the save is torn or mixed. Restore the folder, or save the detector again."
        )
    reference, state = map(unpack, arrays)
    built_in = "architecture" in state["monitor"]["extractor"]["network"]
    absent = config["framework"] not in backends.installed()
    backend = backends.choose(None if built_in and absent else config["framework"])
    settings = Settings(
        **{key: config[key] for key in _EDITABLE},
        seed=state["seed"],
        device=_available(state["device"], backend),
        data_type=state["data_type"],
    )
    preprocess = as_preprocess(config["preprocess_fn"], config["reg_loss_fn"])
    monitor = Monitor.restore(
        {**state["monitor"], "reference": reference},
        preprocess,
        config["model"],
        backend,
        settings.device,
    )
    if state["canary"] is not None:
        monitor.extractor.check_canary(state["canary"])
    detector = BaseABNDrift.of(Fitted(monitor, Causes(**state["causes"])), settings)
    if (config.get("meta") or {}).get("version_warning"):
        detector.meta["version_warning"] = True
    return detector, state["own"]


def _available(device: str | None, backend: str) -> str | None:
    try:
        backends.load(backend).pick_device(device)
    except ValueError:
        caution(f"The detector was saved on {device}, which is absent here; using the default.")
        return None
    return device


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(
        b"".join(hashlib.sha256(a.tobytes()).digest() for a in arrays)
    ).hexdigest()
