"""A feed's monitor in the history. Only what has changed is written."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..online.incidents import Tally, View
from ..online.monitor import KEPT, Monitor
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..state import State, pack, unpack
from .history import History
from .records import Codec, record
from .schema import FORMAT, POSITION, dump_references, dump_signals, load_references, load_signals

SHARED = 0  # No feed has this id.
TALLY = record(
    Tally,
    *("count", "incidents", "changed", "status", "lasting", "sudden", "slow", "differing", "began"),
    *("clean", "frozen_since"),
    position=POSITION,
)
VIEW = record(
    View, "kind", "incident", "start", "is_hidden", "is_settled", "left", "absent", "since"
)
_SIGNALS = Codec(lambda signals: dump_signals([signals]), lambda state: load_signals(state)[0])
_LARGE = {
    "normal": Codec(dump_references, load_references),
    "recent": Codec(
        lambda b: dump_references(ReferenceSet([b])), lambda state: load_references(state).first
    ),
    "spaced": _SIGNALS,
}


class Shelf:
    """One feed's named parts. A monitor's large ones never change, so a new object is what needs writing."""

    def __init__(self, history: History, feed: int) -> None:
        self.history, self.feed = history, feed
        self._written: dict[str, Any] = {}
        self._count = 0

    def put(self, name: str, state: State) -> None:
        self.history.run(
            "REPLACE INTO parts VALUES (?, ?, ?)", self.feed, name, pack(state).tobytes()
        )

    def get(self, name: str) -> Any:
        data = self.history.value(
            "SELECT data FROM parts WHERE feed = ? AND name = ?", self.feed, name
        )
        return data and _unpacked(data)

    def write(self, monitor: Monitor, shared: ReferenceSet | None = None) -> None:
        """A `shared` normal is that of every feed, and lies on the shelf `SHARED`."""
        count, parts = monitor.tally.count, _large_parts(monitor)
        small = {"tally": TALLY.dump(monitor.tally), "views": list(map(VIEW.dump, monitor.views))}
        self.put("monitor", {"format": FORMAT, "seed": monitor.seed, **small})
        for name in self._written.keys() - parts.keys():
            self.history.run("DELETE FROM parts WHERE feed = ? AND name = ?", self.feed, name)
        for name, part in parts.items():
            if part is not self._written.get(name) and part is not shared:
                self.put(name, _LARGE[name.partition(" ")[0]].dump(part))
        if monitor.frames is not None and count > self._count:
            new = pack(_SIGNALS.dump(monitor.frames.take(slice(self._count - count, None))))
            self.history.run("INSERT INTO frames VALUES (?, ?, ?)", self.feed, count, new.tobytes())
            self.history.run(
                "DELETE FROM frames WHERE feed = ? AND number <= ?", self.feed, count - KEPT
            )
        self._written, self._count = parts, count

    def read(self, shared: ReferenceSet | None = None) -> Monitor | None:
        """None while the feed is being learnt. The `shared` normal is read too, if it is not at hand."""
        state = self.get("monitor")
        if not state:
            return None

        def part(name: str) -> Any:
            found = self.get(name)
            return found and _LARGE[name.partition(" ")[0]].load(found)

        views = [
            VIEW.load(view, normal=part(f"normal {view['incident']}")) for view in state["views"]
        ]
        views[0].normal = (
            views[0].normal or shared or load_references(Shelf(self.history, SHARED).get("normal"))
        )
        rows = self.history.rows(
            "SELECT data FROM frames WHERE feed = ? ORDER BY number", self.feed
        )
        parts = [_SIGNALS.load(_unpacked(row[0])) for row in rows]
        frames = Signals.concatenate(parts).take(slice(-KEPT, None)) if parts else None
        monitor = Monitor(
            views, part("recent"), state["seed"], TALLY.load(state["tally"]), frames, part("spaced")
        )
        self._written, self._count = _large_parts(monitor), monitor.tally.count
        return monitor


def _large_parts(monitor: Monitor) -> dict[str, Any]:
    normals = {f"normal {view.incident}": view.normal for view in monitor.views}
    parts = {**normals, "recent": monitor.recent, "spaced": monitor.spaced}
    return {name: part for name, part in parts.items() if part is not None}


def _unpacked(data: bytes) -> State:
    return unpack(np.frombuffer(data, np.uint8))
