"""The rules by which a feed's verdicts open and end its incidents. docs/watching.md gives them in words.

The tracker sees only diagnoses and times, so its rules can be read, and tested, without any image.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..diagnosis.result import Diagnosis, Status
from ..simulate.kinds import GEOMETRY, UNSURE, WRONG_VIEW

# The signs that a check can show. A fault is *plain* as `Diagnosis.is_plain` has it.
REPAIR = "repair"
NEW_CONTENT = "new content"
PLAIN_FAULT = "plain fault"
FAULT = "fault"
CHANGE = "change"
SLOW_FAULT = "slow fault"
# The number of periods for which every check must show a sign before it has any effect. A window lasts one
# period, so whatever shows in a single frame is seen for that long.
WAITS = {
    REPAIR: 0.35,
    NEW_CONTENT: 0.0,
    PLAIN_FAULT: 0.1,
    FAULT: 1.5,  # It may be passing weather, so it must outlast one window.
    CHANGE: 2.0,
    # It shows only against what was learnt, as a spell of bad weather in another season would.
    SLOW_FAULT: 3.0,
}
# A gap of over a period between two checks counts as this share of a period, since nothing was seen in it.
_PERIODS_IN_A_GAP = 0.5


class Check(NamedTuple):
    """What the latest window of a feed shows.

    Attributes
    ----------
    time, period : float
        The time of the check and the length of the window, in seconds.
    sudden : Diagnosis, optional
        How the window differs from the feed's recent state, if it differs from what was learnt too.
    overall : Diagnosis, optional
        How it differs from what was learnt.
    repaired : sequence of int
        The indices of the open incidents whose cause has gone.
    is_same_fault : bool
        Whether the sudden change continues a standing fault, or reverses it.
    is_certain : bool
        Whether the check needs no confirmation by later ones, and so takes effect at once.
    is_new_content : bool
        Whether the `overall` change is one of content, and so plain that it need not last.
    """

    time: float
    period: float
    sudden: Diagnosis | None = None
    overall: Diagnosis | None = None
    repaired: Sequence[int] = ()
    is_same_fault: bool = False
    is_certain: bool = False
    is_new_content: bool = False


class OpenIncident(NamedTuple):
    """An incident that has not ended. Its `number` counts the feed's incidents from 1."""

    number: int
    status: Status
    kind: str


class Open(NamedTuple):
    """An incident opens, for what was first seen at the time `since`.

    If it `is_sudden`, its cause is the check's `sudden` diagnosis, and else its `overall` one.
    """

    incident: OpenIncident
    since: float
    is_sudden: bool


class Identify(NamedTuple):
    """The cause of an open incident has become clear."""

    incident: OpenIncident


class Evolve(NamedTuple):
    """The latest incident has changed since the time `since`, but opens no other. Its fault grew, say."""

    since: float


class Close(NamedTuple):
    """Some incidents end, the latest first. They were first seen to be repaired at the time `since`."""

    incidents: list[OpenIncident]
    since: float


# What a check can lead to.
Step = Open | Identify | Evolve | Close


