"""Puts cause, place, ranking and harm together."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..diagnosis.diagnoser import SAMPLE
from ..images import context
from ..images import times as clock
from ..images.spec import ImageSpec
from ..networks.heads import EMBEDDING, REGRESSION
from ..networks.network import BuiltIn
from ..online.stream import Stream
from ..reference.detector import Detector
from ..reference.reference import CONDITION, Reference
from ..reference.reference_set import Comparison, ReferenceSet
from ..signals.encoder import Pictures
from ..signals.families import ATTENDED, ATTENTION_MAP, OUTLIERS
from ..signals.table import Signals
from ..simulate.kinds import CLASS_MIX, FROZEN_FEED, OBSTRUCTION, SEEN_REFERENCE
from ..stats import counts
from ..stats.tails import affected_share
from ..table import Table
from . import focus
from .effect import effect_on
from .explanation import Explanation
from .findings import BUILT_IN, OWN_MODEL, Example
from .harm import FEWEST_LABELLED, Harm, estimate
from .labelling import Labelling
from .mix import class_mix
from .place import locate
from .wording import describe

KEPT_PICTURES = 12
_NOWHERE = (FROZEN_FEED, SEEN_REFERENCE)  # Causes that change no part of an image.


def explain_batch(detector: Detector, x: Any, groups: Any, times: Any) -> Explanation:
    settings, latest = detector.settings, detector.references

    def priority(part: Signals) -> np.ndarray:
        views = zip(latest.conditions, latest.scale(part))
        return np.min([strangeness_of(baseline, view) for baseline, view in views], axis=0)

    signals, pictures, mean = detector.encoder.observe_keeping(
        x, settings.batch_size, settings.verbose, KEPT_PICTURES, priority
    )
    normal = detector.references_for(signals)
    judged = detector.test(
        signals.with_columns(context.stated(len(signals), groups, times)), normal
    )
    feed = os.path.basename(os.path.abspath(x)) if isinstance(x, (str, os.PathLike)) else None
    return _explain(detector, normal, judged, pictures, mean, feed)


def explain_stream(detector: Detector, stream: Stream) -> Explanation:
    """The alarm chose these frames, so they have no fair p-value."""
    scaled, pictures = stream.since_change()
    condition = int(scaled[CONDITION][-1]) if CONDITION in scaled else 0
    baseline, alarms = stream.references.conditions[condition], stream.change_time is not None
    verdict = baseline.test(scaled, detector.settings)
    diagnosis = baseline.diagnose(scaled, verdict.fired) if alarms else None
    verdict = replace(
        verdict,
        is_drift=alarms,
        status=diagnosis.status if diagnosis else stream.status,
        diagnosis=diagnosis,
        evidence=np.arange(len(scaled)),
        cautions=[],
    )
    judged = Comparison(condition, baseline, scaled, verdict)
    mean = np.mean(list(pictures.values()), 0) if pictures else None
    explanation = _explain(detector, stream.references, judged, pictures, mean, None)
    return replace(explanation, p_val=None, threshold=None)


def explain_comparison(detector: Detector, normal: ReferenceSet, judged: Comparison) -> Explanation:
    """Of images that have been tested already, without their pictures."""
    return _explain(detector, normal, judged, {}, None, None)


def strangeness_of(baseline: Reference, scaled: Table) -> np.ndarray:
    """What ranks images: the odds of a known fault, and the outlier score for any other."""
    odds = baseline.cause_classifier.unclean_odds(scaled)
    return odds + 3 * OUTLIERS.tested(scaled)[:, 0] if baseline.scaler.score_scale else odds


def _explain(
    detector: Detector,
    normal: ReferenceSet,
    judged: Comparison,
    pictures: Pictures,
    mean: np.ndarray | None,
    feed: str | None,
) -> Explanation:
    encoder, (_, baseline, signals, verdict) = detector.encoder, judged
    rows, sample = baseline.marginals.rows, baseline.marginals.rows.thinned(SAMPLE)
    evidence = verdict.evidence if len(verdict.evidence) else np.arange(len(signals))
    counted = signals.take(evidence)
    strangeness, usual = (strangeness_of(baseline, part) for part in (signals, sample))
    ranking = np.argsort(-strangeness, kind="stable")
    share = affected_share(strangeness[evidence], usual)
    diagnosis, cause = verdict.diagnosis if verdict.is_drift else None, None
    is_obstructed = bool(diagnosis and diagnosis.kind == OBSTRUCTION and not diagnosis.is_blank)
    place = locate(baseline, counted, sample, verdict.threshold, is_obstructed)
    if diagnosis:
        cause = describe(encoder, baseline, diagnosis, counted, sample, place, share or 1.0)
    if cause and cause.kind == CLASS_MIX:
        share = counts.distance(*map(baseline.marginals.class_counts, (rows, counted)))
    lies = focus.Focus()
    if encoder.attends and cause and cause.kind not in _NOWHERE and ATTENDED.name in signals:
        lies = focus.of_change(baseline, counted, verdict.fired)
    if encoder.attends and is_obstructed and place.is_local:
        lies = focus.of_region(encoder.spec, sample, place.region, lies.part == "object")
    worst = ranking[:KEPT_PICTURES].tolist()
    folder, names = _shortened(signals["name"], worst)
    examples = [
        Example(
            name,
            encoder.classes[signals["predicted"][i]] if encoder.classifies else None,
            encoder.spec.shown(pictures.get(i)),
            expit(ATTENTION_MAP.of(signals)[i]) if encoder.attends else None,
        )
        for i, name in zip(worst, names)
    ]
    harm = _harm(normal, judged)
    mix = class_mix(signals, rows, encoder)
    effect = effect_on(encoder, signals, baseline, bool(verdict.fired or verdict.is_drift))
    level = harm.level if harm else "unclear"
    if level == "harmless" and (baseline.guessed_labels or mix.flooded or mix.vanished):
        level = "unclear"
    start, end = clock.span(signals["time"])
    named = any(isinstance(name, str) for name in signals["name"])
    has_scores = bool(encoder.classes) and encoder.task not in (REGRESSION, EMBEDDING)
    confidence = [
        float(expit(s["confidence"]).mean()) if has_scores else None for s in (signals, rows)
    ]
    return Explanation(
        is_drift=verdict.is_drift,
        status=verdict.status,
        calibration=verdict.calibration,
        p_val=verdict.p_val,
        threshold=verdict.threshold,
        distance=verdict.distance,
        families=verdict.families,
        n_images=len(signals),
        n_counted=verdict.n_counted,
        n_ref=len(baseline.rows),
        cautions=verdict.cautions,
        cause=cause.words if cause else None,
        cause_kind=cause.kind if cause else None,
        runners_up=cause.runners_up if cause else [],
        where=place,
        changed_part=lies.part,
        focus=lies.words,
        ranking=ranking,
        ranked_names=[str(name) for name in signals["name"][ranking]] if named else None,
        share_affected=share,
        estimated_accuracy=harm.accuracy if harm else None,
        accuracy_interval=harm.interval if harm else None,
        reference_accuracy=harm.reference if harm else None,
        harm_level=level,
        accuracy_of=BUILT_IN if isinstance(encoder.network, BuiltIn) else OWN_MODEL,
        n_labelled=0,
        task=encoder.task,
        effect=effect.words,
        outputs=effect.outputs,
        class_shares=mix.shares,
        flooded=mix.flooded,
        vanished=mix.vanished,
        guessed_labels=baseline.guessed_labels,
        confidence=confidence[0],
        reference_confidence=confidence[1],
        feed=feed or folder,
        start=start,
        end=end,
        worst=examples,
        means=(
            None if baseline.picture is None else baseline.picture / 255,
            encoder.spec.shown(mean),
        ),
        _seen=_fractions(encoder.spec) if encoder.attends else None,
        _labelling=Labelling.of(encoder, signals, detector.settings.seed),
    )


def _harm(normal: ReferenceSet, judged: Comparison) -> Harm | None:
    """Accepting a condition does not make it harmless, so without labels it is set against the first."""
    baseline, batch = judged.reference, judged.scaled
    if len(baseline.labelled) < FEWEST_LABELLED:
        baseline, batch = normal.first, normal.on_scale(batch, 0)
    sample = baseline.marginals.rows.thinned(SAMPLE)
    strangeness = strangeness_of(baseline, batch), strangeness_of(baseline, sample)
    return estimate(batch, sample, baseline.labelled, strangeness)


def _fractions(spec: ImageSpec) -> np.ndarray:
    return np.array(
        [[part.start / side, part.stop / side] for part, side in zip(spec.seen, spec.size)]
    )


def _shortened(names: np.ndarray, chosen: list[int]) -> tuple[str | None, list[str]]:
    """The name of the folder that all absolute paths share, and the chosen names relative to it."""
    paths = [name for name in names if isinstance(name, str) and os.path.isabs(name)]
    shared = os.path.dirname(os.path.commonprefix(paths))
    texts = [names[i] if isinstance(names[i], str) else f"image {i}" for i in chosen]
    short = [os.path.relpath(t, shared) if shared and os.path.isabs(t) else t for t in texts]
    return os.path.basename(shared) or None, short
