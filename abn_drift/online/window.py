"""Compares the last period of a feed with what was learnt, and with each of its recent states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..calibration.runs import SPACING
from ..diagnosis.result import Diagnosis
from ..reference.reference_set import Comparison, ReferenceSet
from ..reference.settings import Settings
from ..signals.table import Signals
from ..simulate.kinds import GEOMETRY, WRONG_VIEW
from .incidents import OpenIncident
from .pace import CLOCK
from .recent import RecentState, traits
from .tampering import Sighting

# A window slides, so a period has several chances to alarm. Each test gets this share of `p_val`.
_SHARE_OF_LEVEL = 0.2
# A feed is back only if its p-value is over this. So a fault that is barely significant does not come and go.
_CLEARLY_QUIET = 0.2
_HALF_WAY = (
    0.4  # It must also have come this near to the earlier state, on the way from the faulty one.
)
_STEADY_PERIODS = 7  # After so many, a state is no longer a fault that is still growing.
_FAR_WORSE = 1.3  # A step of so many times a fault's own size is more than that fault growing.
# A change goes on along a line, or back along it, if the cosine of their angle is beyond these. Noise
# goes a part of the way back from a blur, so going back takes more.
_ALONG, _BACK = 0.5, 0.8


class Finding(NamedTuple):
    """A diagnosis, with the test that it came from. That of a `TamperCheck` has none."""

    diagnosis: Diagnosis
    references: ReferenceSet | None = None
    comparison: Comparison | None = None


@dataclass(frozen=True)
class Window:
    """Some of a feed's latest frames. Each comparison is made once, when it is first needed.

    Attributes
    ----------
    frames : Signals
        Raw signals, evenly spaced.
    gap : float
        The usual seconds from one of the feed's frames to the next.
    references : ReferenceSet, optional
        What was learnt, unless the feed is still learning.
    states : sequence of RecentState
        The feed with no incident, and then with each of its `incidents` in turn.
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
    def sighting(self) -> Sighting | None:
        """The check of the view against the latest state."""
        return self._look(self.states[-1])

    @property
    def _is_accepted_view(self) -> bool:
        """Whether the frames are like one of several normal views, which a camera may turn between."""
        has_several = self.references is not None and len(self.references.conditions) > 1
        return (
            has_several
            and self.against_learnt is not None
            and _is_clearly_quiet(self.against_learnt)
        )

    @property
    def is_tampered(self) -> bool:
        """Whether the view has been lost, moved or covered since the latest state."""
        return self.sighting is not None and self.sighting.diagnosis is not None

    @cached_property
    def overall(self) -> Finding | None:
        """How the frames differ from what was learnt."""
        return _finding(self.references, self.against_learnt)

    @cached_property
    def sudden(self) -> Finding | None:
        """How they differ from the latest state, if that is plain or they differ from what was learnt too."""
        tested = self._from_latest if self.overall else None
        if not self.is_tampered or self._is_accepted_view:
            return tested
        assert self.sighting
        assert self.sighting.diagnosis
        # A cover is told from a blur, say, more surely by the reference, which knows far more frames.
        is_cover = self.sighting.diagnosis.hidden is not None
        if is_cover and self.references and not self.references.first.shortfall:
            return tested
        return Finding(self.sighting.diagnosis)

    @cached_property
    def back_to(self) -> int | None:
        """The index of the earliest state that the feed has returned to, if any."""
        return next((depth for depth in range(len(self.incidents)) if self._is_back(depth)), None)

    @property
    def is_same_fault(self) -> bool:
        """Whether the frames have moved along the line of a standing fault, which has then grown or eased.

        One that gets far worse at once, or worse after a steady spell, has a new cause.
        """
        if self.references is None or self.is_tampered:
            return False
        step = self._mean_traits - self._traits_of(len(self.incidents))
        was_steady = self.states[-1].n_periods >= _STEADY_PERIODS
        for depth in range(len(self.incidents)):
            way = self._traits_of(depth + 1) - self._traits_of(depth)
            cosine = step @ way / (np.linalg.norm(step) * np.linalg.norm(way) + 1e-9)
            is_small = np.linalg.norm(step) < _FAR_WORSE * np.linalg.norm(way)
            is_growth = not was_steady and (is_small or self.states[depth].is_tainted)
            if cosine < -_BACK or (cosine > _ALONG and is_growth):
                return True
        return False

    @property
    def has_earlier_view(self) -> bool:
        """Whether the view is in its place in any state before the latest."""
        sightings = map(self._look, self.states[:-1])
        return any(sighting is not None and sighting.is_in_place for sighting in sightings)

    def references_of(self, depth: int) -> ReferenceSet | None:
        """Return the reference of a state. What was learnt serves for the first, until it has its own."""
        own = self.states[depth].references
        return self.references if own is None and depth == 0 else own

    @cached_property
    def _from_latest(self) -> Finding | None:
        """A state that follows the feed varies more than what was learnt, so its test has less power.

        Where what was learnt has raised the alarm, the state therefore only has to be sure of the fault.
        """
        references = self.references_of(len(self.incidents))
        comparison = self._test_state(references)
        finding = _finding(references, comparison)
        if finding or comparison is None or self.states[-1].n_periods < _STEADY_PERIODS / 2:
            return finding
        if self.overall is None or not self.overall.diagnosis.is_fault:
            return None
        assert self.against_learnt
        alarm = replace(comparison.verdict, is_drift=True, fired=self.against_learnt.verdict.fired)
        verdict = comparison.reference.diagnosed(comparison.scaled, alarm)
        finding = _finding(references, comparison._replace(verdict=verdict))
        return finding if finding and finding.diagnosis.is_sure else None

    def _is_back(self, depth: int) -> bool:
        sighting = self._look(self.states[depth])
        if sighting is not None and not sighting.is_in_place:
            return False
        if self.against_learnt is None:
            return sighting is not None
        if depth == 0 and _is_clearly_quiet(self.against_learnt):
            return True

        if not self._has_left(depth):
            return False
        earlier = self._test_state(self.references_of(depth))
        if earlier is not None and _is_clearly_quiet(earlier):
            return True
        # After a repair the scene or the season may be another, and then only the fault is gone.
        incident = self.incidents[depth]
        if incident.status != "fault":
            return False
        if earlier is None:
            return self._is_accounted_for(self.incidents[:depth])
        return not _shows_plain_fault(earlier)

    def _is_accounted_for(self, incidents: Sequence[OpenIncident]) -> bool:
        """Return whether the frames show no fault against what was learnt, but for those incidents' own."""
        if self.overall is None or not self.overall.diagnosis.is_fault:
            return True
        return self.overall.diagnosis.kind in [incident.kind for incident in incidents]

    def _has_left(self, depth: int) -> bool:
        """Return whether the feed has left the state of the incident at this index, toward the one before."""
        if self.incidents[depth].kind in (GEOMETRY, WRONG_VIEW):
            faulty = self._look(self.states[depth + 1])
            if faulty is not None and self.states[depth].tamper_check is not None:
                return not faulty.is_in_place
        # A state from an earlier release has only a reference, and a tainted one shows no way back.
        is_unmeasured = self.states[depth + 1].inherited and not self.states[depth + 1].frames
        if is_unmeasured or self.states[depth].is_tainted:
            return self.is_tampered or self._from_latest is not None
        return self._progress_from(depth) < _HALF_WAY

    def _progress_from(self, depth: int) -> float:
        """Return where the frames lie on the way from a state, at 0, to the one that followed it, at 1."""
        before = self._traits_of(depth)
        way = self._traits_of(depth + 1) - before
        return float((self._mean_traits - before) @ way / (way @ way + 1e-9))

    @cached_property
    def _mean_traits(self) -> np.ndarray:
        assert self.references
        first = self.references.first
        return traits(first, first.scale(self.frames)).mean(0)

    def _traits_of(self, depth: int) -> np.ndarray:
        """Return where a state lies. One that has no frames is taken to lie where the one before it does."""
        assert self.references
        own = self.states[depth].mean_traits
        if own is not None and not self.states[depth].is_tainted:
            return own
        first = self.references.first
        return self._traits_of(depth - 1) if depth else traits(first, first.rows).mean(0)

    def _look(self, state: RecentState) -> Sighting | None:
        return state.tamper_check.look(self.frames) if state.tamper_check else None

    def _test_state(self, references: ReferenceSet | None) -> Comparison | None:
        if references is None:
            return None
        return self.against_learnt if references is self.references else self._test(references)

    def _test(self, references: ReferenceSet) -> Comparison:
        """Test the frames as a run that stands for all the feed's frames in its time, up to one period."""
        n_frames = np.ptp(self.frames[CLOCK]) / max(self.gap, 1e-9)
        spacing = round(min(n_frames, references.first.calibration.span) / len(self.frames))
        run = self.frames.with_columns({SPACING: np.full(len(self.frames), max(spacing, 1))})
        return references.test(
            run, replace(self.settings, p_val=_SHARE_OF_LEVEL * self.settings.p_val)
        )


def _finding(references: ReferenceSet | None, comparison: Comparison | None) -> Finding | None:
    if comparison is None or not comparison.verdict.is_drift:
        return None
    assert comparison.verdict.diagnosis
    return Finding(comparison.verdict.diagnosis, references, comparison)


def _is_clearly_quiet(comparison: Comparison) -> bool:
    verdict = comparison.verdict
    return len(verdict.evidence) > 0 and verdict.p_val > max(_CLEARLY_QUIET, verdict.threshold)


def _shows_plain_fault(comparison: Comparison) -> bool:
    diagnosis = comparison.verdict.diagnosis
    return diagnosis is not None and diagnosis.is_plain
