"""Keeps a feed's session and encoder in the history.

The frames of its buffers are stored one by one. Beside them a feed has these blobs, each a packed state:

- "session": the counters, the open incidents, and the small fields of each recent state;
- "normal 0": the references that were learnt and accepted, under the name that version 1 gave them;
- "frames N", "lead_up N" and "inherited N": the large parts of the recent state with N open incidents;
- "encoder": the feed's own encoder, without the network that all feeds share;
- "spec": how its frames are read while it is being learnt.
"""

from __future__ import annotations

import numpy as np

from ..images.preprocess import Preprocess
from ..images.spec import ImageSpec
from ..online.buffer import FrameBuffer
from ..online.chain import StateChain
from ..online.freezing import FreezeCheck
from ..online.incidents import IncidentTracker, OpenIncident
from ..online.pace import CLOCK, Pace
from ..online.recent import FeedBasis, RecentState
from ..online.session import Session
from ..reference.reference_set import ReferenceSet
from ..reference.settings import Settings
from ..signals.table import Signals
from ..state import State, pack, unpack
from . import encoders
from .codec import listed, record
from .history import FeedRecord, History
from .migrations import format2, monitors
from .schema import HEADER, POSITION, dump_references, dump_signals, load_references, load_signals

# The reference set of a `--detector` is stored only once, in a blob of this name. In place of a feed's id
# that blob has minus the number of its network, which no feed has.
_SHARED = "normal"
_LEARNT = "normal 0"
_BUFFERS = ("slow", "quick")

_SETTINGS = record(Settings, "p_val", "min_distance", "seed", "verbose")
_INCIDENTS = listed(record(OpenIncident, "number", "status", "kind"))
_BUFFER = record(
    FrameBuffer, "frames_per_window", "checks_per_window", "last_check", "since_kept", "since_check"
)
_SESSION = record(
    Session,
    "is_tested",
    settings=_SETTINGS,
    tracker=record(IncidentTracker, "count", "seen_since", "last_time", open=_INCIDENTS),
    pace=record(Pace, "count", "time", "clock", "gap", "shortest_fault"),
    freeze_check=record(FreezeCheck, "since_clock", "since_time", "is_frozen", position=POSITION),
    slow=_BUFFER,
    quick=_BUFFER,
)
_STATE = record(RecentState, "start", "min_periods", "n_periods", "has_followed_fault")
_PARTS_OF_STATE = ("frames", "lead_up", "inherited")

_LargePart = ReferenceSet | Signals


def write_shared_references(history: History, network: int, references: ReferenceSet) -> None:
    """Store the reference set from which a network's feeds start, so that none needs its own copy."""
    history.blobs.put(-network, _SHARED, _packed(dump_references(references)))


def has_references(history: History, network: int) -> bool:
    """Return whether any feed has ever been learnt on a network, or it came with a `--detector`."""
    if history.networks.is_kept(network) or history.blobs.has(-network, _SHARED):
        return True
    feeds = [feed for feed in history.feeds.all() if feed.network == network]
    return any(history.blobs.has(feed.id, _LEARNT) for feed in feeds)


def forget_session(history: History, feed: FeedRecord) -> None:
    """Remove a feed's session and encoder. The network that it was learnt on stays."""
    if has_references(history, feed.network):
        history.networks.keep(feed.network)
    history.blobs.clear(feed.id)


def forget_network(history: History, network: int) -> None:
    """Remove what the history holds of a network that no feed uses."""
    history.blobs.clear(-network)
    history.networks.remove(network)


