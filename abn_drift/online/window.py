"""Compares the last period of a feed with what was learnt, and with each of its recent states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..calibration.runs import SPACING
from ..diagnosis.facts import FEWEST_FRAMES
from ..diagnosis.result import Diagnosis
from ..reference.reference_set import Comparison, ReferenceSet
from ..reference.settings import Settings
from ..signals.table import Signals
from ..simulate.kinds import UNSURE
from .incidents import OpenIncident
from .pace import CLOCK
from .recent import RecentState, traits
from .tampering import Sighting

# A window slides, so a period has several chances to alarm. So a finding needs this share of `p_val`,
# unless it is a fault that was measured or that leaves no doubt. That is evidence in itself.
_LEVEL = 0.2
# A feed is back only if its p-value is over this. So a fault that is barely significant does not come and go.
_CLEARLY_QUIET = 0.2
# The frames that were learnt cannot be tested. If they fill more than this share of a window, the rest
# span only a few hours, and their weather would stand for a day.
_MOST_LEARNT = 0.3
FAR_WORSE = 1.3  # A step of so many times a fault's own size is more than that fault growing.


class Finding(NamedTuple):
    """A diagnosis, with the test that it came from, if it came from one."""

    diagnosis: Diagnosis
    references: ReferenceSet | None = None
    comparison: Comparison | None = None

    @property
    def is_sighting(self) -> bool:
        """Whether it was seen at a glance, by a `TamperCheck` or in a picture that stands still."""
        return self.comparison is None

    def from_frame(self, first: int) -> Finding:
        """Return the finding with the cause that the frames from this index on show, if that is a fault.

        A fault is noticed while it fills only a part of the window, and the rest can blur its cause.
        """
        if self.comparison is None or not self.diagnosis.is_fault:
            return self
        _, reference, scaled, verdict = self.comparison
        evidence = verdict.evidence[verdict.evidence >= first]
        if len(evidence) < FEWEST_FRAMES:
            return self
        verdict = reference.diagnosed(scaled, replace(verdict, evidence=evidence))
        if verdict.diagnosis is None or not verdict.diagnosis.is_fault:
            return self
        return Finding(
            verdict.diagnosis, self.references, self.comparison._replace(verdict=verdict)
        )


@dataclass(frozen=True)
class Window:
    """Some of a feed's latest frames. Each comparison is made only when it is needed.

    Attributes
    ----------
    frames : Signals
        Raw signals, evenly spaced.
    gap : float
        The usual seconds from one of the feed's frames to the next.
    references : ReferenceSet, optional
        What was learnt, unless the feed is still learning.
    states : sequence of RecentState
        The feed with no incident, and then with each of its `incidents` in turn. So the incident at an
        index led from the state at that index to the next.
    incidents : sequence of OpenIncident
    settings : Settings
    """

    frames: Signals
    gap: float
    references: ReferenceSet | None
    states: Sequence[RecentState]
    incidents: Sequence[OpenIncident]
    settings: Settings

    @cached_property
    def against_learnt(self) -> Comparison | None:
        """The test against what was learnt, if anything has been."""
        return self._test(self.references) if self.references else None

    @cached_property
    def change_from_learnt(self) -> Finding | None:
        """How the frames differ from what was learnt."""
        return self.finding(self.references, self.against_learnt)

    @cached_property
    def change_from_recent(self) -> Finding | None:
        """How they differ from the latest state, if that is plain or they differ from what was learnt too."""
        tested = self.tested_against_recent if self.change_from_learnt else None
        if self.sighting is None or self.sighting.diagnosis is None:
            return tested
        # After a turn to another accepted view, the latest state is still of the last one.
        if self._has_several_views and self.change_from_learnt is None and self._is_tested:
            return tested
        # A cover is told from a blur, say, more surely by the reference, which knows far more frames.
        is_cover = self.sighting.diagnosis.hidden is not None
        if is_cover and not self._is_learnt_briefly:
            return tested
        return Finding(self.sighting.diagnosis)

    @cached_property
    def tested_against_recent(self) -> Finding | None:
        """What the test finds against the latest state, whatever it finds against what was learnt."""
        references = self.references_of(len(self.incidents))
        if references is None:
            return self._second_fault_of_young_state()
        return self.finding(references, self.against_state(len(self.incidents)))

    @cached_property
    def sighting(self) -> Sighting | None:
        """The check of the view against the latest state."""
        return self.look(self.states[-1])

    @property
    def is_tampered(self) -> bool:
        """Whether the view has been lost, moved or covered since the latest state."""
        return self.sighting is not None and self.sighting.diagnosis is not None

    @property
    def is_accepted_view(self) -> bool:
        """Whether the frames are like one of several normal views, which a camera may turn between."""
        return self._has_several_views and is_clearly_quiet(self.against_learnt)

    def look(self, state: RecentState) -> Sighting | None:
        """Check the frames against a state's view, if it has one."""
        return state.tamper_check.look(self.frames) if state.tamper_check else None

    def references_of(self, index: int) -> ReferenceSet | None:
        """Return the reference of a state. What was learnt serves for the first, until it has its own."""
        own = self.states[index].references
        return self.references if own is None and index == 0 else own

    def against_state(self, index: int) -> Comparison | None:
        """Test the frames against a state, if that has a reference."""
        references = self.references_of(index)
        if references is None:
            return None
        return self.against_learnt if references is self.references else self._test(references)

    def finding(
        self, references: ReferenceSet | None, comparison: Comparison | None
    ) -> Finding | None:
        """Return what a test against these references has found, if that is significant."""
        if comparison is None or not comparison.verdict.is_drift:
            return None
        if comparison.reference.is_known(self.frames).mean() > _MOST_LEARNT:
            return None
        diagnosis = comparison.verdict.diagnosis
        assert diagnosis
        if diagnosis.is_sure:
            return Finding(diagnosis, references, comparison)
        if comparison.verdict.p_val >= _LEVEL * self.settings.p_val:
            return None
        # A short reference has seen too little weather to tell a doubtful fault from that.
        if diagnosis.is_fault and self._is_learnt_briefly:
            diagnosis = Diagnosis.of([UNSURE, *diagnosis.kinds], is_fault=False)
            verdict = replace(comparison.verdict, status=diagnosis.status, diagnosis=diagnosis)
            comparison = comparison._replace(verdict=verdict)
        return Finding(diagnosis, references, comparison)

    @cached_property
    def position(self) -> np.ndarray:
        """The mean of the frames' `traits`."""
        return self._position_of(self.frames)

    def position_of_state(self, index: int) -> np.ndarray:
        """Return where a state lies. One that has no frames is taken to lie where the one before it does."""
        assert self.references
        own = self.states[index].mean_traits
        if own is not None and not self.states[index].is_tainted:
            return own
        first = self.references.first
        return self.position_of_state(index - 1) if index else traits(first, first.rows).mean(0)

    @property
    def _has_several_views(self) -> bool:
        return self.references is not None and len(self.references.conditions) > 1

    @property
    def _is_tested(self) -> bool:
        return self.against_learnt is not None and len(self.against_learnt.verdict.evidence) > 0

    @property
    def _is_learnt_briefly(self) -> bool:
        return self.references is None or self.references.first.shortfall is not None

    def _position_of(self, frames: Signals) -> np.ndarray:
        assert self.references
        first = self.references.first
        return traits(first, first.scale(frames)).mean(0)

    def _second_fault_of_young_state(self) -> Finding | None:
        """Return a gross fault that came so soon after the last that no reference of that one exists."""
        frames, overall = self.states[-1].frames, self.change_from_learnt
        if not frames or overall is None or not overall.diagnosis.is_sure:
            return None
        earlier = frames.take(frames[CLOCK] < self.frames[CLOCK][0])
        is_new_kind = overall.diagnosis.kind not in [each.kind for each in self.incidents]
        if len(earlier) < FEWEST_FRAMES or not is_new_kind:
            return None
        at_first = self._position_of(earlier)
        first_step = np.linalg.norm(at_first - self.position_of_state(len(self.incidents) - 1))
        second_step = np.linalg.norm(self.position - at_first)
        return overall if second_step > FAR_WORSE * first_step else None

    def _test(self, references: ReferenceSet) -> Comparison:
        """Test the frames as a run that stands for all the feed's frames in its time, up to one period."""
        n_frames = np.ptp(self.frames[CLOCK]) / max(self.gap, 1e-9)
        spacing = round(min(n_frames, references.first.calibration.span) / len(self.frames))
        run = self.frames.with_columns({SPACING: np.full(len(self.frames), max(spacing, 1))})
        return references.test(run, self.settings)


def is_clearly_quiet(comparison: Comparison | None) -> bool:
    """Return whether a test was made, and is far from an alarm."""
    if comparison is None:
        return False
    return len(comparison.verdict.evidence) > 0 and comparison.verdict.p_val > _CLEARLY_QUIET
