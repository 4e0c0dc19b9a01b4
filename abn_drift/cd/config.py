"""A detector's config as alibi-detect wants it, and the registration that lets it save and load one."""

from __future__ import annotations

from functools import partial
from typing import Any, Optional, Union

import alibi_detect.cd
from alibi_detect.saving import registry, schemas
from alibi_detect.saving._typing import VALID_DETECTORS
from alibi_detect.utils.pydantic_v1 import Field
from alibi_detect.version import __version__ as host_version

from ..online.stream import Stream
from ..reference.detector import Detector
from ..store.config import dump


class ResolvedConfig(schemas.CustomBaseModelWithKwargs):
    """The schema of a config whose files have been read.

    It lets other keys pass, because the constructor checks a hand-written config's arguments, and
    `store.config` a saved one's fields.
    """

    name: str
    meta: Optional[schemas.MetaData] = None  # noqa: UP045
    x_ref: Any = Field(...)


class FileConfig(ResolvedConfig):
    """The schema of a config as it stands in config.toml, where tables describe functions and models."""

    preprocess_fn: Union[str, schemas.PreprocessConfig, None] = None  # noqa: UP007
    model: Union[str, schemas.ModelConfig, None] = None  # noqa: UP007


def register(cls: type) -> None:
    """Make a detector class known to alibi-detect's `save_detector` and `load_detector`."""
    if cls.__name__ not in VALID_DETECTORS:
        VALID_DETECTORS.append(cls.__name__)
    schemas.DETECTOR_CONFIGS[cls.__name__] = FileConfig
    schemas.DETECTOR_CONFIGS_RESOLVED[cls.__name__] = ResolvedConfig
    setattr(alibi_detect.cd, cls.__name__, cls)


def config_of(
    name: str, detector: Detector, stream: Stream | None, version_warning: bool
) -> dict[str, Any]:
    """Return the config of a fitted detector, whose public class is called `name`."""
    config = dump(detector, stream)
    if not _is_registered_partial(config["preprocess_fn"]):
        config["preprocess_fn"] = _without_partial(config["preprocess_fn"])
    config["reg_loss_fn"] = _without_partial(config["reg_loss_fn"])
    meta = {"version": host_version, "version_warning": version_warning}
    return {"name": name, "meta": meta, **config}


def _is_registered_partial(function: Any) -> bool:
    """Return whether alibi-detect saves this `preprocess_fn` whole, as a name and its keywords."""
    if not isinstance(function, partial) or function.args:
        return False
    return function.func in registry.get_all().values()


def _without_partial(function: Any) -> Any:
    """Hide a `partial` in a plain function, since alibi-detect may save it without its arguments."""
    if isinstance(function, partial):
        return lambda x: function(x)
    return function
