"""The rules by which a feed's verdicts open and end its incidents. docs/watching.md gives them in words.

The tracker sees only diagnoses and times, so its rules can be read, and tested, without any image.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..diagnosis.result import Diagnosis, Status
from ..simulate.kinds import GEOMETRY, UNSURE, WRONG_VIEW

MAX_OPEN = 8  # Each open incident adds a test to every check.

# For so many periods each sign must be there, at every check, before it has any effect. A window lasts a
# period, so whatever shows in one frame is there for that long.
WAITS = {
    "return": 0.35,
    "plain fault": 0.1,
    "fault": 1.5,  # It is not plain, so it must come again.
    "change": 2.0,
    # Only what was learnt shows it, as it would show a spell of bad weather in another season.
    "slow fault": 3.0,
}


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
    back_to : int, optional
        If the feed is again as it was when only so many of its incidents were open, the least such number.
    is_same_fault : bool
        Whether the sudden change goes the way that a standing fault went, or back.
    is_certain : bool
        Whether the check has itself waited long enough, so that it takes effect at once.
    """

    time: float
    period: float
    sudden: Diagnosis | None = None
    overall: Diagnosis | None = None
    back_to: int | None = None
    is_same_fault: bool = False
    is_certain: bool = False


class OpenIncident(NamedTuple):
    """An incident that stands. Its `number` counts the feed's incidents from 1."""

    number: int
    status: Status
    kind: str


class Opened(NamedTuple):
    """An incident has opened, for what was first seen at the time `since`.

    If it `is_sudden`, its cause is the check's `sudden` diagnosis, and else its `overall` one.
    """

    incident: OpenIncident
    since: float
    is_sudden: bool


class Named(NamedTuple):
    """The cause of an open incident has become clear."""

    incident: OpenIncident


class Altered(NamedTuple):
    """Since the time `since` the feed is in another state, which is no news: its fault has grown, say."""

    since: float


class Ended(NamedTuple):
    """Some incidents have ended, the latest first. The feed was first seen to be back at the time `since`."""

    incidents: list[OpenIncident]
    since: float


Step = Opened | Named | Altered | Ended


@dataclass
class IncidentTracker:
    """Follows the checks of one feed. An incident ends only when the feed is back, or by `accept`.

    Attributes
    ----------
    open : list of OpenIncident
        In the order in which they opened.
    count : int
        How many have ever opened.
    seen_since : dict
        For each key of `WAITS`, the time from which every check has shown it.
    last_time : float
        That of the last check.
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
        return "fault" if any(each.status == "fault" for each in self.open) else "changed"

    def update(self, check: Check) -> Step | None:
        """Take the next check, and return what it leads to, if anything."""
        if check.time - self.last_time > check.period:  # Nothing was seen meanwhile.
            self.seen_since = {}
        self.last_time = check.time
        signs = self._signs(check)
        self.seen_since = {sign: self.seen_since.get(sign, check.time) for sign in signs}
        for sign, since in self.seen_since.items():
            if check.is_certain or check.time - since >= WAITS[sign] * check.period:
                first_seen = self.seen_since.get("change", since)
                self.seen_since = {}
                return self._act(sign, check, first_seen)
        return None

    def accept(self) -> list[OpenIncident]:
        """End all incidents, and return them, the latest first."""
        self.seen_since = {}
        return self._end(0)

    def _signs(self, check: Check) -> list[str]:
        """Return the keys of `WAITS` that a check shows, the most urgent first."""
        if check.back_to is not None:
            return ["return"]
        sudden, overall = check.sudden, check.overall
        if overall is None:
            return []
        signs = []
        if sudden and sudden.is_fault and overall.is_fault:
            # A picture that is faulty already varies more, so a second fault must be surer.
            is_faulty = bool(set(self._faults) - {GEOMETRY})
            if sudden.is_sure or (sudden.is_plain and not is_faulty):
                signs.append("plain fault")
            signs.append("fault")
        if sudden:
            signs.append("change")
        if overall.is_fault and overall.is_plain and self._is_unannounced(overall.kind):
            signs.append("slow fault")
        return signs

    def _act(self, sign: str, check: Check, since: float) -> Step:
        if check.back_to is not None:
            return Ended(self._end(check.back_to), since)
        assert check.overall
        if sign == "slow fault":
            if self._faults[-1:] == [UNSURE]:
                self.open[-1] = self.open[-1]._replace(kind=check.overall.kind)
                return Named(self.open[-1])
            return self._open(check.overall, since, is_sudden=False)

        assert check.sudden
        if not (check.sudden.is_fault and check.overall.is_fault):
            if self.open:
                return Altered(since)
            if check.sudden.is_fault:
                return self._open(check.overall, since, is_sudden=False)
        if not check.is_certain and self._is_no_news(check.sudden, check.is_same_fault):
            return Altered(since)
        return self._open(check.sudden, since, is_sudden=True)

    def _is_no_news(self, sudden: Diagnosis, is_same_fault: bool) -> bool:
        """Return whether a sudden fault is only a standing one that has grown or eased. A move never is."""
        if WRONG_VIEW in self._faults:  # Whatever it now shows was never learnt.
            return True
        has_no_new_name = sudden.kind in (*self._faults, UNSURE) or UNSURE in self._faults
        return bool(self._faults) and is_same_fault and has_no_new_name and sudden.move is None

    def _is_unannounced(self, kind: str) -> bool:
        """Return whether a fault that shows against what was learnt is none of those that stand.

        The classifier can name a fault beside a move. Beside any other it may give that one a second name.
        """
        if kind == UNSURE or not set(self._faults) <= {GEOMETRY, UNSURE}:
            return False
        return GEOMETRY not in self._faults or kind not in (GEOMETRY, WRONG_VIEW)

    @property
    def _faults(self) -> list[str]:
        return [each.kind for each in self.open if each.status == "fault"]

    def _open(self, diagnosis: Diagnosis, since: float, is_sudden: bool) -> Step:
        if len(self.open) == MAX_OPEN:
            return Altered(since)
        self.count += 1
        self.open.append(OpenIncident(self.count, diagnosis.status, diagnosis.kind))
        return Opened(self.open[-1], since, is_sudden)

    def _end(self, n_left: int) -> list[OpenIncident]:
        ended = self.open[n_left:][::-1]
        del self.open[n_left:]
        return ended
