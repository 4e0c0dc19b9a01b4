"""A fitted detector: an encoder, and what is normal."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..cautions import caution
from ..images import context
from ..signals.encoder import Encoder
from ..signals.table import Signals
from . import updates
from .accepting import accepted
from .reference import CONDITION, Reference
from .reference_set import Comparison, ReferenceSet
from .settings import Settings


class Detector:
    """Only `normal` is ever replaced, and in one step, so an error leaves the detector as it was.

    Tests only read it, so threads share them; updates take turns. `assumption` is what fitting made
    of the model's outputs and the reference's subfolders.
    """

    def __init__(
        self,
        encoder: Encoder,
        normal: ReferenceSet,
        settings: Settings,
        assumption: str | None = None,
    ) -> None:
        self.encoder, self.references, self.settings = encoder, normal, settings
        self.assumption = assumption
        self._updating, self._thread = threading.Lock(), threading.local()
        self._last_update: tuple[np.ndarray, ReferenceSet] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Detector, (self.encoder, self.references, self.settings, self.assumption)

    @property
    def reference(self) -> Reference:
        """The reference's own."""
        return self.references.first

    def observe(self, x: Any, groups: Any = None, times: Any = None) -> Signals:
        signals = self.encoder.observe(x, self.settings.batch_size, self.settings.verbose)
        return signals.with_columns(context.stated(len(signals), groups, times))

    def test(self, normal: ReferenceSet, signals: Signals) -> Comparison:
        judged = normal.test(signals, self.settings)
        for message in judged.verdict.cautions:
            caution(message)
        return judged

    def predict(self, signals: Signals) -> Comparison:
        """Test a batch, and add it to its condition if `update_x_ref` says so. A fault is never learnt."""
        rule = self.settings.update_x_ref
        with self._updating if rule else nullcontext():
            before = self.references
            _, baseline, scaled, verdict = judged = self.test(before, signals)
            if rule and verdict.status != "fault":
                rows = verdict.evidence
                if not baseline.periods:
                    rows = np.intersect1d(baseline.scenes.draws(scaled).counted, rows)
                own = scaled[CONDITION][rows] if CONDITION in scaled else 0 * rows
                self.references = ReferenceSet(
                    [
                        updates.updated(each, scaled.take(rows[own == k]), rule, self.settings.seed)
                        for k, each in enumerate(before.conditions)
                    ]
                )
                self._last_update = self._thread.last_update = scaled["digest"], before
        return judged

    def normal_for(self, signals: Signals) -> ReferenceSet:
        """What these images were tested against, if they made the last update, or this thread's."""
        for update in (getattr(self._thread, "last_update", None), self._last_update):
            if update and np.array_equal(signals["digest"], update[0]):
                return update[1]
        return self.references

    def set_reference(self, parts: Iterable[Signals], mean: np.ndarray | None = None) -> None:
        """`mean` is that of the images, where they were at hand."""
        seed, shown = self.settings.seed, self.encoder.spec.shown(mean)
        signals, seen = updates.sample(parts, seed)
        self._change(
            lambda old: ReferenceSet([updates.replaced(old.first, signals, seen, shown, seed)])
        )

    def accept(self, signals: Signals, mean: np.ndarray | None = None) -> None:
        shown = self.encoder.spec.shown(mean)
        self._change(lambda old: accepted(old, signals, shown, self.settings))

    def _change(self, change: Callable[[ReferenceSet], ReferenceSet]) -> None:
        with self._updating:
            self.references = change(self.references)
            self._last_update, self._thread = None, threading.local()
