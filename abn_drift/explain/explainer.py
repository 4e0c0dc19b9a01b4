"""Puts cause, place, ranking and harm together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

from ..detect.baseline import Baseline
from ..detect.detector import Detector
from ..detect.stream import Stream
from ..detect.verdict import FROZEN, Verdict
from ..images import context
from ..signals.encoder import Encoder, Pictures
from ..signals.families import ATTENTION_MAP, OUTLIERS
from ..table import Table
from .diagnosis import CLASS_MIX, FROZEN_FEED, Diagnosis, diagnose
from .explanation import Explanation
from .findings import Example
from .harm import estimate
from .place import locate

KEPT_PICTURES = 12
_SAMPLE = 5000


def explain_batch(detector: Detector, x: Any, groups: Any, times: Any) -> Explanation:
    settings, latest = detector.settings, detector.baseline
    signals, pictures = detector.encoder.observe_keeping(
        x,
        settings.batch_size,
        settings.verbose,
        KEPT_PICTURES,
        lambda part: strangeness_of(latest, latest.scaling(part)),
    )
    baseline = detector.baseline_for(signals)
    scaled = baseline.scale(signals.with_columns(context.stated(len(signals), groups, times)))
    verdict = detector.test(baseline, scaled)
    return _explain(detector.encoder, baseline, scaled, pictures, verdict, tested=True)


def explain_stream(detector: Detector, stream: Stream) -> Explanation:
    """The alarm chose these frames, so they have no fair p-value."""
    scaled, pictures = stream.since_change()
    verdict = replace(
        stream.baseline.test(scaled, detector.settings),
        is_drift=stream.change_time is not None,
        status=stream.status,
        evidence=np.arange(len(scaled)),
        cautions=[],
    )
    return _explain(detector.encoder, stream.baseline, scaled, pictures, verdict, tested=False)


def strangeness_of(baseline: Baseline, scaled: Table) -> np.ndarray:
    """What ranks images: the odds of a known fault, and the outlier score for any other."""
    chances = baseline.causes.log_chances(scaled)
    odds = logsumexp(chances[:, 1:], 1) - chances[:, 0]
    return odds + 3 * OUTLIERS.tested(scaled)[:, 0] if baseline.scaling.score_scale else odds


def _explain(
    encoder: Encoder,
    baseline: Baseline,
    signals: Table,
    pictures: Pictures,
    verdict: Verdict,
    tested: bool,
) -> Explanation:
    rows = baseline.exact.rows
    sample = rows.take(slice(None, None, -(-len(rows) // _SAMPLE)))
    evidence = verdict.evidence if len(verdict.evidence) else np.arange(len(signals))
    counted = signals.take(evidence)
    strangeness, usual = (strangeness_of(baseline, part) for part in (signals, sample))
    ranking = np.argsort(-strangeness, kind="stable")
    share = affected_share(strangeness[evidence], usual)
    place = locate(baseline, counted, sample, verdict.threshold)
    diagnosis = None
    if verdict.is_drift and FROZEN in verdict.fired:
        diagnosis = Diagnosis(FROZEN_FEED, f"{FROZEN_FEED}: the picture has stopped changing", [])
    elif verdict.is_drift:
        diagnosis = diagnose(encoder, baseline, counted, sample, place, share or 1.0)
    if diagnosis and diagnosis.kind == CLASS_MIX:
        before, after = (baseline.exact.class_counts(s) / len(s) for s in (rows, counted))
        share = float(np.abs(after - before).sum() / 2)
    black, white = encoder.spec.range_of("pixels")
    examples = [
        Example(
            str(signals["name"][i]) if isinstance(signals["name"][i], str) else f"image {i}",
            encoder.classes[signals["predicted"][i]] if encoder.classes else None,
            ((pictures[i] - np.float64(black)) / (white - black)).clip(0, 1)
            if i in pictures
            else None,
            expit(ATTENTION_MAP.of(signals)[i]),
        )
        for i in ranking[:KEPT_PICTURES].tolist()
    ]
    harm = estimate(signals, strangeness > np.quantile(usual, 0.995), baseline.labelled)
    named = any(isinstance(name, str) for name in signals["name"])
    confidence = [
        float(expit(s["confidence"]).mean()) if encoder.classes else None for s in (signals, rows)
    ]
    return Explanation(
        is_drift=verdict.is_drift,
        status=verdict.status,
        calibration=verdict.calibration,
        p_val=verdict.p_val if tested else None,
        threshold=verdict.threshold if tested else None,
        distance=verdict.distance,
        families=verdict.families,
        n_images=len(signals),
        n_counted=verdict.n_counted,
        n_ref=len(baseline.rows),
        cautions=verdict.cautions,
        cause=diagnosis.words if diagnosis else None,
        cause_kind=diagnosis.kind if diagnosis else None,
        runners_up=diagnosis.runners_up if diagnosis else [],
        where=place,
        ranking=ranking,
        ranked_names=[str(name) for name in signals["name"][ranking]] if named else None,
        share_affected=share,
        estimated_accuracy=harm.accuracy if harm else None,
        accuracy_interval=harm.interval if harm else None,
        reference_accuracy=harm.reference if harm else None,
        guessed_labels=baseline.guessed_labels,
        confidence=confidence[0],
        reference_confidence=confidence[1],
        worst=examples,
    )


def affected_share(new: np.ndarray, old: np.ndarray) -> float:
    """The share of images too strange for the reference. Faint faults make it an underestimate.

    Below any cut-off, a batch holds at least its clean share of what the reference does. The cut-off
    used is the one that proves the most.
    """
    below = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 0.995])
    share = 1 - (new[:, None] <= np.quantile(old, below)).mean(0) / below
    clean = (1 - share).clip(1 / len(new))
    error = np.sqrt((1 - below) / below * (clean / len(new) + clean**2 / len(old)))
    best = np.argmax(share - 3.5 * error)
    return float(share[best]) if share[best] > 2 * error[best] else 0.0
