"""Notices that a feed's picture has stood still for too long."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..calibration.scenes import FROZEN_RUN, Position, Scenes, still_runs
from ..signals.table import Signals
from .pace import SHORTEST_FAULT


@dataclass
class Stillness:
    """Follows a feed frame by frame.

    Attributes
    ----------
    position : Position
    since_clock, since_time : float
        When the present picture first came, on the feed's clock and on the camera's.
    is_frozen : bool
    """

    position: Position = field(default_factory=Position)
    since_clock: float = 0.0
    since_time: float = 0.0
    is_frozen: bool = False

    def repeats(self, frame: Signals, clock: float, scenes: Scenes | None) -> bool:
        """Take the next frame, and return whether it only repeats a picture. A blank one never does.

        `scenes` say how long the healthy feed stands still. They are None while it is being learnt.
        """
        if scenes is not None:
            _, frozen_for, self.position = scenes.follow(frame, self.position)
            is_too_long = bool(frozen_for[0])
        else:
            runs = still_runs(frame, self.position, by_tiles=False)
            self.position = self.position.after(frame, runs, self.position.anchor)
            is_too_long = self.position.run >= FROZEN_RUN

        is_repeat = self.position.run > 1 and bool(frame["tiles"].any())
        if not is_repeat:
            self.since_clock, self.since_time = clock, float(frame["time"][0])
        # It takes a minute, since a codec repeats an empty room's picture from one key frame to the next.
        if is_repeat and is_too_long and clock - self.since_clock >= SHORTEST_FAULT:
            self.is_frozen = True
        elif self.position.run == 1:
            self.is_frozen = False
        return is_repeat