class SessionStore:
    """Reads and writes one feed's session, and writes only what has changed.

    A session's large parts are never modified, only replaced. So a part needs writing if it is another
    object than the one that was last read or written.

    Parameters
    ----------
    history : History
    feed : FeedRecord
    shared : ReferenceSet, optional
        What `write_shared_references` stored, if it is at hand. All feeds then hold this one object.
    """

    def __init__(
        self, history: History, feed: FeedRecord, shared: ReferenceSet | None = None
    ) -> None:
        self._history = history
        self._blobs = history.blobs
        self._feed = feed.id
        self._network = feed.network
        self._shared = shared
        self._n_written = 0
        self._stored_session: Session | None = None
        self._stored_parts: dict[str, _LargePart | None] = {}
        self._stored_clocks: dict[str, set[float]] = {buffer: set() for buffer in _BUFFERS}

    def write_encoder(self, state: State) -> None:
        """Store the state of the feed's own encoder."""
        self._put("encoder", {**HEADER, **state})

    def read_encoder(self) -> State | None:
        """Return the state of the feed's own encoder, or None if it has none."""
        state = self._get("encoder")
        if state is not None and "format" not in state:  # It is from a history of version 1.
            return format2.upgrade_encoder(state)
        return state

    def write_spec(self, spec: ImageSpec) -> None:
        """Store how the feed's frames are read while it is being learnt."""
        self._put("spec", {**HEADER, **encoders.dump_spec(spec)})

    def read_spec(self) -> ImageSpec | None:
        """Return the spec that `write_spec` stored, or None if there is none."""
        state = self._get("spec")
        return None if state is None else encoders.load_spec(state, Preprocess(), None)

    def write(self, session: Session) -> int:
        """Store a session, in the caller's transaction, and return how many bytes that took."""
        self._n_written = 0
        state = {
            **HEADER,
            **_SESSION.dump(session),
            "shape": session.chain.basis.shape,
            "is_learnt": session.references is not None,
            "last_alarm": session.chain.last_alarm,
            "states": [_STATE.dump(each) for each in session.chain.states],
        }
        self._put("session", state)
        # With new references, the frames that stay in a buffer may have another encoder's signals.
        is_relearnt = session.references is not self._stored_parts.get(_LEARNT)
        rewrites_frames = is_relearnt or session is not self._stored_session
        self._stored_session = session
        self._write_large_parts(_large_parts(session))
        for name in _BUFFERS:
            self._write_buffer(name, getattr(session, name), rewrites_frames)
        return self._n_written

    def read(self) -> Session | None:
        """Return the stored session, or None if the feed has none yet."""
        state = self._get("session")
        if state is None:
            return self._read_monitor()
        references = self._read_learnt() if state["is_learnt"] else None
        fitted = references.first if references else None
        basis = FeedBasis(tuple(state["shape"]), state["settings"]["seed"], fitted)
        recent = [
            self._read_state(each, depth, basis) for depth, each in enumerate(state["states"])
        ]
        chain = StateChain(recent, state["last_alarm"])
        session = _SESSION.load(state, references=references, chain=chain)
        for name in _BUFFERS:
            buffer = getattr(session, name)
            stored = self._blobs.frames(self._feed, name)
            frames = [load_signals(_unpacked(data))[0] for data in stored]
            buffer.frames = Signals.concatenate(frames) if frames else None
            self._stored_clocks[name] = _clocks(buffer)
        self._stored_parts = _large_parts(session)
        self._stored_session = session
        return session

    def count_accepted_views(self, session: Session) -> int:
        """Count the views that a feed has accepted, without any that came with a `--detector`."""
        if session.references is None:
            return 0
        shared = self._read_shared()
        return len(session.references.conditions) - (len(shared.conditions) if shared else 1)

    def _read_monitor(self) -> Session | None:
        """Return the session of a feed that version 1 stored, or None. `write` then replaces its blobs."""
        monitor = self._get(monitors.MONITOR)
        if monitor is None:
            return None
        session = monitors.upgrade_monitor(monitor, self._read_learnt(), self._read_references)
        self._stored_parts = {
            **dict.fromkeys(monitors.blob_names(monitor)),
            _LEARNT: session.references,
        }
        return session

    def _write_large_parts(self, parts: dict[str, _LargePart | None]) -> None:
        """Write the parts that are new, and remove the blobs of those that have gone."""
        for name in self._stored_parts.keys() - parts.keys():
            self._blobs.remove(self._feed, name)
        for name, part in parts.items():
            if part is self._stored_parts.get(name) or part is self._shared:
                continue
            assert part is not None
            state = dump_signals([part]) if isinstance(part, Signals) else dump_references(part)
            self._put(name, state)
        self._stored_parts = parts

    def _write_buffer(self, name: str, buffer: FrameBuffer, rewrites_all: bool) -> None:
        """Write a buffer's new frames, or all of them, and remove those that it has dropped."""
        clocks, stored = _clocks(buffer), self._stored_clocks[name]
        unchanged = set() if rewrites_all else clocks & stored
        for clock in stored - unchanged:
            self._blobs.remove_frame(self._feed, name, clock)
        for clock in clocks - unchanged:
            frame = buffer.since(clock).take(slice(1))
            self._blobs.put_frame(
                self._feed, name, clock, self._pack_and_count(dump_signals([frame]))
            )
        self._stored_clocks[name] = clocks

    def _read_state(self, small_fields: State, depth: int, basis: FeedBasis) -> RecentState:
        """Return the recent state with `depth` open incidents, and read its large parts."""

        def signals(part: str) -> Signals | None:
            state = self._get(f"{part} {depth}")
            return None if state is None else load_signals(state)[0]

        inherited = self._read_references(f"inherited {depth}")
        return _STATE.load(
            small_fields,
            basis=basis,
            frames=signals("frames"),
            lead_up=signals("lead_up"),
            inherited=inherited,
        )

    def _read_references(self, name: str) -> ReferenceSet | None:
        state = self._get(name)
        return None if state is None else load_references(state)

    def _read_learnt(self) -> ReferenceSet:
        references = self._read_references(_LEARNT) or self._read_shared()
        assert references is not None
        return references

    def _read_shared(self) -> ReferenceSet | None:
        if self._shared is None and (data := self._blobs.get(-self._network, _SHARED)):
            self._shared = load_references(_unpacked(data))
        return self._shared

    def _put(self, name: str, state: State) -> None:
        self._blobs.put(self._feed, name, self._pack_and_count(state))

    def _pack_and_count(self, state: State) -> bytes:
        data = _packed(state)
        self._n_written += len(data)
        return data

    def _get(self, name: str) -> State | None:
        data = self._blobs.get(self._feed, name)
        return None if data is None else _unpacked(data)


def _large_parts(session: Session) -> dict[str, _LargePart | None]:
    """Return the large parts that a session has at present, by the names of their blobs."""
    parts: dict[str, _LargePart | None] = {_LEARNT: session.references}
    for depth, state in enumerate(session.chain.states):
        parts |= {f"{part} {depth}": getattr(state, part) for part in _PARTS_OF_STATE}
    return {name: part for name, part in parts.items() if part is not None}


def _clocks(buffer: FrameBuffer) -> set[float]:
    return set() if buffer.frames is None else set(buffer.frames[CLOCK].tolist())


def _packed(state: State) -> bytes:
    return pack(state).tobytes()


def _unpacked(data: bytes) -> State:
    return unpack(np.frombuffer(data, np.uint8))
