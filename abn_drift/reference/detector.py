"""A fitted detector: an encoder, and the references that its signals are tested against."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..calibration.sampling import sample
from ..cautions import caution
from ..images import context
from ..signals.encoder import Encoder
from ..signals.table import Signals
from .reference import Reference
from .reference_set import Comparison, ReferenceSet
from .replacing import with_other_images
from .settings import Settings


class _Update(NamedTuple):
    """The digests of a batch that `predict` was to add, and the references as they were before it."""

    digests: np.ndarray
    before: ReferenceSet


class Detector:
    """The core behind every front end. It is the one place where what is normal can change.

    `references` is replaced in one step, so an error leaves the detector as it was. Tests only read it,
    so threads may run them at once, while changes take turns.

    Attributes
    ----------
    encoder : Encoder
    references : ReferenceSet
    settings : Settings
    assumption : str, optional
        What the fit made of the model's outputs and the reference's subfolders, where it was not told.
    """

    _last_update: _Update | None

    def __init__(
        self,
        encoder: Encoder,
        references: ReferenceSet,
        settings: Settings,
        assumption: str | None = None,
    ) -> None:
        self.encoder = encoder
        self.references = references
        self.settings = settings
        self.assumption = assumption
        self._changing = threading.Lock()
        self._forget_updates()

    def __reduce__(self) -> tuple[Any, ...]:
        return Detector, (self.encoder, self.references, self.settings, self.assumption)

    @property
    def reference(self) -> Reference:
        """The reference that was fitted, without the conditions that were accepted beside it."""
        return self.references.first

    def observe(self, x: Any, groups: Any = None, times: Any = None) -> Signals:
        """Return the raw signals of images from any source, with the groups and times that are stated."""
        signals = self.encoder.observe(x, self.settings.batch_size, self.settings.verbose)
        return signals.with_columns(context.stated(len(signals), groups, times))

    def test(self, signals: Signals, references: ReferenceSet | None = None) -> Comparison:
        """Test a batch, by default against the present references, and warn of the verdict's cautions."""
        comparison = (references or self.references).test(signals, self.settings)
        for message in comparison.verdict.cautions:
            caution(message)
        return comparison

    def predict(self, signals: Signals) -> Comparison:
        """Test a batch, and then add it to the references if `update_x_ref` says so."""
        rule = self.settings.update_x_ref
        if rule is None:
            return self.test(signals)
        with self._changing:
            before = self.references
            comparison = self.test(signals)
            self.references = before.update(comparison, rule, self.settings.seed)
            # Even if this batch added nothing, another thread's may before it is explained.
            self._last_update = _Update(signals["digest"], before)
            self._of_thread.last_update = self._last_update
        return comparison

    def references_for(self, signals: Signals) -> ReferenceSet:
        """Return the references that a batch is to be explained against.

        If it was the last to be predicted, or this thread's last, they are those that it was tested against.
        """
        for update in getattr(self._of_thread, "last_update", None), self._last_update:
            if update and np.array_equal(signals["digest"], update.digests):
                return update.before
        return self.references

    def set_reference(self, parts: Iterable[Signals], mean: np.ndarray | None = None) -> None:
        """Make batches of raw signals the only reference. `mean` is their mean image, if it is at hand."""
        seed = self.settings.seed
        signals, n_seen = sample(parts, seed)
        shown = self.picture_to_keep(mean)
        self._change(
            lambda old: ReferenceSet([with_other_images(old.first, signals, n_seen, shown, seed)])
        )

    def accept(self, signals: Signals, mean: np.ndarray | None = None) -> None:
        """Put `ReferenceSet.accept` into effect. `mean` is the images' mean, if it is at hand."""
        shown = self.picture_to_keep(mean)
        self._change(lambda old: old.accept(signals, shown, self.settings))

    def picture_to_keep(self, mean: np.ndarray | None) -> np.ndarray | None:
        """Return a mean image as it is displayed, within 0-1, or None if `keep_pictures` is off."""
        return self.encoder.spec.shown(mean) if self.settings.keep_pictures else None

    def _change(self, change: Callable[[ReferenceSet], ReferenceSet]) -> None:
        with self._changing:
            self.references = change(self.references)
            self._forget_updates()

    def _forget_updates(self) -> None:
        self._last_update = None
        self._of_thread = threading.local()
