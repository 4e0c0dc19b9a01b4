"""Builds an `Explanation` of a batch or a stream from its cause, place, ranking and harm."""

from __future__ import annotations

import os
from dataclasses import replace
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
from ..reference.harm import level_of
from ..reference.readings import read_all
from ..reference.reference import CONDITION, Reference
from ..reference.reference_set import Comparison, ReferenceSet
from ..signals.encoder import Encoder, Pictures
from ..signals.table import Signals
from ..simulate.kinds import UNSURE
from ..table import Table
from .analysis import Analysis
from .effect import effect_on_answers
from .explanation import Explanation
from .image_table import ImageTable
from .labelling import Labelling
from .mix import class_mix
from .names import shared_folder
from .summary import BUILT_IN, USERS_MODEL

N_EXAMPLES = 12  # This many of the strangest images are kept, for the report to show.
# Which those are is known only once all have been read. Until then, this many are held for each score.
_N_HELD = 2 * N_EXAMPLES


def explain_batch(detector: Detector, x: Any, groups: Any, times: Any) -> Explanation:
    """Test and explain images from any source, with the groups and times that are stated.

    The images are read once. Only their mean and the strangest few are kept as pictures.
    """
    settings, latest = detector.settings, detector.references

    def strangeness_in_nearest_condition(part: Signals) -> np.ndarray:
        pairs = zip(latest.conditions, latest.scale(part))
        return np.min([each.strangeness.all_scores(scaled) for each, scaled in pairs], axis=0)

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
    analysis = Analysis(encoder, reference, scaled, verdict)
    cause = analysis.cause
    focus = analysis.focus()
    harm = references.harm(comparison)
    mistakes = analysis.mistakes(*references.labelled_for(comparison), harm)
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
