"""Notices that a feed's picture has stood still for too long."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..calibration.frozen import FROZEN_RUN, Position, still_runs
from ..calibration.scenes import Scenes
from ..signals.table import Signals
from .pace import SHORTEST_FAULT


@dataclass
class FreezeCheck:
    """Follows a feed frame by frame, and knows whether it is frozen.

    Attributes
    ----------
    position : Position
        What must be remembered of the last frames to tell whether the next one repeats them.
    since_clock, since_time : float
        When the present picture first came, on the feed's clock and on the camera's.
    is_frozen : bool
        Whether that picture has been repeated for too long.
    """

    position: Position = field(default_factory=Position)
    since_clock: float = 0.0
    since_time: float = 0.0
    is_frozen: bool = False

    def advance(self, frame: Signals, clock: float, scenes: Scenes | None) -> bool:
        """Take the next frame, and return whether it only repeats a picture. A blank frame never does.

        `scenes` say how long the healthy feed may stand still. They are None while it is being learnt.
        """
        if scenes is not None:
            _, frozen_for, self.position = scenes.follow(frame, self.position)
            has_too_many_repeats = bool(frozen_for[0])
        else:
            runs = still_runs(frame, self.position, by_tiles=False)
            self.position = self.position.after(frame, runs, self.position.anchor)
            has_too_many_repeats = self.position.run >= FROZEN_RUN

        is_blank = not frame["tiles"].any()
        is_repeat = self.position.run > 1 and not is_blank
        if not is_repeat:
            self.since_clock, self.since_time = clock, float(frame["time"][0])
        # Repeats alone are not enough: a codec repeats an empty room from one key frame to the next.
        has_lasted = clock - self.since_clock >= SHORTEST_FAULT
        if is_repeat and has_too_many_repeats and has_lasted:
            self.is_frozen = True
        elif self.position.run == 1:
            self.is_frozen = False
        return is_repeat
