"""A fitted detector: an encoder and a baseline."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import nullcontext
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
    """Only `baseline` is ever replaced, and in one step, so an error leaves the detector as it was.

    Tests only read it, so threads share them; updates take turns. `assumption` is what fitting made
    of the reference's subfolders.
    """

    def __init__(
        self,
        encoder: Encoder,
        baseline: Baseline,
        settings: Settings,
        assumption: str | None = None,
    ) -> None:
        self.encoder, self.baseline, self.settings = encoder, baseline, settings
        self.assumption = assumption
        self._updating, self._thread = threading.Lock(), threading.local()
        self._last_update: tuple[np.ndarray, Baseline] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Detector, (self.encoder, self.baseline, self.settings, self.assumption)

    def observe(self, x: Any, groups: Any = None, times: Any = None) -> Signals:
        signals = self.encoder.observe(x, self.settings.batch_size, self.settings.verbose)
        return signals.with_columns(context.stated(len(signals), groups, times))

    def test(self, baseline: Baseline, scaled: Signals) -> Verdict:
        verdict = baseline.test(scaled, self.settings)
        for message in verdict.cautions:
            caution(message)
        return verdict

    def predict(self, signals: Signals) -> tuple[Baseline, Signals, Verdict]:
        """Test a batch, and add it to the reference if `update_x_ref` says so. A fault is never learnt.

        It returns the baseline that the batch was tested against, and the batch on its scale.
        """
        rule = self.settings.update_x_ref
        with self._updating if rule else nullcontext():
            before = self.baseline
            scaled = before.scale(signals)
            verdict = self.test(before, scaled)
            if rule and verdict.status != "fault":
                rows = verdict.evidence
                if not before.periods:
                    rows = np.intersect1d(before.scenes.draws(scaled).counted, rows)
                seed = self.settings.seed
                self.baseline = references.updated(before, scaled.take(rows), rule, seed)
                self._last_update = self._thread.last_update = scaled["digest"], before
        return before, scaled, verdict

    def baseline_for(self, signals: Signals) -> Baseline:
        """The one that these images were tested against, if they made the last update, or this thread's."""
        for update in (getattr(self._thread, "last_update", None), self._last_update):
            if update and np.array_equal(signals["digest"], update[0]):
                return update[1]
        return self.baseline

    def set_reference(self, parts: Iterable[Signals], mean: np.ndarray | None = None) -> None:
        """`mean` is that of the images, where they were at hand."""
        seed = self.settings.seed
        signals, seen = references.sample(parts, seed)
        with self._updating:
            shown = self.encoder.spec.shown(mean)
            self.baseline = references.replaced(self.baseline, signals, seen, shown, seed)
            self._last_update, self._thread = None, threading.local()
