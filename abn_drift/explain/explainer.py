"""Builds an `Explanation` of a batch or a stream from its cause, place, ranking and harm."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit

from ..diagnosis.result import Diagnosis, Status
from ..images import context
from ..images.labels import per_image
from ..images.times import span
from ..networks.heads import EMBEDDING, REGRESSION
from ..networks.network import BuiltIn
from ..online.stream import MAX_DIAGNOSED, Stream
from ..reference.detector import Detector
from ..reference.harm import Harm, level_of
from ..reference.readings import read_all
from ..reference.reference import CONDITION, Reference
from ..reference.reference_set import Comparison, ReferenceSet
from ..reference.verdict import Verdict
from ..signals.classes import distinct_names
from ..signals.encoder import Encoder, Pictures
from ..signals.families import ATTENDED, ATTENTION_MAP
from ..signals.table import Signals
from ..simulate.kinds import CLASS_MIX, FROZEN_FEED, OBSTRUCTION, SEEN_REFERENCE, UNFAMILIAR, UNSURE
from ..stats import counts
from ..stats.tails import affected_share
from ..table import Table
from .cause import Cause, describe_cause
from .content import Content
from .effect import effect_on_answers
from .explanation import Example, Explanation
from .focus import Focus, focus_of_change, focus_of_region
from .image_table import ImageTable
from .labelling import Labelling
from .mistakes import Mistakes, estimate_mistakes
from .mix import class_mix
from .names import shared_folder, short_names
from .place import Place, locate
from .summary import BUILT_IN, USERS_MODEL

N_EXAMPLES = 12  # So many of the strangest images are kept, for the report to show.
# Which those are is known only once all have been read. So many are held by each way of being strange.
_N_HELD = 2 * N_EXAMPLES
_N_OF_GROUP = 6  # So many images of each cluster fill a row of the report.
_CAUSES_WITHOUT_PLACE = (FROZEN_FEED, SEEN_REFERENCE)  # These change no part of an image.


def explain_batch(detector: Detector, x: Any, groups: Any, times: Any) -> Explanation:
    """Test and explain images from any source, with the groups and times that are stated.

    The images are read once. Only their mean and the strangest few are kept as pictures.
    """
    settings, latest = detector.settings, detector.references

    def strangeness_in_nearest_condition(part: Signals) -> np.ndarray:
        pairs = zip(latest.conditions, latest.scale(part))
        return np.min([each.strangeness.in_each_way(scaled) for each, scaled in pairs], axis=0)

    signals, pictures, mean = detector.encoder.observe_keeping(
        x, settings.batch_size, settings.verbose, _N_HELD, strangeness_in_nearest_condition
    )
    references = detector.references_for(signals)
    signals = signals.with_columns(context.stated(len(signals), groups, times))
    comparison = detector.test(signals, references)
    feed = None
    if isinstance(x, (str, os.PathLike)):
        feed = os.path.basename(os.path.abspath(x))
    stated = None if groups is None else per_image(groups, len(signals), "groups")
    return _explain(detector, references, comparison, pictures, mean, feed, stated)


def explain_stream(detector: Detector, stream: Stream) -> Explanation:
    """Explain a stream's frames since its change began, or all its kept frames if no alarm stands.

    The status is the one that the last frame got. The alarm chose the frames, so no p-value would be
    valid for them, and none is given.
    """
    scaled, pictures = stream.since_change()
    condition = int(scaled[CONDITION][-1]) if CONDITION in scaled else 0
    reference = stream.references.conditions[condition]
    as_batch = reference.test(scaled, detector.settings)

    is_alarming = stream.change_time is not None
    diagnosis, evidence = None, np.arange(len(scaled))
    if is_alarming:
        diagnosis, evidence = _diagnose_alarm(reference, scaled, as_batch.fired, stream.status)
    verdict = replace(
        as_batch,
        is_drift=is_alarming,
        status=stream.status,
        diagnosis=diagnosis,
        evidence=evidence,
        cautions=[],
    )
    comparison = Comparison(condition, reference, scaled, verdict)
    mean = np.mean(list(pictures.values()), 0) if pictures else None
    explanation = _explain(detector, stream.references, comparison, pictures, mean)
    return replace(explanation, p_val=None, threshold=None)


def _diagnose_alarm(
    reference: Reference, frames: Table, fired: list[str], status: Status
) -> tuple[Diagnosis, np.ndarray]:
    """Return a diagnosis that agrees with a stream's `status`, and the indices of the frames behind it.

    All the frames since the change show a faint cause best. But the status rests on only the last of
    them, and they can differ, as when an alarm outlasts its fault. If neither agrees, no cause is named.
    """
    every = np.arange(len(frames))
    latest = every[-MAX_DIAGNOSED:]
    for indices in every, latest:
        diagnosis = reference.diagnoser.diagnose(frames.take(indices), fired)
        if diagnosis.status == status:
            return diagnosis, indices
    return Diagnosis.of([UNSURE], is_fault=status == "fault"), latest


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
        """The verdict's, unless `min_distance` held the alarm back."""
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
        strangeness = self.reference.strangeness.along(rises, self.scaled)
        return Content(self.scaled, self.reference.unseen_rows, strangeness, rises[1:])

    @cached_property
    def strange_share(self) -> float:
        """The share of the evidence that is too strange for the reference."""
        strangeness = self.reference.strangeness
        if not (self.is_new_content and self.content.clusters):
            return affected_share(strangeness.of_faults(self.evidence), strangeness.usual_of_faults)
        if not self.reference.calibration.is_exchangeable:
            # All of a lot's images are a little strange, so only those that are plainly so are counted.
            return float(self.content.is_unfamiliar.mean())
        along_batch = partial(strangeness.along, strangeness.rises(self.scaled))
        return affected_share(along_batch(self.evidence), along_batch(self.sample))

    @cached_property
    def ranking(self) -> np.ndarray:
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


