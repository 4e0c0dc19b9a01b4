"""The options of `abn-drift watch`, and the feeds that they apply to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .addresses import Address

if TYPE_CHECKING:
    from ..images.names import TimeFormat
    from ..store.history import Box

DEFAULT_FPS = 1.0
FROM_DETECTOR = "--detector"  # How the history records a network whose feeds learn nothing.
# The `p_val` of each sensitivity. docs/figures/cameras.md shows what they find.
SENSITIVITIES = {"low": 0.005, "normal": 0.05, "high": 0.2}


class Span(NamedTuple):
    """How much of a feed is learnt: a duration in `seconds`, or else a number of `images`."""

    seconds: float = 0.0
    images: int = 0

    def __str__(self) -> str:
        return f"{self.images} images" if self.images else f"{self.seconds:.0f} s"


DEFAULT_SPAN = Span(seconds=14 * 86_400)


@dataclass(frozen=True)
class Options:
    """The options of `abn-drift watch`, under their names there. Its `--help` describes them.

    Attributes
    ----------
    keep, min_duration : float
        The durations of those options, in seconds.
    ignore : tuple of Box, optional
        The areas to paint over, which only a config can give. With None, each feed keeps those it has.
    timezone : tzinfo, optional
        The zone of the cameras' clocks.
    check_certificate : bool, optional
        Whether a camera's TLS certificate is checked. With None, it is if the host has a public name.
    model : dict
        `ABNDrift`'s arguments for a user's model: `model`, `task` and `output`.
    images : bool
        Whether the page holds thumbnails.
    metrics : tuple of (str, int), optional
        A host and a port, where port 0 stands for "off".
    """

    state: Path
    keep: float
    config: Path | None = None
    learn: Span | None = None
    fps: float | None = None
    once: bool = False
    time_format: TimeFormat | None = None
    timezone: tzinfo | None = None
    check_certificate: bool | None = None
    ignore: tuple[Box, ...] | None = None
    sensitivity: str | None = None
    min_duration: float | None = None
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


class Feed(NamedTuple):
    """A source with its options. It `has_own_network` if it names a model or a detector itself."""

    address: Address
    options: Options
    has_own_network: bool = False


class Plan(NamedTuple):
    """All that `watch` is asked to do: the `options` of the whole run, and its `feeds`."""

    options: Options
    feeds: tuple[Feed, ...]

    @classmethod
    def of(cls, addresses: Sequence[Address], options: Options) -> Plan:
        """Return the plan in which all feeds have the same options."""
        return cls(options, tuple(Feed(address, options) for address in addresses))
