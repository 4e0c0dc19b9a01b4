"""What to draw on an incident's pictures, so that its change can be seen."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from ..store.history import Box


class Group(NamedTuple):
    """A cluster of unfamiliar images: its `size`, and the `digests` of the strangest few."""

    size: int
    digests: Sequence[int]


@dataclass(frozen=True)
class Marks:
    """An incident's marks. There are none if the whole picture has changed, or the place is unknown.

    Attributes
    ----------
    boxes : sequence of Box
        The parts of the frame that have changed.
    move : (float, float), optional
        How far the view has moved down and right, as fractions of the frame.
    groups : sequence of Group
        The new content, the largest group first.
    """

    boxes: Sequence[Box] = ()
    move: tuple[float, float] | None = None
    groups: Sequence[Group] = ()

    def to_json(self) -> str:
        """Return the marks as the history holds them."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | None) -> Marks:
        """Undo `to_json`. None gives no marks."""
        if text is None:
            return cls()
        fields = json.loads(text)
        return cls(fields["boxes"], fields["move"], [Group(*each) for each in fields["groups"]])
