"""Puts cause, place, ranking and harm together."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from ..signals.extractor import Pictures
from ..signals.monitor import Judgement, Monitor
from ..signals.table import Signals
from .causes import Causes
from .diagnosis import CLASS_MIX, FROZEN, Diagnosis, diagnose
from .explanation import Example, Explanation
from .harm import estimate
from .place import locate

KEPT_PICTURES = 12
_SAMPLE = 5000


def explain(
    monitor: Monitor,
    causes: Causes,
    signals: Signals,
    pictures: Pictures,
    judgement: Judgement,
    is_drift: bool,
    p_val: float | None,
) -> Explanation:
    """`p_val` is None for a stream, whose frames were chosen by its alarm and have no fair p-value."""
    extractor, rows = monitor.extractor, monitor.reference.rows
    sample = rows.take(slice(None, None, -(-len(rows) // _SAMPLE)))
    counted = judgement.counted if len(judgement.counted) else signals
    strangeness = causes.strangeness(extractor, signals)
    ranking = np.argsort(-strangeness, kind="stable")
    usual = causes.strangeness(extractor, sample)
    of_counted = strangeness if counted is signals else causes.strangeness(extractor, counted)
    share = affected_share(of_counted, usual)
    place = locate(monitor, counted, sample, p_val or 0.05)
    diagnosis = None
    if is_drift and judgement.frozen:
        diagnosis = Diagnosis(
            FROZEN, f"{FROZEN}: consecutive frames are identical, bit for bit", []
        )
    elif is_drift:
        diagnosis = diagnose(monitor, causes, counted, sample, place, share or 1.0)
    if diagnosis and diagnosis.kind == CLASS_MIX:
        before, after = (monitor.reference.class_counts(s) / len(s) for s in (rows, counted))
        share = float(np.abs(after - before).sum() / 2)
    black, white = extractor.spec.range_of("pixels")
    examples = [
        Example(
            str(signals["name"][i]) if isinstance(signals["name"][i], str) else f"image {i}",
            monitor.classes[signals["predicted"][i]] if monitor.classes else None,
            ((pictures[i] - np.float64(black)) / (white - black)).clip(0, 1)
            if i in pictures
            else None,
            expit(signals["attention_map"][i]),
        )
        for i in ranking[:KEPT_PICTURES].tolist()
    ]
    harm = estimate(signals, strangeness > np.quantile(usual, 0.995), monitor.reference.labelled)
    named = any(isinstance(name, str) for name in signals["name"])
    confidence = [
        float(expit(s["confidence"]).mean()) if monitor.classes else None for s in (signals, rows)
    ]
    return Explanation(
        is_drift=is_drift,
        p_val=judgement.verdict.p_val if p_val else None,
        threshold=p_val,
        distance=judgement.verdict.distance,
        families=judgement.verdict.families,
        n_images=len(signals),
        n_counted=len(judgement.counted),
        n_ref=len(rows),
        cautions=list(judgement.cautions(p_val)) if p_val else [],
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
