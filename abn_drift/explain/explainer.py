"""Builds an `Explanation` of a batch or a stream from its cause, place, ranking and harm."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from ..diagnosis.diagnoser import SAMPLE
from ..diagnosis.result import Diagnosis
from ..images import context
from ..images.times import span
from ..networks.heads import EMBEDDING, REGRESSION
from ..networks.network import BuiltIn
from ..online.stream import Stream
from ..reference.detector import Detector
from ..reference.readings import read
from ..reference.reference import CONDITION, Reference
from ..reference.reference_set import Comparison, ReferenceSet
from ..reference.verdict import Verdict
from ..signals.encoder import Encoder, Pictures
from ..signals.families import ATTENDED, ATTENTION_MAP
from ..signals.table import Signals
from ..simulate.kinds import CLASS_MIX, FROZEN_FEED, OBSTRUCTION, SEEN_REFERENCE
from ..stats import counts
from ..stats.tails import affected_share
from ..table import Table
from .cause import Cause, describe_cause
from .effect import effect_on_answers
from .explanation import Example, Explanation
from .focus import Focus, focus_of_change, focus_of_region
from .harm import MIN_LABELLED, Harm, HarmLevel, estimate_harm
from .labelling import Labelling
from .mix import ClassMix, class_mix
from .place import Place, locate
from .ranking import shared_folder, short_names, strangeness_of
from .summary import BUILT_IN, USERS_MODEL

N_EXAMPLES = 12  # So many of the strangest images are kept, for the report to show.
_CAUSES_WITHOUT_PLACE = (FROZEN_FEED, SEEN_REFERENCE)  # These change no part of an image.


def explain_batch(detector: Detector, x: Any, groups: Any, times: Any) -> Explanation:
    """Test and explain images from any source, with the groups and times that are stated.

    The images are read once. Only their mean and the strangest few are kept as pictures.
    """
    settings, latest = detector.settings, detector.references

    def strangeness_in_nearest_condition(part: Signals) -> np.ndarray:
        pairs = zip(latest.conditions, latest.scale(part))
        return np.min([strangeness_of(reference, scaled) for reference, scaled in pairs], axis=0)

    signals, pictures, mean = detector.encoder.observe_keeping(
        x, settings.batch_size, settings.verbose, N_EXAMPLES, strangeness_in_nearest_condition
    )
    references = detector.references_for(signals)
    signals = signals.with_columns(context.stated(len(signals), groups, times))
    comparison = detector.test(signals, references)
    feed = None
    if isinstance(x, (str, os.PathLike)):
        feed = os.path.basename(os.path.abspath(x))
    return _explain(detector, references, comparison, pictures, mean, feed)


def explain_stream(detector: Detector, stream: Stream) -> Explanation:
    """Explain a stream's frames since its change. The alarm chose them, so they have no valid p-value."""
    scaled, pictures = stream.since_change()
    condition = int(scaled[CONDITION][-1]) if CONDITION in scaled else 0
    reference = stream.references.conditions[condition]
    is_alarming = stream.change_time is not None

    as_batch = reference.test(scaled, detector.settings)
    diagnosis = reference.diagnoser.diagnose(scaled, as_batch.fired) if is_alarming else None
    verdict = replace(
        as_batch,
        is_drift=is_alarming,
        status=diagnosis.status if diagnosis else stream.status,
        diagnosis=diagnosis,
        evidence=np.arange(len(scaled)),
        cautions=[],
    )
    comparison = Comparison(condition, reference, scaled, verdict)
    mean = np.mean(list(pictures.values()), 0) if pictures else None
    explanation = _explain(detector, stream.references, comparison, pictures, mean)
    return replace(explanation, p_val=None, threshold=None)


def explain_comparison(
    detector: Detector, references: ReferenceSet, comparison: Comparison
) -> Explanation:
    """Explain a batch that has already been tested against `references`, without its pictures."""
    return _explain(detector, references, comparison, pictures={})


@dataclass(frozen=True)
class _Analysis:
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

    @cached_property
    def sample(self) -> Table:
        """Some of the reference's held-out rows, which stand for all."""
        return _sample_of(self.reference)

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
        """The verdict's, unless `min_distance` held the alarm back."""
        return self.verdict.diagnosis if self.verdict.is_drift else None

    @property
    def is_obstructed(self) -> bool:
        """Whether something hides a part of the view, and not all of it."""
        if self.diagnosis is None:
            return False
        return self.diagnosis.kind == OBSTRUCTION and not self.diagnosis.is_blank

    @cached_property
    def strangeness(self) -> np.ndarray:
        return strangeness_of(self.reference, self.scaled)

    @cached_property
    def strange_share(self) -> float:
        """The share of the evidence that is too strange for the reference."""
        usual = strangeness_of(self.reference, self.sample)
        return affected_share(self.strangeness[self.evidence_indices], usual)

    @cached_property
    def ranking(self) -> np.ndarray:
        return np.argsort(-self.strangeness, kind="stable")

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

    def examples(self, pictures: Pictures) -> list[Example]:
        """Return the strangest images, each with its picture if that was kept."""
        encoder, scaled = self.encoder, self.scaled
        indices = self.ranking[:N_EXAMPLES].tolist()
        return [
            Example(
                name=name,
                predicted=encoder.classes[scaled["predicted"][i]] if encoder.classifies else None,
                image=encoder.spec.shown(pictures.get(i)),
                attention=expit(ATTENTION_MAP.of(scaled)[i]) if encoder.attends else None,
            )
            for i, name in zip(indices, short_names(scaled["name"], indices))
        ]


