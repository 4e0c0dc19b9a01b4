"""Turns one feed's signals into incidents, for as long as it runs. docs/watching.md gives the rules.

Faults are judged against what was learnt at the start, which never moves, so a slow fault cannot carry it
along. Other change is judged against a baseline that follows the feed. A fault that lasts gets a view of its
own, so that the next one shows against that.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..calibration.periodic import Periodic
from ..calibration.periods import Periods
from ..calibration.runs import SPACING
from ..diagnosis.result import Diagnosis
from ..reference.conditions import new_condition, select_images
from ..reference.reference import Reference
from ..reference.reference_set import MAX_CONDITIONS, Comparison, ReferenceSet
from ..reference.settings import Settings
from ..reference.verdict import FROZEN
from ..signals.families import MOVES, REGISTRATION
from ..signals.phases import chance_error
from ..signals.table import Signals
from ..simulate.kinds import FROZEN_FEED, GEOMETRY, UNSURE
from .incidents import Ended, Event, Opened, Tally, View
from .onset import onset

MOST_ROWS = 512  # Of a baseline: they bound a feed's memory, and hold a month of hourly daylight.
# So many of the latest frames are tested, after so many new ones. A shorter run names fewer faults.
WINDOW, STEP = 12, 4
KEPT, _LONG_STEP = 48, 8  # The same for frames that lie as far apart as a baseline's rows.
_CONFIRMED, _LONG_CONFIRMED = 3, 2  # Tests in a row.
# The chance of an alarm in a period. Tests that follow closely are worth no more than so many.
_P_VAL, _MOST_TESTS = 0.02, 200
# Against too few periods. At 0.02, four days of `bay` missed a blur of 2 pixels.
_SHORT_P_VAL = 0.15
_DEEPEST = 5  # Views.
_FEWEST = 6  # Frames that centre a view: better so few than some from before the fault.
_MATCHED, _UNMATCHED = 8, 2  # In standard errors of a match between unrelated pictures.


@dataclass
class Monitor:
    """`views[0]` is what is normal, and each later view a fault that still stands.

    `recent` follows the feed while there is none. `frames` are the latest, and `spaced` the latest that lie
    as far apart as the rows of `recent`, since an incident last opened or ended.
    """

    views: list[View]
    recent: Reference
    seed: int
    tally: Tally = field(default_factory=Tally)
    frames: Signals | None = None
    spaced: Signals | None = None

    def __post_init__(self) -> None:
        periods = _periods_of(self.recent)
        # Independent images have no period, and no spacing to keep.
        self._period = int(max((periods.span if periods else KEPT) / STEP, _CONFIRMED))  # In tests.
        self._spacing = round(1 / periods.density) if periods else STEP
        tests = min(self._period, _MOST_TESTS) if periods else _MOST_TESTS
        self._is_short = bool(periods and periods.shortfall)
        level = _SHORT_P_VAL if self._is_short else _P_VAL
        self.settings = Settings(p_val=level / tests, seed=self.seed, verbose=0)

    @classmethod
    def start(cls, normal: ReferenceSet, seed: int) -> Monitor:
        return cls([View(normal)], normal.conditions[-1].thinned(MOST_ROWS), seed)

    @property
    def normal(self) -> ReferenceSet:
        assert self.views[0].normal
        return self.views[0].normal

    def advance(self, signals: Signals) -> Iterator[Event]:
        """Take frames in order. How they are divided among calls changes nothing."""
        tally = self.tally
        while len(signals):
            count = STEP - tally.count % STEP
            new, signals = signals.take(slice(count)), signals.take(slice(count, None))
            numbers = tally.count + np.arange(len(new))
            self.frames, tally.count = _joined(self.frames, new), tally.count + len(new)
            if len(spaced := np.flatnonzero(numbers % self._spacing == 0)):
                self.spaced = _joined(self.spaced, new.take(spaced))
            _, frozen, tally.position = self.recent.scenes.follow(new, tally.position)
            began = float(self.frames["time"][-min(frozen[-1], len(self.frames))])
            tally.frozen_since = (tally.frozen_since or began) if frozen[-1] else None
            if tally.count % STEP == 0 and len(self.frames) >= WINDOW:
                yield from self._test(self.frames)
                is_due = tally.count % (_LONG_STEP * self._spacing) < STEP
                if is_due and self.spaced is not None and len(self.spaced) == KEPT:
                    yield from self._test_long(self.spaced)
                if len(self.views) > 1 or tally.changed:
                    tally.status = "fault" if len(self.views) > 1 else "changed"

    def accept(self) -> list[Ended] | None:
        """Make the present view normal, beside all that was, and end its incidents. None if it is normal."""
        top, tally, frames = self.views[-1], self.tally, self.frames
        if frames is None or len(frames) < WINDOW or tally.frozen_since:
            raise ValueError(
                "Expected a view to accept, but the feed is frozen, or has shown too few frames."
            )
        if not (top.incident or tally.changed or tally.lasting or tally.slow or tally.differing):
            return None
        if top.incident and top.normal and not tally.lasting:
            condition = top.normal.first
        else:
            start = self._onset(frames, tally.lasting, False) if tally.lasting else tally.began
            condition = self._condition(self._since(start))
        first, *others = self.normal.conditions  # The oldest that was accepted makes room.
        numbers = [
            *(view.incident for view in self.views[1:]),
            *[tally.changed] * bool(tally.changed),
        ]
        self.views = [View(ReferenceSet([first, *[*others, condition][1 - MAX_CONDITIONS :]]))]
        self.recent, tally.changed, tally.status = condition.thinned(MOST_ROWS), 0, "normal"
        self._start_afresh(None)
        return [Ended(number, float(frames["time"][-1])) for number in numbers]

    def _test(self, frames: Signals) -> Iterator[Event]:
        tally, window = self.tally, frames.take(slice(-WINDOW, None))
        each = self._judge(window)
        for depth, view in enumerate(self.views[1:], 1):
            is_absent = not _is_fault(each[:depth])
            view.since = (view.since or float(window["time"][WINDOW // 2])) if is_absent else None
            # Night can hide a fault, so the picture must have left the faulty view too.
            view.left = (view.left + 1) * (is_absent and _is_fault(each[depth : depth + 1]))
        yield from self._end([view.left >= _CONFIRMED for view in self.views], each)
        judged, is_fault = _last(each), _is_fault(each)
        top = self.views[-1]
        is_young = frames["time"][0] < top.start and not tally.frozen_since
        if (
            top.normal is None
            and is_fault
            and (is_young or _kinds(judged)[0] in (top.kind, UNSURE))
        ):
            top.normal = None if top.is_hidden else self._view_of(self._since(top.start))
            is_fault = False
        recent = judged
        if judged.verdict.fired and len(self.views) == 1 and not tally.frozen_since:
            recent = ReferenceSet([self.recent]).test(window, self.settings)
        differs = bool(judged.verdict.fired and recent.verdict.fired)
        tally.lasting, tally.sudden = (
            (tally.lasting + 1) * is_fault,
            (tally.sudden + 1) * (is_fault and differs),
        )
        is_blind = self._is_short or judged.verdict.status == "unknown"
        tally.status = "unknown" if is_blind else "normal"
        # A move is measured, where other faults are only recognised.
        is_moved = bool(judged.verdict.diagnosis and judged.verdict.diagnosis.move)
        if tally.sudden >= _CONFIRMED - is_moved or tally.lasting >= self._period + _CONFIRMED:
            start = self._onset(frames, tally.lasting, is_moved or _kinds(judged)[0] == GEOMETRY)
            if self._is_return(window, start):
                return
            # Since the start, the season has changed too. The recent frames show what has just happened.
            is_break = recent is not judged and recent.verdict.status == "fault"
            named = (
                (ReferenceSet([self.recent]), recent)
                if is_break and _kinds(recent)[0] != UNSURE
                else None
            )
            yield from self._open_fault(tally.frozen_since or start, each, named)
        elif not is_fault and len(self.views) == 1:
            yield from self._note_change(differs, float(window["time"][0]), recent, judged)

    def _test_long(self, spaced: Signals) -> Iterator[Event]:
        tally, times = self.tally, spaced["time"]
        each = self._judge(spaced.with_columns({SPACING: np.full(len(spaced), self._spacing)}))
        for depth, view in enumerate(self.views[1:], 1):
            view.absent = (view.absent + 1) * (
                not _is_fault(each[:depth]) and view.since is not None
            )
        yield from self._end([view.absent >= _LONG_CONFIRMED for view in self.views], each)
        top = self.views[-1]
        if self.spaced is None:
            return
        tally.slow = (tally.slow + 1) * (top.normal is not None and _is_fault(each))
        tally.clean = (tally.clean + _LONG_STEP) * (not tally.slow)
        if tally.slow >= _LONG_CONFIRMED:
            yield from self._open_fault(float(times[len(times) // 2]), each)
        elif top.incident and not (
            top.is_hidden or top.is_settled or tally.slow or tally.lasting or top.since
        ):
            top.normal, top.is_settled = self._view_of(spaced) or top.normal, True
        elif not top.incident and tally.clean >= KEPT // 2:
            # The older half has passed several long tests.
            self.recent, tally.clean = _followed(self.recent, spaced.take(slice(KEPT // 2))), 0

    def _judge(self, run: Signals) -> list[Comparison | None]:
        """Against each view. A picture may have to stand still for longer than a run, to be frozen."""
        each = [v.normal.test(run, self.settings) if v.normal else None for v in self.views]
        if self.tally.frozen_since:
            return [judged and _as_fault(judged, FROZEN_FEED, FROZEN) for judged in each]
        # One day's view is too wide to show a move that is too large to be measured.
        if _kinds(_last(each[:1]))[:1] == [GEOMETRY]:
            each[1:] = [
                _as_fault(j, GEOMETRY, MOVES.name) if j and _is_lost(j) else j for j in each[1:]
            ]
        return each

    def _is_return(self, window: Signals, start: float) -> bool:
        """To an earlier view, from `start` on. A run that holds the moment of a repair is like neither."""
        since = window.take(slice(-max((window["time"] >= start).sum(), 1), None))
        return len(self.views) > 1 and not _is_fault(self._judge(since)[:-1])

    def _end(self, are_over: list[bool], each: list[Comparison | None]) -> Iterator[Ended]:
        """A return to an earlier view ends every later one too."""
        if any(are_over):
            depth = are_over.index(True)
            gone, end = self.views[depth:], self.views[depth].since or 0.0
            del self.views[depth:], each[depth:]
            self._start_afresh(None)
            yield from (Ended(view.incident, end) for view in reversed(gone))

    def _open_fault(
        self,
        start: float,
        each: list[Comparison | None],
        named: tuple[ReferenceSet, Comparison] | None = None,
    ) -> Iterator[Event]:
        tally, top = self.tally, self.views[-1]
        normal, judged = named or (
            next(v.normal for v in reversed(self.views) if v.normal),
            _last(each),
        )
        diagnosis, present = judged.verdict.diagnosis, self._since(start)
        assert diagnosis
        is_hidden = diagnosis.is_blank or diagnosis.kind == FROZEN_FEED
        self._start_afresh(start)
        if top.incident and not is_hidden:
            # A change in the last fault's own respect may be that fault growing, or going.
            before, is_touched = _kinds(_last(each[:-1])), top.kind in _kinds(judged)
            is_same = UNSURE in (diagnosis.kind, top.kind) or (
                is_touched and top.kind in (diagnosis.kind, before[0])
            )
            if is_same and top.normal and not diagnosis.move and diagnosis.kind != GEOMETRY:
                top.normal, top.is_settled = self._view_of(present), False
                if top.kind == UNSURE != diagnosis.kind:
                    top.kind = diagnosis.kind
                    yield Opened(top.incident, start, normal, judged, _last(each[:1]))
                return
            if is_touched and top.kind != before[0] and not (top.kind == GEOMETRY in before):
                yield Ended(self.views.pop().incident, start)
        if len(self.views) == _DEEPEST or self.views[-1].normal is None:
            yield Ended(self.views.pop().incident, start)
        if tally.changed:
            yield Ended(tally.changed, start)
        tally.incidents, tally.changed = tally.incidents + 1, 0
        self.views.append(
            View(
                None if is_hidden else self._view_of(present),
                diagnosis.kind,
                tally.incidents,
                start,
                is_hidden,
            )
        )
        yield Opened(tally.incidents, start, normal, judged, _last(each[:1]))

    def _note_change(
        self, differs: bool, now: float, recent: Comparison, judged: Comparison
    ) -> Iterator[Event]:
        tally, enough = self.tally, 2 * self._period
        tally.began = tally.began if tally.differing else now
        tally.differing = min(max(tally.differing + (1 if differs else -1), 0), enough)
        if tally.differing == enough and not tally.changed:
            tally.changed = tally.incidents = tally.incidents + 1
            # Only what was learnt at the start may call it a fault.
            shown = judged if recent.verdict.status == "fault" else recent
            yield Opened(
                tally.changed,
                tally.began,
                self.normal if shown is judged else ReferenceSet([self.recent]),
                shown,
                judged,
            )
        elif tally.changed and not tally.differing:
            yield Ended(tally.changed, now)
            tally.changed = 0

    def _start_afresh(self, start: float | None) -> None:
        """With the spaced frames from then on."""
        tally, spaced = self.tally, self.spaced
        tally.lasting = tally.sudden = tally.slow = tally.clean = tally.differing = 0
        is_kept = spaced is not None and start is not None and spaced["time"][-1] >= start
        self.spaced = spaced.take(spaced["time"] >= start) if spaced and is_kept else None

    def _since(self, start: float) -> Signals:
        """The spaced frames from then on if they are a window, else the latest frames, and at least a few."""
        for frames in filter(None, (self.spaced, self.frames)):
            count = int((frames["time"] >= start).sum())
            if count >= WINDOW or frames is self.frames:
                break
        return frames.take(slice(-max(count, _FEWEST), None))

    def _view_of(self, frames: Signals) -> ReferenceSet | None:
        try:
            return ReferenceSet([self._condition(frames)])
        except ValueError:  # They are blank, or too few to be a condition of independent images.
            return None

    def _condition(self, frames: Signals) -> Reference:
        assert self.frames
        first, rng = self.normal.first, np.random.default_rng(self.seed)
        periods = _periods_of(first)
        new, gap = (
            select_images(first, frames, rng, _FEWEST if periods else None),
            np.diff(self.frames["time"]).mean(),
        )
        # Frames that follow closely are worth as many rows as the time that they span.
        worth = 1 + np.ptp(new["time"]) / max(gap, 1e-9) * periods.density if periods else len(new)
        return new_condition(first, new, int(np.clip(worth, 1, len(new))), rng)

    def _onset(self, frames: Signals, tests: int, is_moved: bool) -> float:
        """Within the first of the last `tests`."""
        baseline = next(view.normal for view in reversed(self.views) if view.normal).conditions[-1]
        return onset(baseline, frames, WINDOW, (tests - 1) * STEP, is_moved)


def _periods_of(reference: Reference) -> Periods | None:
    calibration = reference.calibration
    return calibration.periods if isinstance(calibration, Periodic) else None


def _followed(reference: Reference, signals: Signals) -> Reference:
    """Replace a reference's oldest rows with frames that are spaced like them, and are no fault."""
    new = signals.take(reference.calibration.distinct(signals, reference.scenes))
    return reference.with_added(reference.scale(new), {"last": len(reference.rows)}, seed=0)


