"""The options of `abn-drift watch`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Span(NamedTuple):
    """How much of a feed is learnt: a duration in `seconds`, or else a number of `images`."""

    seconds: float = 0.0
    images: int = 0


@dataclass(frozen=True)
class Options:
    """The options of `abn-drift watch`, under their names there. Its `--help` describes them.

    Attributes
    ----------
    keep : float
        In seconds.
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
    model: dict[str, Any] = field(default_factory=dict)
    detector: Path | None = None
    allow_pickle: bool = False
    backend: str | None = None
    device: str | None = None
    notify: tuple[str, ...] = ()
    notify_pictures: bool = False
    html: Path | None = None
    images: bool = True
    metrics: tuple[str, int] | None = None
    ray: bool = False