def _explain(
    detector: Detector,
    references: ReferenceSet,
    comparison: Comparison,
    pictures: Pictures,
    mean: np.ndarray | None = None,
    feed: str | None = None,
) -> Explanation:
    """Gather the parts of an explanation. `mean` is the batch's mean image, and `feed` its source's name."""
    encoder = detector.encoder
    _, reference, scaled, verdict = comparison
    rows = reference.marginals.rows
    analysis = _Analysis(encoder, reference, scaled, verdict)
    cause = analysis.cause
    focus = analysis.focus()
    harm = _harm(references, comparison)
    mix = class_mix(encoder, rows, scaled)
    drift_detected = verdict.is_drift or bool(verdict.fired)
    effect = effect_on_answers(encoder, reference, scaled, drift_detected)
    in_order = scaled.take(context.in_order(scaled))
    readings = read(
        in_order, reference.rows, reference.scaler.template, reference.calibration, encoder.spec
    )
    start, end = span(scaled["time"])
    return Explanation(
        is_drift=verdict.is_drift,
        status=verdict.status,
        calibration=verdict.calibration,
        p_val=verdict.p_val,
        threshold=verdict.threshold,
        distance=verdict.distance,
        families=verdict.families,
        n_images=len(scaled),
        n_counted=verdict.n_counted,
        n_ref=len(reference.rows),
        cautions=verdict.cautions,
        cause=cause.words if cause else None,
        cause_kind=cause.kind if cause else None,
        runners_up=cause.runners_up if cause else [],
        readings=readings.values,
        usual=readings.usual,
        where=analysis.place,
        changed_part=focus.part,
        focus=focus.words,
        ranking=analysis.ranking,
        ranked_names=analysis.ranked_names(),
        share_affected=analysis.share_affected(),
        estimated_accuracy=harm.accuracy if harm else None,
        accuracy_interval=harm.interval if harm else None,
        reference_accuracy=harm.reference_accuracy if harm else None,
        harm_level=_harm_level(harm, mix, reference.guessed_labels),
        accuracy_of=BUILT_IN if isinstance(encoder.network, BuiltIn) else USERS_MODEL,
        n_labelled=0,
        task=encoder.task,
        effect=effect.words,
        outputs=effect.outputs,
        class_shares=mix.shares,
        flooded=mix.flooded,
        vanished=mix.vanished,
        guessed_labels=reference.guessed_labels,
        confidence=_mean_confidence(encoder, scaled),
        reference_confidence=_mean_confidence(encoder, rows),
        feed=feed or _folder_name(scaled),
        start=start,
        end=end,
        worst=analysis.examples(pictures),
        means=(_mean_picture(reference), encoder.spec.shown(mean)),
        _map_extent=_map_extent(encoder),
        _labelling=Labelling.of(encoder, scaled, detector.settings.seed),
    )


def _sample_of(reference: Reference) -> Table:
    return reference.marginals.rows.thinned(SAMPLE)


def _harm(references: ReferenceSet, comparison: Comparison) -> Harm | None:
    """Estimate the harm against the batch's own condition if that has labels, and else against the first.

    So a condition keeps its cost after it has been accepted.
    """
    reference, batch = comparison.reference, comparison.scaled
    if len(reference.labelled) < MIN_LABELLED:
        reference = references.first
        batch = references.on_scale(batch, 0)
    sample = _sample_of(reference)
    strangeness = strangeness_of(reference, sample), strangeness_of(reference, batch)
    return estimate_harm(batch, sample, reference.labelled, strangeness)


def _harm_level(harm: Harm | None, mix: ClassMix, guessed_labels: bool) -> HarmLevel:
    """Return the estimate's level, but not "harmless" on guessed labels or where a class has moved far."""
    if harm is None:
        return "unclear"
    has_class_moved = bool(mix.flooded or mix.vanished)
    is_doubtful = guessed_labels or has_class_moved
    if harm.level == "harmless" and is_doubtful:
        return "unclear"
    return harm.level


def _mean_confidence(encoder: Encoder, scaled: Table) -> float | None:
    """Return the mean top probability or score, or None for a model that gives none."""
    if not encoder.classes or encoder.task in (REGRESSION, EMBEDDING):
        return None
    return float(expit(scaled["confidence"]).mean())


def _folder_name(scaled: Table) -> str | None:
    return os.path.basename(shared_folder(scaled["name"])) or None


def _mean_picture(reference: Reference) -> np.ndarray | None:
    return None if reference.picture is None else reference.picture / 255


def _map_extent(encoder: Encoder) -> np.ndarray | None:
    """Return `Explanation._map_extent`."""
    if not encoder.attends:
        return None
    spec = encoder.spec
    return np.array(
        [[part.start / side, part.stop / side] for part, side in zip(spec.seen, spec.size)]
    )
