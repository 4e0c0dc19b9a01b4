"""What a monitor remembers of a feed's incidents, and what it says of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..calibration.scenes import Position
from ..diagnosis.result import Status
from ..reference.reference_set import Comparison, ReferenceSet


@dataclass
class View:
    """What the feed looked like when it was learnt, or during an `incident`, a fault of some `kind`.

    `normal` is None while there are too few frames to learn that, or the scene `is_hidden`: blank or frozen.
    A fault's view `is_settled` once it is centred on a long run. For so many tests in a row the picture has
    `left` it for an earlier view, and for so many long ones the fault has been `absent`, `since` some time.
    """

    normal: ReferenceSet | None
    kind: str = ""
    incident: int = 0
    start: float = 0.0
    is_hidden: bool = False
    is_settled: bool = False
    left: int = 0
    absent: int = 0
    since: float | None = None


@dataclass
class Tally:
    """`count` frames were taken, and `incidents` opened. `changed` is the open one that is no fault.

    So many tests in a row found a fault (`lasting`), one that breaks with the recent frames too (`sudden`),
    or one in a long run (`slow`). `differing` rises with any other change, which `began` at some time, and
    falls without. `clean` counts the spaced frames since a long run was last learnt, or was faulty.
    """

    count: int = 0
    incidents: int = 0
    changed: int = 0
    status: Status = "unknown"
    lasting: int = 0
    sudden: int = 0
    slow: int = 0
    differing: int = 0
    began: float = 0.0
    clean: int = 0
    position: Position = field(default_factory=Position)
    frozen_since: float | None = None


class Opened(NamedTuple):
    """`judged` holds the frames that show it, against `normal`, which may be an earlier fault's view.

    It comes again for an open incident whose cause has become clear.
    """

    incident: int
    start: float
    normal: ReferenceSet
    judged: Comparison
    against_normal: Comparison


class Ended(NamedTuple):
    incident: int
    end: float


Event = Opened | Ended