def _explain(
    detector: Detector,
    references: ReferenceSet,
    comparison: Comparison,
    pictures: Pictures,
    mean: np.ndarray | None = None,
    feed: str | None = None,
    groups: np.ndarray | None = None,
) -> Explanation:
    """Gather the parts of an explanation.

    `mean` is the batch's mean image, `feed` its source's name, and `groups` those that the user stated.
    """
    encoder = detector.encoder
    _, reference, scaled, verdict = comparison
    rows = reference.marginals.rows
    analysis = _Analysis(encoder, reference, scaled, verdict)
    cause = analysis.cause
    focus = analysis.focus()
    harm = references.harm(comparison)
    mistakes = _mistakes(analysis, *references.labelled_for(comparison), harm)
    mix = class_mix(encoder, rows, scaled)
    drift_detected = verdict.is_drift or bool(verdict.fired)
    effect = effect_on_answers(encoder, reference, scaled, drift_detected)
    readings = read_all(encoder, references, comparison, harm)
    classes = list(encoder.classes) if encoder.classifies else []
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
        harm_level=level_of(harm),
        missed=mistakes.missed,
        wrongly_flagged=mistakes.wrongly_flagged,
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
        clusters=analysis.content.clusters,
        worst=analysis.examples(analysis.ranking[:N_EXAMPLES].tolist(), pictures),
        means=(_mean_picture(reference), encoder.spec.shown(mean)),
        _shown_groups=analysis.shown_groups(pictures),
        _images=ImageTable(
            analysis.content,
            reference.strangeness,
            reference.calibration,
            classes,
            _has_confidence(encoder),
            groups,
        ),
        _map_extent=_map_extent(encoder),
        _labelling=Labelling.of(encoder, scaled, detector.settings.seed),
    )


def _mistakes(
    analysis: _Analysis, reference: Reference, batch: Table, harm: Harm | None
) -> Mistakes:
    """Estimate the mistakes by class, against the reference whose labels serve the batch."""
    if harm is None or reference.harm_estimator is None:
        return Mistakes({}, {})
    names = distinct_names(analysis.encoder.classes)
    estimate = partial(estimate_mistakes, names, reference.harm_estimator, reference.labelled)
    mistakes = estimate(batch, harm.accuracy)
    is_familiar = ~analysis.content.is_unfamiliar
    if analysis.is_new_content and is_familiar.mean() > 0.5:
        # A few new things among the old are probably of no known class, so none of those has missed them.
        return mistakes._replace(missed=estimate(batch.take(is_familiar), accuracy=1.0).missed)
    return mistakes


def _has_confidence(encoder: Encoder) -> bool:
    return bool(encoder.classes) and encoder.task not in (REGRESSION, EMBEDDING)


def _mean_confidence(encoder: Encoder, scaled: Table) -> float | None:
    """Return the mean top probability or score, or None for a model that gives none."""
    return float(expit(scaled["confidence"]).mean()) if _has_confidence(encoder) else None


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
