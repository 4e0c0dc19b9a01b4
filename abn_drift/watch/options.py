"""The options of `abn-drift watch`."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..images.names import TimeFormat

DEFAULT_FPS = 1.0


class Span(NamedTuple):
    """How much of a feed is learnt: a duration in `seconds`, or else a number of `images`."""

    seconds: float = 0.0
    images: int = 0

    def __str__(self) -> str:
        return f"{self.images} images" if self.images else f"{self.seconds:.0f} s"


@dataclass(frozen=True)
class Options:
    """The options of `abn-drift watch`, under their names there. Its `--help` describes them.

    Attributes
    ----------
    keep : float
        In seconds.
    timezone : tzinfo, optional
        That of the cameras' clocks.
    model : dict
        `ABNDrift`'s arguments for a user's model: `model`, `task` and `output`.
    images : bool
        Whether the page holds thumbnails.
    metrics : tuple of (str, int), optional
        A host and a port, where port 0 stands for "off".
    """

    state: Path
    keep: float
    learn: Span | None = None
    fps: float | None = None
    once: bool = False
    time_format: TimeFormat | None = None
    timezone: tzinfo | None = None
    model: dict[str, Any] = field(default_factory=dict)
    detector: Path | None = None
    allow_pickle: bool = False
    backend: str | None = None
    device: str | None = None
    notify: tuple[str, ...] = ()
    webhooks: tuple[str, ...] = ()
    notify_pictures: bool = False
    html: Path | None = None
    images: bool = True
    metrics: tuple[str, int] | None = None
    ray: bool = False