def _joined(old: Signals | None, new: Signals) -> Signals:
    return Signals.concatenate([new] if old is None else [old, new]).take(slice(-KEPT, None))


def _is_fault(each: list[Comparison | None]) -> bool:
    """Against every view that could be learnt."""
    return all(judged.verdict.status == "fault" for judged in each if judged)


def _as_fault(judged: Comparison, kind: str, family: str) -> Comparison:
    diagnosis = Diagnosis(kind, [], True)
    return judged._replace(
        verdict=replace(
            judged.verdict, status="fault", is_drift=True, fired=[family], diagnosis=diagnosis
        )
    )


def _is_lost(judged: Comparison) -> bool:
    """Whether a view's frames clearly matched it in place, and most of these do no better than chance."""
    template = judged.reference.scaler.template
    if template is None or judged.verdict.status == "fault":
        return False
    own, new = (
        REGISTRATION.of(rows)[:, 0] / chance_error(template)
        for rows in (judged.reference.rows, judged.scaled)
    )
    return bool(np.median(own) > _MATCHED and np.quantile(new, 0.6) < _UNMATCHED)


def _last(each: list[Comparison | None]) -> Comparison:
    return next(judged for judged in reversed(each) if judged)


def _kinds(judged: Comparison) -> list[str]:
    diagnosis = judged.verdict.diagnosis
    return [diagnosis.kind, *diagnosis.runners_up] if diagnosis else []
