"""Measures one tested batch for its explanation: its cause, its place and its strangest images."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from ..diagnosis.result import Diagnosis
from ..reference.harm import Harm
from ..reference.reference import Reference
from ..reference.verdict import Verdict
from ..signals.classes import distinct_names
from ..signals.encoder import Encoder, Pictures
from ..signals.families import ATTENDED, ATTENTION_MAP
from ..signals.table import Signals
from ..simulate.kinds import CLASS_MIX, FROZEN_FEED, OBSTRUCTION, SEEN_REFERENCE, UNFAMILIAR
from ..stats import counts
from ..stats.tails import affected_share
from ..table import Table
from .cause import Cause, describe_cause
from .content import Content
from .explanation import Example
from .focus import Focus, focus_of_change, focus_of_region
from .mistakes import Mistakes, estimate_mistakes
from .names import short_names
from .place import Place, locate

_N_OF_GROUP = 6  # This many images of each cluster fill a row of the report.
_CAUSES_WITHOUT_PLACE = (FROZEN_FEED, SEEN_REFERENCE)  # These change no part of an image.


@dataclass(frozen=True)
class Analysis:
    """The measurements of one tested batch. Each is made once, when it is first needed.

    Attributes
    ----------
    encoder : Encoder
    reference : Reference
        That of the condition which the verdict is against.
    scaled : Signals
        The whole batch.
    verdict : Verdict
    """

    encoder: Encoder
    reference: Reference
    scaled: Signals
    verdict: Verdict

    @property
    def sample(self) -> Table:
        return self.reference.sample

    @cached_property
    def evidence_indices(self) -> np.ndarray:
        """The indices of the images that the verdict rests on, or of all if it rests on none."""
        if len(self.verdict.evidence):
            return self.verdict.evidence
        return np.arange(len(self.scaled))

    @cached_property
    def evidence(self) -> Table:
        return self.scaled.take(self.evidence_indices)

    @property
    def diagnosis(self) -> Diagnosis | None:
        """The verdict's diagnosis, or None if there is no alarm or `min_distance` held it back."""
        return self.verdict.diagnosis if self.verdict.is_drift else None

    @property
    def is_new_content(self) -> bool:
        return self.diagnosis is not None and self.diagnosis.kind == UNFAMILIAR

    @property
    def is_obstructed(self) -> bool:
        """Whether something hides a part of the view, and not all of it."""
        if self.diagnosis is None:
            return False
        return self.diagnosis.kind == OBSTRUCTION and not self.diagnosis.is_blank

    @cached_property
    def content(self) -> Content:
        rises = self.reference.strangeness.rises(self.scaled)
        strangeness = self.reference.strangeness.blended_score(rises, self.scaled)
        of_novelty = rises[1:]  # The first is that of the fault score.
        return Content(self.scaled, self.reference.unseen_rows, strangeness, of_novelty)

    @cached_property
    def strange_share(self) -> float:
        """The share of the evidence that is too strange for the reference."""
        strangeness = self.reference.strangeness
        if not (self.is_new_content and self.content.clusters):
            return affected_share(
                strangeness.fault_score(self.evidence), strangeness.usual_fault_scores
            )
        if not self.reference.calibration.is_exchangeable:
            # All of a lot's images are a little strange, so only those that are plainly so are counted.
            return float(self.content.is_unfamiliar.mean())
        blended_score = partial(strangeness.blended_score, strangeness.rises(self.scaled))
        return affected_share(blended_score(self.evidence), blended_score(self.sample))

    @cached_property
    def ranking(self) -> np.ndarray:
        """The indices of the images, the strangest first."""
        return np.argsort(-self.content.strangeness, kind="stable")

    @cached_property
    def place(self) -> Place:
        p_val = self.verdict.threshold
        hidden = self.diagnosis.hidden if self.diagnosis else None
        return locate(self.reference, self.evidence, self.sample, p_val, self.is_obstructed, hidden)

    @cached_property
    def cause(self) -> Cause | None:
        if self.diagnosis is None:
            return None
        # A change that is too faint to count in single images is taken to lie in all of them.
        share = self.strange_share if self.strange_share > 0 else 1.0
        return describe_cause(
            self.encoder,
            self.reference,
            self.diagnosis,
            self.evidence,
            self.sample,
            self.place,
            share,
        )

    def share_affected(self) -> float:
        """Return the share of strange images or, for another class mix, of images that changed class."""
        if self.cause is None or self.cause.kind != CLASS_MIX:
            return self.strange_share
        marginals = self.reference.marginals
        old_counts = marginals.class_counts(marginals.rows)
        return counts.distance(old_counts, marginals.class_counts(self.evidence))

    def focus(self) -> Focus:
        """Return whether the change lies on the object or on the background."""
        if self.cause is None or not self.encoder.attends:
            return Focus()
        focus = Focus()
        if self.cause.kind not in _CAUSES_WITHOUT_PLACE and ATTENDED.name in self.scaled:
            focus = focus_of_change(self.reference, self.evidence, self.verdict.fired)
        if self.is_obstructed and self.place.is_local:
            on_object = focus.part == "object"
            focus = focus_of_region(self.encoder.spec, self.sample, self.place.region, on_object)
        return focus

    def ranked_names(self) -> list[str] | None:
        """Return the images' names, the strangest first, or None if no image has one."""
        names = self.scaled["name"]
        if not any(isinstance(name, str) for name in names):
            return None
        return [str(name) for name in names[self.ranking]]

    def examples(self, indices: list[int], pictures: Pictures) -> list[Example]:
        """Return some of the images, each with its picture if that was kept."""
        encoder, scaled = self.encoder, self.scaled
        is_fault = self.verdict.status == "fault"
        return [
            Example(
                name=name,
                predicted=encoder.classes[scaled["predicted"][i]] if encoder.classifies else None,
                image=encoder.spec.shown(pictures.get(i)),
                attention=expit(ATTENTION_MAP.of(scaled)[i]) if encoder.attends else None,
                place=None if is_fault else self.content.strange_place(i),
            )
            for i, name in zip(indices, short_names(scaled["name"], indices))
        ]

    def shown_groups(self, pictures: Pictures) -> list[list[Example]]:
        """Return a few images of each cluster if the change is no fault, those with a picture first."""
        if self.diagnosis is None or self.diagnosis.is_fault:
            return []
        shown = [
            sorted(each.indices, key=lambda i: i not in pictures) for each in self.content.clusters
        ]
        return [self.examples(indices[:_N_OF_GROUP], pictures) for indices in shown]

    def mistakes(self, reference: Reference, batch: Table, harm: Harm | None) -> Mistakes:
        """Estimate the mistakes by class, given what `ReferenceSet.labelled_for` and `harm` returned."""
        if harm is None or reference.harm_estimator is None:
            return Mistakes({}, {})
        names = distinct_names(self.encoder.classes)
        estimate = partial(estimate_mistakes, names, reference.harm_estimator, reference.labelled)
        mistakes = estimate(batch, harm.accuracy)
        is_familiar = ~self.content.is_unfamiliar
        if self.is_new_content and is_familiar.mean() > 0.5:
            # A few new things among the old are probably of no known class, so no class has missed them.
            of_familiar = estimate(batch.take(is_familiar), accuracy=1.0)
            return mistakes._replace(missed=of_familiar.missed)
        return mistakes
