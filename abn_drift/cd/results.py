"""The `data` of alibi-detect's result dictionary, made from verdicts. It is flat and plain."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from ..cautions import caution
from ..reference.reference_set import Comparison
from ..reference.strangeness import general_score
from ..reference.verdict import Verdict
from ..signals.families import ATTENTION_MAP, OUTLIERS, PERCEPTION
from ..table import Table

Data = dict[str, Any]
Result = dict[str, Data]  # Its keys are "meta" and "data".

# What stands for None in an array of results.
_BLANKS = {"family": "", "families": "", "change_time": 0}


def of_batch(verdict: Verdict, with_p_val: bool = True, with_distance: bool = True) -> Data:
    """Return the result of a batch's test, as `ABNDrift.predict` documents it."""
    data: Data = {
        "is_drift": int(verdict.is_drift),
        "status": verdict.status,
        "calibration": verdict.calibration,
        "distance": verdict.distance if with_distance else None,
        "p_val": verdict.p_val if with_p_val else None,
        "threshold": verdict.threshold if with_p_val else None,
        "family": verdict.family,
        "n_images": verdict.n_images,
        "n_counted": verdict.n_counted,
    }
    if with_p_val:
        data["families"] = np.array(list(verdict.families))
        data["family_p_vals"] = np.array(list(verdict.families.values()))
    return data


def probabilities(comparison: Comparison) -> Data:
    """Return the class probabilities of the reference and of the batch, each as (n_images, n_classes)."""
    return {
        "probs_ref": expit(PERCEPTION.of(comparison.reference.marginals.rows)),
        "probs_test": expit(PERCEPTION.of(comparison.scaled)),
    }


def feature_tests(comparison: Comparison) -> Data:
    """Return each column's KS distance and unadjusted p-value, for the families that have KS tests."""
    _, reference, scaled, verdict = comparison
    if not len(verdict.evidence):
        return {}
    evidence = scaled.take(verdict.evidence)
    calibration = reference.calibration
    data = {}
    for family in reference.families:
        if "ks" in calibration.weights[family.name].exact:
            distances, p_values = calibration.column_tests(reference.marginals, family, evidence)
            data[f"{family.name}_distances"] = distances
            data[f"{family.name}_p_vals"] = p_values
    return data


def attention_maps(comparison: Comparison) -> Data:
    """Return the batch's attention maps, of shape (n_images, height, width) and within 0-1."""
    return {"attention_maps": expit(ATTENTION_MAP.of(comparison.scaled))}


def instance_scores(comparison: Comparison) -> Data:
    """Return each image's score and its conformal p-value.

    A score that is chosen by its batch flatters that batch's images a little. So it is chosen only after an
    alarm, and the p-values of a normal batch stay exact.
    """
    _, reference, scaled, verdict = comparison
    rows, strangeness = reference.marginals.rows, reference.strangeness
    score: Callable[[Table], np.ndarray] = general_score
    if verdict.fired:
        score = partial(strangeness.blended_score, strangeness.rises(scaled))
    scores = score(scaled)
    tolerance = reference.scaler.tolerances[OUTLIERS.name]
    p_values = reference.calibration.instance_p_values(score(rows), scores, tolerance)
    return {"instance_score": scores, "instance_p_val": p_values}


def of_frames(verdicts: list[Verdict]) -> list[Data]:
    """Return the result at each frame of a stream, and warn once of each of the verdicts' cautions."""
    for message in {message for verdict in verdicts for message in verdict.cautions}:
        caution(message)
    return [
        {
            "is_drift": int(verdict.is_drift),
            "status": verdict.status,
            "calibration": verdict.calibration,
            "time": verdict.n_images,
            "test_stat": verdict.statistic,
            "threshold": verdict.threshold,
            "n_counted": verdict.n_counted,
            "family": verdict.family,
            "families": ",".join(verdict.fired) or None,
            "change_time": verdict.change_time,
        }
        for verdict in verdicts
    ]


def stacked(frames: list[Data], ert: float) -> Data:
    """Return the results of one or more frames as an array for each key, with the stream's `ert`."""
    arrays = {
        key: np.array([_BLANKS[key] if frame[key] is None else frame[key] for frame in frames])
        for key in frames[0]
    }
    return {**arrays, "ert": ert}
