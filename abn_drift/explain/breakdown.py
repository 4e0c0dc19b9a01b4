"""Tests each site, device, lot or day of a batch on its own, with the false alarms controlled over all."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..cautions import caution
from ..images.labels import per_image
from ..reference.detector import Detector
from ..signals.table import Signals
from ..stats.significance import holm
from ..validation import require
from .explainer import explain_comparison


def breakdown(detector: Detector, signals: Signals, by: Any) -> pd.DataFrame:
    """Return the table that `ABNDrift.breakdown` documents, for raw signals."""
    references, settings = detector.references, detector.settings
    keys = _keys_of(signals, by)
    codes, values = pd.factorize(keys, sort=True, use_na_sentinel=False)
    parts = [signals.take(np.flatnonzero(codes == code)) for code in range(len(values))]

    # A part is unknown unless it could alarm at the strictest level that Holm's method asks for.
    strictest = replace(settings, p_val=settings.p_val / len(parts))
    comparisons = [references.test(part, strictest) for part in parts]
    adjusted = holm(np.array([each.verdict.p_val for each in comparisons]))
    rows = []
    for part, comparison, p_val in zip(parts, comparisons, adjusted.tolist()):
        if p_val < settings.p_val and not comparison.verdict.fired:
            comparison = references.test(part, settings)
        explanation = explain_comparison(detector, references, comparison)
        rows.append(
            {
                "n_images": len(part),
                "is_drift": int(explanation.is_drift),
                "status": explanation.status,
                "p_val": p_val,
                "cause_kind": explanation.cause_kind,
                "harm_level": explanation.harm_level,
                **explanation.readings,
            }
        )
    for message in dict.fromkeys(text for each in comparisons for text in each.verdict.cautions):
        caution(message)
    return pd.DataFrame(rows, pd.Index(values, name=keys.name))


def _keys_of(signals: Signals, by: Any) -> pd.Series:
    """Return each image's value of `by`, under the name that the table's index is to have."""
    if not isinstance(by, str):
        values = per_image(by, len(signals), "by")
        return pd.Series(values.tolist(), name=getattr(by, "name", None))
    require(by == "day", "by to be 'day', or an array with a value for each image", by)
    if n_timeless := np.count_nonzero(np.isnan(signals["time"])):
        raise ValueError(
            f"Expected a time for each image, for by='day', got {n_timeless} with none. Pass times=, or "
            "put the date in the files' names."
        )
    return pd.Series(pd.to_datetime(signals["time"], unit="s").normalize(), name="day")
