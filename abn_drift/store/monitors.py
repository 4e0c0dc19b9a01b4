"""Keeping a feed's monitor and encoder in the history.

A feed has these blobs, each a packed state:

- "monitor": the counters, and the small fields of each view;
- "normal N": the reference set of the view of incident N, where 0 stands for what was learnt;
- "recent": the reference that follows the feed;
- "spaced": the signals of the latest frames that lie as far apart as that reference's rows;
- "encoder": the feed's own encoder, without the network that all feeds share.
"""

from __future__ import annotations

import numpy as np

from ..online.incidents import Tally, View
from ..online.monitor import KEPT, Monitor
from ..reference.reference import Reference
from ..reference.reference_set import ReferenceSet
from ..signals.table import Signals
from ..state import State, pack, unpack
from .history import History
from .records import record
from .schema import HEADER, POSITION, dump_references, dump_signals, load_references, load_signals

# The reference set of a `--detector` is stored once, as the blob "normal" of an id that no feed has.
_ALL_FEEDS = 0

_TALLY = record(
    Tally,
    "count",
    "incidents",
    "changed",
    "status",
    "lasting",
    "sudden",
    "slow",
    "differing",
    "began",
    "clean",
    "frozen_since",
    position=POSITION,
)
_VIEW = record(
    View, "kind", "incident", "start", "is_hidden", "is_settled", "left", "absent", "since"
)

_LargePart = ReferenceSet | Reference | Signals


def write_shared_references(history: History, references: ReferenceSet) -> None:
    """Store the reference set from which every feed starts, so that no feed needs its own copy."""
    history.blobs.put(_ALL_FEEDS, "normal", _packed(dump_references(references)))


class MonitorStore:
    """Reads and writes one feed's monitor, and writes only what has changed.

    A monitor's large parts are never modified, only replaced. So a part needs writing if it is another
    object than the one that was last read or written.

    Parameters
    ----------
    history : History
    feed : int
        The feed's id.
    shared : ReferenceSet, optional
        What `write_shared_references` stored, if it is at hand. All feeds then hold this one object.
    """

    def __init__(self, history: History, feed: int, shared: ReferenceSet | None = None) -> None:
        self._blobs = history.blobs
        self._feed = feed
        self._shared = shared
        self._stored_parts: dict[str, _LargePart] = {}
        self._stored_count = 0

    def write_encoder(self, state: State) -> None:
        """Store the state of the feed's own encoder."""
        self._put("encoder", state)

    def read_encoder(self) -> State | None:
        """Return the state of the feed's own encoder, or None if it uses that of a `--detector`."""
        return self._get("encoder")

    def write(self, monitor: Monitor) -> None:
        """Store a monitor, in the caller's transaction."""
        counters = {
            **HEADER,
            "seed": monitor.seed,
            "tally": _TALLY.dump(monitor.tally),
            "views": [_VIEW.dump(view) for view in monitor.views],
        }
        self._put("monitor", counters)
        self._write_large_parts(_large_parts(monitor))
        self._write_new_frames(monitor)

    def read(self) -> Monitor | None:
        """Return the stored monitor, or None while the feed is being learnt."""
        counters = self._get("monitor")
        if counters is None:
            return None
        views = [self._read_view(view) for view in counters["views"]]
        if views[0].normal is None:
            views[0].normal = self._shared_references()
        recent = self._get("recent")
        assert recent is not None
        spaced = self._get("spaced")
        monitor = Monitor(
            views=views,
            recent=load_references(recent).first,
            seed=counters["seed"],
            tally=_TALLY.load(counters["tally"]),
            frames=self._read_frames(),
            spaced=None if spaced is None else load_signals(spaced)[0],
        )
        self._stored_parts = _large_parts(monitor)
        self._stored_count = monitor.tally.count
        return monitor

    def _write_large_parts(self, parts: dict[str, _LargePart]) -> None:
        for name in self._stored_parts.keys() - parts.keys():
            self._blobs.remove(self._feed, name)
        for name, part in parts.items():
            is_stored = part is self._stored_parts.get(name) or part is self._shared
            if not is_stored:
                self._put(name, _dump(part))
        self._stored_parts = parts

    def _write_new_frames(self, monitor: Monitor) -> None:
        count = monitor.tally.count
        new_count = count - self._stored_count
        if monitor.frames is not None and new_count > 0:
            new = monitor.frames.take(slice(-new_count, None))
            self._blobs.append_signals(self._feed, count, _packed(_dump(new)), keep=KEPT)
        self._stored_count = count

    def _read_view(self, state: State) -> View:
        saved = self._get(f"normal {state['incident']}")
        return _VIEW.load(state, normal=None if saved is None else load_references(saved))

    def _shared_references(self) -> ReferenceSet:
        if self._shared is not None:
            return self._shared
        data = self._blobs.get(_ALL_FEEDS, "normal")
        assert data is not None
        return load_references(_unpacked(data))

    def _read_frames(self) -> Signals | None:
        blobs = self._blobs.recent_signals(self._feed)
        if not blobs:
            return None
        parts = [load_signals(_unpacked(data))[0] for data in blobs]
        return Signals.concatenate(parts).take(slice(-KEPT, None))

    def _put(self, name: str, state: State) -> None:
        self._blobs.put(self._feed, name, _packed(state))

    def _get(self, name: str) -> State | None:
        data = self._blobs.get(self._feed, name)
        return None if data is None else _unpacked(data)


def _large_parts(monitor: Monitor) -> dict[str, _LargePart]:
    """Return the large parts that a monitor has at present, by the names of their blobs."""
    parts: dict[str, _LargePart] = {"recent": monitor.recent}
    for view in monitor.views:
        if view.normal is not None:
            parts[f"normal {view.incident}"] = view.normal
    if monitor.spaced is not None:
        parts["spaced"] = monitor.spaced
    return parts


def _dump(part: _LargePart) -> State:
    if isinstance(part, Signals):
        return dump_signals([part])
    if isinstance(part, Reference):
        return dump_references(ReferenceSet([part]))
    return dump_references(part)


def _packed(state: State) -> bytes:
    return pack(state).tobytes()


def _unpacked(data: bytes) -> State:
    return unpack(np.frombuffer(data, np.uint8))
