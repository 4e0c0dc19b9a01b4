"""A fitted detector: an encoder and a baseline."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..cautions import caution
from ..images import context
from ..signals.encoder import Encoder
from ..signals.table import Signals
from . import references
from .baseline import Baseline
from .options import Settings
from .verdict import Verdict


class Detector:
    """Only `baseline` is ever replaced, and in one step, so an error leaves the detector as it was."""

    def __init__(self, encoder: Encoder, baseline: Baseline, settings: Settings) -> None:
        self.encoder, self.baseline, self.settings = encoder, baseline, settings
        self._before_update: tuple[np.ndarray, Baseline] | None = None

    def observe(self, x: Any, groups: Any = None, times: Any = None) -> Signals:
        signals = self.encoder.observe(x, self.settings.batch_size, self.settings.verbose)
        return signals.with_columns(context.stated(len(signals), groups, times))

    def test(self, baseline: Baseline, scaled: Signals) -> Verdict:
        verdict = baseline.test(scaled, self.settings)
        for message in verdict.cautions:
            caution(message)
        return verdict

    def update(self, scaled: Signals, verdict: Verdict) -> None:
        """Add a tested batch to the reference, if `update_x_ref` says so. A fault is never learnt."""
        rule, before = self.settings.update_x_ref, self.baseline
        if rule and verdict.status != "fault":
            rows = verdict.evidence
            if not before.periods:
                rows = np.intersect1d(before.scenes.draws(scaled).counted, rows)
            self.baseline = references.updated(before, scaled.take(rows), rule, self.settings.seed)
            self._before_update = scaled["digest"], before

    def baseline_for(self, signals: Signals) -> Baseline:
        """The one that these images were tested against, if they have just updated it."""
        before = self._before_update
        same = before and np.array_equal(signals["digest"], before[0])
        return before[1] if before and same else self.baseline

    def set_reference(self, parts: Iterable[Signals]) -> None:
        seed = self.settings.seed
        self.baseline = references.replaced(self.baseline, *references.sample(parts, seed), seed)
        self._before_update = None
