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
from .recent import FeedBasis, RecentState, centre_of, centre_of_reference
from .tampering import TamperResult

# The window slides, so each period is tested several times. To allow for that, a finding needs a p-value
# under this share of `p_val`. A fault that was measured, or that leaves no doubt, needs only `p_val`.
_LEVEL = 0.2
# A feed has recovered only at a p-value over this, so that a barely significant fault does not come and go.
_CLEARLY_QUIET = 0.2
# The frames that were learnt cannot be tested. If they fill more than this share of a window, the rest
# span only a few hours, and their weather would stand for a day.
_MOST_LEARNT = 0.3
FAR_WORSE = 1.3  # A step of so many times a fault's own size is more than that fault growing.


class Finding(NamedTuple):
    """A change that a window shows.

    Attributes
    ----------
    diagnosis : Diagnosis
    references : ReferenceSet, optional
        What the window was tested against, if the change was found by a test.
    comparison : Comparison, optional
        The result of that test.
    """

    diagnosis: Diagnosis
    references: ReferenceSet | None = None
    comparison: Comparison | None = None

    @property
    def is_obvious(self) -> bool:
        """Whether it took no test, because a `TamperCheck` or a `FreezeCheck` has found it."""
        return self.comparison is None

    def from_frame(self, first: int) -> Finding:
        """Diagnose a fault again, from only the window's frames from the index `first` on.

        A fault is noticed while it fills only a part of the window, and the healthy frames can obscure its
        cause. The finding stays as it is unless the later frames show a fault too.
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
    """Some of a feed's latest frames, and their comparisons. Each is made only when it is first needed.

    Attributes
    ----------
    frames : Signals
        Raw signals, evenly spaced.
    gap : float
        The usual seconds from one of the feed's frames to the next.
    references : ReferenceSet, optional
        What was learnt, unless the feed is still learning.
    states : sequence of RecentState
        The states of the feed's `StateChain`. The incident at an index led from the state at that index
        to the next.
    incidents : sequence of OpenIncident
        The open incidents.
    settings : Settings
    """

    frames: Signals
    gap: float
    references: ReferenceSet | None
    states: Sequence[RecentState]
    incidents: Sequence[OpenIncident]
    settings: Settings

    @property
    def basis(self) -> FeedBasis:
        """What the feed's states are built on."""
        return self.states[-1].basis

    @cached_property
    def against_learnt(self) -> Comparison | None:
        """The test against what was learnt, if anything has been."""
        return self._test(self.references) if self.references else None

    @cached_property
    def change_from_learnt(self) -> Finding | None:
        """How the frames differ from what was learnt, if they do."""
        return self.finding(self.references, self.against_learnt)

    @cached_property
    def change_from_recent(self) -> Finding | None:
        """How the frames differ from the latest state, if they do.

        Tampering counts by itself. Any other change counts only if they differ from what was learnt too.
        """
        tested = self.tested_against_recent if self.change_from_learnt else None
        if self.tampering is None or self.tampering.diagnosis is None:
            return tested
        # When a camera turns to another accepted view, the latest state still shows the view before.
        is_like_learnt = self.change_from_learnt is None and _has_evidence(self.against_learnt)
        if self._has_several_views and is_like_learnt:
            return tested
        # The reference knows far more frames than the check, and so tells a cover from a blur more surely.
        is_cover = self.tampering.diagnosis.hidden is not None
        if is_cover and not self._is_learnt_briefly:
            return tested
        return Finding(self.tampering.diagnosis)

    @cached_property
    def tested_against_recent(self) -> Finding | None:
        """What the test finds against the latest state, whatever it finds against what was learnt."""
        references = self.references_of(len(self.incidents))
        if references is None:
            return self._second_fault_of_young_state()
        return self.finding(references, self.against_state(len(self.incidents)))

    @cached_property
    def tampering(self) -> TamperResult | None:
        """The result of checking the view against the latest state, if that state has a fixed view."""
        return self.check_view(self.states[-1])

    @property
    def could_show_faint_fault(self) -> bool:
        """Whether the frames could be tested against what was learnt, and that is long enough."""
        comparison = self.against_learnt
        if comparison is None:
            return False
        return comparison.verdict.status != "unknown" and not comparison.reference.shortfall

    @property
    def is_tampered(self) -> bool:
        """Whether the view has been lost, moved or covered since the latest state."""
        return self.tampering is not None and self.tampering.diagnosis is not None

    @property
    def is_accepted_view(self) -> bool:
        """Whether the frames are like one of several normal views, which a camera may turn between."""
        return self._has_several_views and is_clearly_quiet(self.against_learnt)

    def check_view(self, state: RecentState) -> TamperResult | None:
        """Check the frames against a state's view, if it has one."""
        return state.tamper_check.run(self.frames) if state.tamper_check else None

    def references_of(self, index: int) -> ReferenceSet | None:
        """Return the reference of the state at this index, if it has one.

        What was learnt serves for the normal state, until that has a reference of its own.
        """
        own = self.states[index].references
        return self.references if own is None and index == 0 else own

    def against_state(self, index: int) -> Comparison | None:
        """Test the frames against the state at this index, or return None if it has no reference."""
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
        # A short reference has seen too little weather to tell a doubtful fault from bad weather.
        if diagnosis.is_fault and self._is_learnt_briefly:
            diagnosis = Diagnosis.of([UNSURE, *diagnosis.kinds], is_fault=False)
            verdict = replace(comparison.verdict, status=diagnosis.status, diagnosis=diagnosis)
            comparison = comparison._replace(verdict=verdict)
        return Finding(diagnosis, references, comparison)

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean `change_features` of the frames."""
        assert self.references
        return centre_of(self.references.first, self.frames)

    def centre_of_state(self, index: int) -> np.ndarray:
        """Return the centre of the state at this index.

        A state that has no frames, or has followed a fault, is taken to lie where the one before it does.
        """
        assert self.references
        own = self.states[index].centre
        if own is not None and not self.states[index].has_followed_fault:
            return own
        if index == 0:
            return centre_of_reference(self.references.first)
        return self.centre_of_state(index - 1)

    @property
    def _has_several_views(self) -> bool:
        return self.references is not None and len(self.references.conditions) > 1

    @property
    def _is_learnt_briefly(self) -> bool:
        return self.references is None or self.references.first.shortfall is not None

    def _second_fault_of_young_state(self) -> Finding | None:
        """Return a gross second fault that came before the state of the first had a reference.

        It must be of a new kind, and move the frames much further than the first fault did.
        """
        frames, overall = self.states[-1].frames, self.change_from_learnt
        if not frames or overall is None or not overall.diagnosis.is_sure:
            return None
        earlier = frames.take(frames[CLOCK] < self.frames[CLOCK][0])
        is_new_kind = overall.diagnosis.kind not in [each.kind for each in self.incidents]
        if len(earlier) < FEWEST_FRAMES or not is_new_kind:
            return None
        assert self.references
        with_first = centre_of(self.references.first, earlier)
        first_step = np.linalg.norm(with_first - self.centre_of_state(len(self.incidents) - 1))
        second_step = np.linalg.norm(self.centre - with_first)
        return overall if second_step > FAR_WORSE * first_step else None

    def _test(self, references: ReferenceSet) -> Comparison:
        """Test the frames as one run.

        They are only a sample, so each is given the number of the feed's frames that it stands for. All
        together stand for at most one period.
        """
        n_frames = np.ptp(self.frames[CLOCK]) / max(self.gap, 1e-9)
        spacing = round(min(n_frames, references.first.calibration.span) / len(self.frames))
        run = self.frames.with_columns({SPACING: np.full(len(self.frames), max(spacing, 1))})
        return references.test(run, self.settings)


def is_clearly_quiet(comparison: Comparison | None) -> bool:
    """Return whether a test was made, and is far from an alarm."""
    if comparison is None:
        return False
    return _has_evidence(comparison) and comparison.verdict.p_val > _CLEARLY_QUIET


def _has_evidence(comparison: Comparison | None) -> bool:
    """Return whether a test was made, and any of its frames counted."""
    return comparison is not None and len(comparison.verdict.evidence) > 0
