"""Drift detection for images with an Attention Branch Network: a plugin for alibi-detect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import wrapt

if TYPE_CHECKING:
    from .cd import (
        ABNDrift,
        ABNDriftOnline,
        ABNDriftTF,
        ABNDriftTorch,
        load_detector,
        save_detector,
    )
    from .images.video import Video
    from .signals.table import Signals

__version__ = "0.2.0"
__all__ = [
    "ABNDrift",
    "ABNDriftOnline",
    "ABNDriftTF",
    "ABNDriftTorch",
    "Signals",
    "Video",
    "load_detector",
    "save_detector",
]


def __getattr__(name: str) -> Any:
    """Import a public name on its first use, because importing alibi-detect takes seconds."""
    if name in __all__:
        module = {"Signals": ".signals.table", "Video": ".images.video"}.get(name, ".cd")
        return getattr(import_module(module, __name__), name)
    if name in ("shifts", "networks", "distributed"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]


# Importing `.cd` registers the detectors with alibi-detect's `load_detector`.
wrapt.register_post_import_hook(lambda _: import_module(".cd", __name__), "alibi_detect")