@dataclass
class IncidentTracker:
    """Follows the checks of one feed. An incident ends only when it is repaired, or by `accept`.

    Attributes
    ----------
    open : list of OpenIncident
        The open incidents, in the order in which they opened.
    count : int
        The number of incidents that have ever opened.
    seen_since : dict
        For each sign that the last check showed, the time from which every check has shown it.
    last_time : float
        The time of the last check.
    """

    open: list[OpenIncident] = field(default_factory=list)
    count: int = 0
    seen_since: dict[str, float] = field(default_factory=dict)
    last_time: float = 0.0

    @property
    def status(self) -> Status | None:
        """The worst status of the open incidents, or None if there are none."""
        if not self.open:
            return None
        return "fault" if self._faults else "changed"

    def update(self, check: Check) -> Step | None:
        """Take the next check, and return what it leads to, if anything."""
        gap, self.last_time = check.time - self.last_time, check.time
        unseen = gap - _PERIODS_IN_A_GAP * check.period if gap > check.period else 0
        earlier = {sign: since + unseen for sign, since in self.seen_since.items()}
        self.seen_since = {sign: earlier.get(sign, check.time) for sign in self._signs(check)}
        for sign, since in self.seen_since.items():
            if check.is_certain or check.time - since >= WAITS[sign] * check.period:
                # A fault may have shown as a mere change at first.
                first_seen = self.seen_since.get(CHANGE, since)
                self.seen_since = {}
                return self._act(sign, check, first_seen)
        return None

    def name_latest(self, kind: str) -> OpenIncident:
        """Give the latest incident another cause, and return it."""
        self.open[-1] = self.open[-1]._replace(kind=kind)
        return self.open[-1]

    def accept(self) -> list[OpenIncident]:
        """End all incidents, and return them, the latest first."""
        self.seen_since = {}
        return self._close(range(len(self.open)))

    def _signs(self, check: Check) -> list[str]:
        """Return the signs that a check shows, the most urgent first."""
        if check.repaired:
            return [REPAIR]
        sudden, overall = check.sudden, check.overall
        if overall is None:
            return []
        if WRONG_VIEW in self._faults and not check.is_certain:
            return []  # What the camera now shows was never learnt, so no test can judge it.
        signs = [NEW_CONTENT] if check.is_new_content and not self.open else []
        if sudden and sudden.is_fault and overall.is_fault:
            # A picture that is faulty already varies more, so a second fault must be surer.
            is_faulty = bool(set(self._faults) - {GEOMETRY})
            if sudden.is_sure or (sudden.is_plain and not is_faulty):
                signs.append(PLAIN_FAULT)
            signs.append(FAULT)
        if sudden:
            signs.append(CHANGE)
        if overall.is_fault and overall.is_plain and self._is_unannounced(overall.kind):
            signs.append(SLOW_FAULT)
        return signs

    def _act(self, sign: str, check: Check, since: float) -> Step:
        """Open, change or end incidents for a sign that has lasted long enough, from the time `since`."""
        if sign == REPAIR:
            return Close(self._close(check.repaired), since)
        assert check.overall
        if sign == NEW_CONTENT:
            return self._open(check.overall, since, is_sudden=False)
        if sign == SLOW_FAULT:
            return self._on_slow_fault(check.overall, since)
        assert check.sudden
        if not (check.sudden.is_fault and check.overall.is_fault):
            return self._on_change(check.sudden, check.overall, since)
        if not check.is_certain and self._is_standing_fault(check.sudden, check.is_same_fault):
            return Evolve(since)
        return self._open(check.sudden, since, is_sudden=True)

    def _on_slow_fault(self, overall: Diagnosis, since: float) -> Step:
        """Open an incident for a slow fault, unless it only gives a name to the latest one."""
        if self.open and (self.open[-1].status, self.open[-1].kind) == ("fault", UNSURE):
            return Identify(self.name_latest(overall.kind))
        return self._open(overall, since, is_sudden=False)

    def _on_change(self, sudden: Diagnosis, overall: Diagnosis, since: float) -> Step:
        """Act on a change that one of its two diagnoses calls no fault. That one gives the cause."""
        if self.open:
            return Evolve(since)
        if sudden.is_fault:
            return self._open(overall, since, is_sudden=False)
        return self._open(sudden, since, is_sudden=True)

    def _is_standing_fault(self, sudden: Diagnosis, is_same_fault: bool) -> bool:
        """Return whether a sudden fault is only a standing one that has grown or eased. A move never is."""
        if not self._faults or not is_same_fault or sudden.move is not None:
            return False
        # A fault with no name may be of any kind.
        return sudden.kind in self._faults or UNSURE in (sudden.kind, *self._faults)

    def _is_unannounced(self, kind: str) -> bool:
        """Return whether a fault that shows against what was learnt is none of those that are open.

        The classifier can name a second fault beside a move. Beside any other fault, a new kind may only be
        a second name for the same thing.
        """
        if kind == UNSURE or not set(self._faults) <= {GEOMETRY, UNSURE}:
            return False
        return GEOMETRY not in self._faults or kind not in (GEOMETRY, WRONG_VIEW)

    @property
    def _faults(self) -> list[str]:
        """The kinds of the open incidents whose status is "fault"."""
        return [each.kind for each in self.open if each.status == "fault"]

    def _open(self, diagnosis: Diagnosis, since: float, is_sudden: bool) -> Open:
        self.count += 1
        self.open.append(OpenIncident(self.count, diagnosis.status, diagnosis.kind))
        return Open(self.open[-1], since, is_sudden)

    def _close(self, indices: Sequence[int]) -> list[OpenIncident]:
        return [self.open.pop(index) for index in sorted(indices, reverse=True)]
